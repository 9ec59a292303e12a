package admin_test

import (
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/callsign-mq/callsign"
	"github.com/callsign-mq/callsign/internal/base/fault"
	"github.com/callsign-mq/callsign/internal/ops/admin"
)

func TestAChangeKeepsToItsBounds(t *testing.T) {
	s := start(t, "")
	c := s.connect("desk")
	s.create(c, "jobs")
	s.publish(c, "jobs", 10)
	id := s.durable("desk.jobs").ID
	park := func(positions ...uint64) { must(s.Park(s.ctx, id, admin.Letters{Positions: positions}))(t) }
	all := admin.Letters{All: true}

	park(3, 4)
	seen := must(s.Durable(s.ctx, id))(t)
	dead := []admin.Bound{admin.Through(seen.LastDeadPosition), admin.AtMost(seen.Dead)}
	backlog := []admin.Bound{admin.Through(*seen.LastPosition), admin.AtMost(seen.Backlog)}
	park(1, 9)
	_, err := s.Discard(s.ctx, id, all, dead...)
	refused(t, err, fault.Conflict)
	_, err = s.Requeue(s.ctx, id, all, dead...)
	refused(t, err, fault.Conflict)
	must(s.Requeue(s.ctx, id, admin.Letters{Positions: []uint64{1}}))(t)
	equal(t, "requeued", must(s.Requeue(s.ctx, id, all, dead...))(t).Messages, 2)

	s.publish(c, "jobs", 5)
	_, err = s.Purge(s.ctx, id, backlog...)
	refused(t, err, fault.Conflict) // the letters are back among the first ten
	park(3)
	equal(t, "purged", must(s.Purge(s.ctx, id, backlog...))(t).Messages, 8)
	equal(t, "purged before any message", must(s.Purge(s.ctx, id, admin.Through(0)))(t).Messages, 0)

	equal(t, "held by the name", *must(s.Names(s.ctx, admin.Query{Name: "desk"}))(t).Items[0].Messages, 7)
	_, err = s.DeleteDurable(s.ctx, id, admin.AtMost(6))
	refused(t, err, fault.Conflict)
	refused(t, s.DeleteName(s.ctx, "desk", admin.AtMost(6)), fault.Conflict)
	equal(t, "deleted", must(s.DeleteDurable(s.ctx, id, admin.AtMost(7)))(t).Messages, 7)
}

func TestCancellingAllSparesLaterDelayedMessages(t *testing.T) {
	s := start(t, "")
	c := s.connect("desk")
	delay := func(count int, by time.Duration) {
		for range count {
			s.check(c.SendAsync(s.ctx, callsign.Envelope{Delay: by}, []byte(`{}`)))
		}
		s.check(c.Flush(s.ctx))
	}
	delay(2500, 2*time.Hour)
	through := admin.Through(must(s.Summary(s.ctx))(t).LastDelayed)
	delay(2, time.Hour)
	delay(1, 3*time.Hour)
	_, err := s.CancelDelayed(s.ctx, admin.Cancellation{All: true}, through, admin.AtMost(2499))
	refused(t, err, fault.Conflict)
	equal(t, "cancelled", must(s.CancelDelayed(s.ctx, admin.Cancellation{All: true}, through))(t).Messages, 2500)
	equal(t, "left", must(s.Summary(s.ctx))(t).Delayed, 3)
}

func TestABoundThatWouldBeIgnoredIsRefused(t *testing.T) {
	s := start(t, "")
	c := s.connect("desk")
	s.create(c, "jobs")
	s.publish(c, "jobs", 3)
	for _, call := range []string{
		"POST /durables/1/purge?atmost=1 ", "POST /durables/1/purge?at_most= ", "POST /durables/1/purge?at_most=-1 ",
		"POST /durables/1/purge?at_most=9&at_most=1 ", `POST /durables/1/purge {"at_most":1}`,
		"DELETE /durables/1?through=1 ", `POST /names/delete?through=1 {"name":"desk"}`,
	} {
		parts := strings.Split(call, " ")
		if status, body := s.raw("", parts[0], root+parts[1], parts[2]); status != http.StatusBadRequest {
			t.Errorf("%s: %d %s", call, status, body)
		}
	}
	equal(t, "the backlog", s.durable("desk.jobs").Backlog, 3)
}
