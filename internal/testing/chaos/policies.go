package chaos

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"strings"
	"time"

	"github.com/tidwall/gjson"

	"github.com/callsign-mq/callsign"
	"github.com/callsign-mq/callsign/internal/testing/history"
)

// LossyDurables is what Config.Lossy needs among the channel's settings.
const LossyDurables = `map: {newest: newest, fresh: fresh}, durables: {` +
	`newest: {type: standard, match: {key: b}, max_messages: 5, when_full: drop_oldest}, ` +
	`fresh: {type: shared, match: {key: c}, message_ttl: 1s}}`

// startLossy starts a subscriber for each of LossyDurables.
func (w *Workload) startLossy() {
	for durable, feed := range map[string]*history.Feed{
		"newest": w.history.Feed("newest", history.Standard, "b").Lossy(),
		"fresh":  w.history.Feed("fresh", history.Shared, "c").Lossy(),
	} {
		feed.Created()
		name := "visitor-" + durable
		w.clients.Go(func() {
			for w.ctx.Err() == nil {
				w.conclude(name, w.withClient(name, func(c *callsign.Client) error { return w.visit(c, durable, feed) }))
				if !w.ending.Load() {
					time.Sleep(around(time.Second))
				}
			}
		})
	}
}

// visit reads for a moment, and gives some messages back. Every other time it only
// attaches and leaves, which must not cost the next visit a notice.
func (w *Workload) visit(c *callsign.Client, durable string, feed *history.Feed) error {
	reader := feed.Reader()
	sub, err := c.Subscribe(w.ctx, callsign.Durable(durable), callsign.Acks(callsign.AckClient), callsign.Window(4))
	if err != nil || rand.N(2) == 0 {
		return err
	}
	life, cancel := context.WithTimeout(w.ctx, around(300*time.Millisecond))
	defer cancel()
	for m, err := range sub.Messages(life) {
		if gap, ok := errors.AsType[*callsign.GapError](err); ok {
			reader.Dropped(gap.Dropped)
			continue
		}
		if errors.Is(err, context.DeadlineExceeded) {
			break
		} else if err != nil {
			return err
		}
		id := reader.Delivered(m.Body, m.Bookmark().Position)
		if !w.ending.Load() && rand.N(5) == 0 {
			reader.Releasing(id, 0)
			_ = m.Release() // a message that is not acknowledged comes back in any case
			continue
		}
		reader.Acknowledging(id)
		m.Ack()
	}
	return nil
}

// startMapper starts a client that sets entries and reads them back.
func (w *Workload) startMapper() {
	counters := make([]*history.Counter, 200)
	for i := range counters {
		counters[i] = w.history.Counter()
	}
	w.clients.Go(func() {
		w.conclude("mapper", w.withClient("mapper", func(c *callsign.Client) error {
			for entries := c.Map("counters"); w.ctx.Err() == nil; time.Sleep(around(w.Pace)) {
				i := rand.IntN(len(counters))
				value, err := entries.Get(w.ctx, fmt.Sprint(i))
				if err != nil && !errors.Is(err, callsign.ErrNotFound) {
					return err
				}
				counters[i].Holds(int(gjson.GetBytes(value, "n").Int()))
				n := counters[i].Next()
				value = fmt.Appendf(nil, `{"n":%d,"pad":%q}`, n, strings.Repeat("x", rand.IntN(16<<10)))
				if err := entries.Set(w.ctx, fmt.Sprint(i), value); err != nil {
					return err
				}
				counters[i].Holds(n)
			}
			return nil
		}))
	})
}
