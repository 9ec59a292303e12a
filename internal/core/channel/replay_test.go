package channel

import (
	"testing"
	"time"

	"github.com/callsign-mq/callsign/internal/base/api"
	"github.com/callsign-mq/callsign/internal/base/message"
)

var fromStart = Call{From: From{Kind: api.FromStart}}

func after(epoch message.Epoch, p message.Position) Call {
	return Call{From: From{Kind: api.FromBookmark, Bookmark: message.Bookmark{Epoch: epoch, Position: p}}}
}

func since(t time.Time) Call { return Call{From: From{Kind: api.FromTime, Time: t}} }

func TestReplayGoesOnLiveFromEachStartingPoint(t *testing.T) {
	r := newRig(t, defaults())
	r.publish("{}", "{}")
	r.wait(time.Minute)
	r.publish("{}")
	clients := []*client{
		r.named("start").subscribe(fromStart, 10).expect("[1 2 3]"),
		r.named("bookmark").subscribe(after(r.Epoch(), 1), 10).expect("[2 3]"),
		r.named("time").subscribe(since(r.time), 10).expect("[3]"),
		r.named("now").subscribe(Call{From: From{Kind: api.FromNow}}, 10).expect(),
	}
	r.publish("{}")
	for _, c := range clients {
		c.expect("[4]")
	}
	equal(t, "durables", r.Stats().Durables, 0)
}

func TestSelectiveReplayIsToldHowFarItHasGot(t *testing.T) {
	r := newRig(t, defaults())
	r.publish("{}", `{"a":1}`)
	c := r.named("a").subscribe(fromStart.matching(`{"a":1}`), 10)
	r.publish(`{"a":1}`, "{}")
	r.wait(time.Second)
	r.wait(time.Second)
	c.expect(`[1 2] if {"a":1}`, "[3]", "progress 4")
}

func TestReplayNeverSkipsInSilence(t *testing.T) {
	r := newRig(t, defaults())
	began := r.time
	r.publish(blanks(3)...)
	r.wait(time.Minute)
	r.publish("{}")
	slow := r.named("slow").subscribe(fromStart, 1)
	r.floor = 4
	r.wait(time.Second)
	slow.expect("[1]", "ended: history gone")

	c := r.named("a")
	c.try(after(r.Epoch(), 2), 1).try(since(began), 1).expect("refused: history gone", "refused: history gone")
	c.try(after(r.Epoch()+1, 3), 1).try(after(r.Epoch(), 5), 1).expect("refused: bad bookmark", "refused: bad bookmark")
	c.subscribe(after(r.Epoch(), 3), 5).expect("[4]").subscribe(fromStart, 5).expect("[4]")
}

func TestBookmarkFromALostFutureIsRefused(t *testing.T) {
	r := newRig(t, defaults())
	r.publish("{}")
	before := r.Epoch()
	r.Recover(2, nil)
	r.publish("{}", "{}")
	r.restart()
	r.named("a").try(after(before, 2), 5).expect("refused: bad bookmark").subscribe(after(before, 1), 5).expect("[2 3]")
}

func TestWithoutALogASlowSubscriberIsDisconnected(t *testing.T) {
	r := newRig(t, DefaultSettings(None))
	slow := r.named("slow").subscribe(Call{}, 1)
	slow.try(fromStart, 1).expect("refused: channel has no persistence")
	r.publish(blanks(3)...)
	equal(t, "needed", r.OldestUnacknowledged(), 1)
	r.floor = 3
	r.wait(time.Second)
	slow.expect("[1]", "closed: too slow")
	equal(t, "needed", r.OldestUnacknowledged(), 4)
}
