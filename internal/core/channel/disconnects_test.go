package channel

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/callsign-mq/callsign/internal/base/fault"
)

func (r *rig) history() []Disconnect {
	history := r.Disconnects()
	return history.List()
}

func (r *rig) historyText() string {
	var lines []string
	for _, d := range r.history() {
		lines = append(lines, strings.TrimSpace(fmt.Sprintln(d.Name, d.User, d.Protocol, d.Address, d.Cause.Code, d.Successor)))
	}
	return strings.Join(lines, "; ")
}

func TestDisconnectsSurviveAndACrashLeavesItsOwn(t *testing.T) {
	for _, checkpointed := range []bool{false, true} {
		r := newRig(t, defaults())
		r.connect(Logon{Identity: alice, Name: "desk"})
		r.connect(Logon{Identity: alice, Name: "desk", Protocol: eftl})
		r.connect(Logon{Name: "script", Protocol: http})
		r.wait(time.Second)
		r.connect(Logon{Identity: bob, Name: "gone"}).drop()
		r.wait(time.Second)
		if checkpointed {
			r.checkpoint()
		}
		const want = "desk alice eftl host3 unavailable; gone bob native host5 connection lost; desk alice native host2 name taken over host3"
		for _, again := range []func(){r.crash, r.crash, r.restart} {
			again()
			equal(t, "history", r.historyText(), want)
		}
	}
}

func TestAFreezeIsStoredAsTheCauseOfWhatBrokeAtItsEnd(t *testing.T) {
	r := newRig(t, defaults())
	freeze := Freeze{End: r.time, Length: time.Minute}
	r.env.LastFreeze = func() Freeze { return freeze }
	r.connect(Logon{Identity: alice, Name: "desk"}).drop()
	r.wait(freezeAftermath)
	r.connect(Logon{Identity: bob, Name: "later"}).drop()
	r.restart()
	equal(t, "history", r.historyText(), "later bob native host3 connection lost; desk alice native host2 unavailable")
}

func TestAShutdownLeavesOneDisconnectForEachClient(t *testing.T) {
	r := newRig(t, defaults())
	r.connect(Logon{Identity: alice, Name: "desk"})
	r.dial(Logon{Identity: bob, Name: "desk"})
	r.wait(time.Second)
	r.LogoffAll(fault.New(fault.Unavailable, "the server is stopping"))
	r.restart()
	equal(t, "history", r.historyText(), "desk alice native host2 unavailable; desk bob native host3 name belongs to another user")
	equal(t, "reason", r.history()[0].Cause.Reason, "the server is stopping")
}

func TestRefusedLogonsCauseNoSyncAndLittleLog(t *testing.T) {
	r := newRig(t, defaults())
	r.connect(Logon{Identity: alice, Name: "other"}).drop()
	desk := r.connect(Logon{Identity: alice, Name: "desk"})
	refuse := func(n int) {
		for range n {
			r.dial(Logon{Identity: bob, Name: "desk"})
		}
		r.wait(10 * time.Millisecond)
	}
	batches := len(r.log)
	refuse(2 * RecentDisconnects)
	equal(t, "batches", len(r.log), batches)
	for range 100 {
		desk.do(PublishOp(0, block("{}")))
		refuse(20)
	}
	equal(t, "recorded", r.Disconnects().recorded[neverNamed].total, RecentDisconnects)
	history := r.history()
	equal(t, "remembered", len(history), RecentDisconnects+1)
	equal(t, "the oldest", history[RecentDisconnects].Name, "other")
}

func TestAFlappingClientTakesAFixedPartOfTheStore(t *testing.T) {
	r := newRig(t, defaults())
	for i := range 5 * RecentDisconnects / 2 {
		r.named("flapper").drop()
		r.wait(time.Millisecond)
		if i%700 == 0 {
			r.restart()
		}
	}
	before := r.historyText()
	r.restart()
	equal(t, "history", r.historyText(), before)
	equal(t, "entries", len(r.saved), RecentDisconnects+2)
}

// noRoom is the account of a disk that has none left.
type noRoom struct{}

func (noRoom) StateRoom(*Channel) (int64, string) { return 0, "" }
func (noRoom) MoveRoom(*Channel) int64            { return 0 }
func (noRoom) SpaceUsers(string) string           { return "" }

func TestAFullDiskRecordsDisconnectsButNotAFlood(t *testing.T) {
	r := newRig(t, defaults())
	dropped, _ := r.named("dropped"), r.named("connected")
	r.SetAccount(noRoom{})
	dropped.drop()
	r.flush()
	c := r.rebuild(r.saved)
	c.SetAccount(noRoom{})
	r.time = r.time.Add(time.Second)
	r.start(c)
	r.crash()
	equal(t, "after two crashes", r.historyText(), "connected  native host3 unavailable; dropped  native host2 connection lost")

	r.SetAccount(noRoom{})
	for range 2 * RecentDisconnects {
		r.named("dropped").drop()
	}
	equal(t, "recorded", r.Disconnects().recorded[endedOtherwise].total, 1+RecentDisconnects)
}
