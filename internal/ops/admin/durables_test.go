package admin_test

import (
	"context"
	"fmt"
	"strings"
	"testing"

	"github.com/callsign-mq/callsign"
	"github.com/callsign-mq/callsign/internal/base/fault"
	"github.com/callsign-mq/callsign/internal/ops/admin"
)

func TestDurablesAreSortedSearchedAndSummedUp(t *testing.T) {
	s := start(t, "channels: {channel: {durables: {audit: {type: standard}}}}")
	c := s.connect("desk")
	s.create(c, "old", callsign.Match(`{"_dest":"early"}`))
	s.create(c, "idle", callsign.Match(`{"_dest":"never"}`))
	s.create(c, "big", callsign.Match(`{"large":true}`))
	s.create(c, "jobs", callsign.Type(callsign.Shared), callsign.Match(`{"_dest":"jobs"}`))
	s.create(c, "prices", callsign.Type(callsign.LastValue), callsign.Key("n"), callsign.Match(`{"_dest":"jobs"}`))
	s.publish(c, "early", 2)
	s.check(c.Publish(s.ctx, fmt.Appendf(nil, `{"large":%q}`, strings.Repeat("x", 10_000))))
	s.publish(c, "jobs", 5)

	for order, want := range map[admin.Order][]string{
		admin.ByName:    {"audit", "desk.big", "desk.idle", "desk.old", "jobs", "prices"},
		admin.ByBacklog: {"audit", "jobs", "prices", "desk.old", "desk.big", "desk.idle"},
		admin.ByBytes:   {"audit", "desk.big", "jobs", "prices", "desk.old", "desk.idle"},
		admin.ByAge:     {"audit", "desk.old", "desk.big", "jobs", "prices", "desk.idle"},
	} {
		equal(t, string(order), s.durables(admin.Query{Sort: order, Limit: 2}), want)
	}
	equal(t, "by matcher", s.durables(admin.Query{Search: "EARLY"}), []string{"desk.old"})
	equal(t, "by client", s.durables(admin.Query{Client: "desk"}), []string{"desk.big", "desk.idle", "desk.old"})
	equal(t, "total", *must(s.Durables(s.ctx, admin.Query{Search: "desk", Limit: 1}))(t).Total, 3)

	s.restart() // time passes, and ages must come from the log
	big := s.durable("desk.big")
	if big.BacklogBytes < 9_500 || big.BacklogBytes > 10_500 {
		t.Errorf("10,012 bytes are counted as %d", big.BacklogBytes)
	}
	if big.OldestSeconds <= 0 || s.durable("desk.idle").OldestSeconds != 0 || !s.durable("audit").Static {
		t.Errorf("wrong age or kind: %+v", must(s.Durables(s.ctx, admin.Query{}))(t))
	}
	sum := must(s.Status(s.ctx))(t).Channels[0]
	equal(t, "summary, without the last values", []int{sum.Durables, int(sum.Stored), sum.Backlog}, []int{6, 8, 8 + 2 + 1 + 5})
}

func TestDeadLettersCountTowardsADurablesSize(t *testing.T) {
	s := start(t, "")
	c := s.connect("desk")
	s.create(c, "busy", callsign.Match(`{"_dest":"small"}`))
	s.create(c, "failing", callsign.Match(`{"large":true}`))
	s.check(c.Publish(s.ctx, fmt.Appendf(nil, `{"large":%q}`, strings.Repeat("x", 100_000))))
	s.publish(c, "small", 100)
	must(s.Park(s.ctx, s.durable("desk.failing").ID, admin.Letters{Positions: []uint64{1}}))(t)
	equal(t, "the largest first", s.durables(admin.Query{Sort: admin.ByBytes}), []string{"desk.failing", "desk.busy"})
}

func TestPeekChangesNothingAndPurgeLasts(t *testing.T) {
	s := start(t, "")
	c := s.connect("desk")
	s.create(c, "fills", callsign.Match(`{"_dest":"fills"}`))
	s.create(c, "all")
	var want []string
	for i := range 5 {
		s.publish(c, "other", 1)
		s.publish(c, "fills", 1)
		want = append(want, fmt.Sprint(2*i+2, ` {"_dest": "fills", "n": 0}`))
	}
	id := s.durable("desk.fills").ID
	peek := func(ctx context.Context, q admin.Query) (admin.Page[admin.Message], error) {
		return s.Backlog(ctx, id, q)
	}
	equal(t, "peek", all(s, peek, admin.Query{Limit: 2}, func(m admin.Message) string { return fmt.Sprint(m.Position, " ", m.Body) }), want)

	equal(t, "purged", must(s.Purge(s.ctx, id))(t).Messages, 5)
	s.restart()
	s.publish(s.connect("desk"), "fills", 1)
	d := must(s.Durable(s.ctx, id))(t)
	equal(t, "backlog, dropped and the neighbour", []int{d.Backlog, int(d.Dropped), s.durable("desk.all").Backlog}, []int{1, 5, 11})

	equal(t, "deleted", must(s.DeleteDurable(s.ctx, id))(t).Messages, 1)
	_, err := s.Purge(s.ctx, id)
	refused(t, err, fault.NotFound)
}

func TestAPageOfLargeMessagesEndsEarly(t *testing.T) {
	s := start(t, "")
	c := s.connect("desk")
	s.create(c, "all")
	for range 7 {
		s.check(c.Publish(s.ctx, fmt.Appendf(nil, `{"a":%q}`, strings.Repeat("x", 1_000_000))))
	}
	id := s.durable("desk.all").ID
	first := must(s.Backlog(s.ctx, id, admin.Query{}))(t)
	rest := must(s.Backlog(s.ctx, id, admin.Query{After: first.Next}))(t)
	equal(t, "pages", []int{len(first.Items), len(rest.Items), len(rest.Next)}, []int{5, 2, 0})
}

func TestDeadLettersAreListedRequeuedAndDiscarded(t *testing.T) {
	s := start(t, "channels: {channel: {templates: {shared: {max_deliveries: 2}}}}")
	c := s.connect("worker")
	sub := must(c.Subscribe(s.ctx, callsign.Durable("jobs"), callsign.Type(callsign.Shared), callsign.Acks(callsign.AckClient), callsign.Window(1)))(t)
	s.publish(c, "jobs", 3)
	failures := 0
	for m, err := range sub.Messages(s.ctx) {
		s.check(err)
		s.check(m.Release())
		failures++
		if failures == 6 {
			break
		}
	}
	s.check(sub.Sync(s.ctx))
	d := s.durable("jobs")
	equal(t, "members", []string{d.Members[0].Name}, []string{"worker"})
	s.check(sub.Close(s.ctx))
	dead := func() []string {
		list := func(ctx context.Context, q admin.Query) (admin.Page[admin.Message], error) {
			return s.DeadLetters(ctx, d.ID, q)
		}
		return all(s, list, admin.Query{Limit: 2}, func(m admin.Message) string { return fmt.Sprint(m.Position) })
	}
	equal(t, "parked", dead(), []string{"1", "2", "3"})

	_, err := s.Discard(s.ctx, d.ID, admin.Letters{})
	refused(t, err, fault.BadRequest)
	equal(t, "requeued", must(s.Requeue(s.ctx, d.ID, admin.Letters{Positions: []uint64{1<<64 - 1, 2, 2, 0}}))(t).Messages, 1)
	equal(t, "left", dead(), []string{"1", "3"})
	equal(t, "discarded", must(s.Discard(s.ctx, d.ID, admin.Letters{All: true}))(t).Messages, 2)
	equal(t, "left", dead(), nil)
	for m, err := range must(c.Subscribe(s.ctx, callsign.Durable("jobs"), callsign.Type(callsign.Shared)))(t).Messages(s.ctx) {
		s.check(err)
		equal(t, "delivered again", fmt.Sprint(m.Deliveries(), string(m.Body)), `1{"_dest": "jobs", "n": 1}`)
		break
	}
}

// The list lets the channel run between strides, so it must survive what happens then.
func TestListingWhileDurablesComeAndGo(t *testing.T) {
	s := start(t, "")
	s.createMany(1500)
	c, stop := s.connect("churn"), make(chan struct{})
	churning := make(chan error)
	go func() {
		for {
			sub, err := c.Subscribe(s.ctx, callsign.Durable("passing"))
			if err == nil {
				err = sub.Unsubscribe(s.ctx)
			}
			select {
			case <-stop:
			default:
				if err == nil {
					continue
				}
			}
			churning <- err
			return
		}
	}()
	for range 5 {
		names := s.durables(admin.Query{Search: "fleet", Limit: 400})
		if len(names) != 1500 || names[1499] != "fleet.device-001499" {
			t.Errorf("listed %d durables", len(names))
		}
	}
	close(stop)
	s.check(<-churning)
}
