//go:build linux

package main

import (
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/callsign-mq/callsign"
	"github.com/callsign-mq/callsign/internal/ops/load"
)

const (
	viewConnections = 100
	// viewTarget is the least share of the rate with 100 views that 10,000 should leave.
	viewTarget = 0.7
)

func viewWorks() []work {
	alone := func(name string, job load.Job, run func(*trial), figures ...figure) work {
		return work{name: name, job: job, run: run, entrants: []entrant{ours}, figures: figures}
	}
	updates := func(name, title string, active, idle int) work {
		return alone(name, flood(1), updateViews(active, idle),
			measures("rate", perSecond, "Updates, "+title), measures("delivered", perSecond, "Changes delivered, "+title))
	}
	return []work{
		updates("views-100", "100 views", 100, 0),
		updates("views-10000-idle", "those and 9,900 views that get nothing", 100, 9900),
		updates("views-10000", "10,000 views that all get some", 10_000, 0),
		alone("view-snapshot", load.Job{Count: million, Size: smallMessage, Limit: time.Second}, viewSnapshot,
			measures("one", seconds, "Snapshot over 1,000,000 keys, of which one passes"),
			measures("all", seconds, "The same, and all pass"),
			measures("table", seconds, "The same, into a Go Table"),
			measures("slowest", seconds, "A bystander's slowest publish meanwhile")),
	}
}

func viewOf(where string) []callsign.SubscribeOption {
	return append([]callsign.SubscribeOption{callsign.Where(where)}, lastValues...)
}

func firstKeys(n int) string { return fmt.Sprintf(`{"key":{"$lt":%q}}`, load.Key(n)) }

// updateViews gives each view one key, and publishes round those of the active views. The time
// runs until each of them has the last value of its key.
func updateViews(active, idle int) func(*trial) {
	return func(t *trial) {
		s := startCallsignWith(t, defaults)
		clients := make([]*callsign.Client, viewConnections)
		inParallel(len(clients), func(i int) { clients[i] = must(s.Connect(ctx, fmt.Sprint("viewer", i))) })
		var delivered atomic.Int64
		var reading sync.WaitGroup
		inParallel(active+idle, func(i int) {
			sub := must(clients[i%len(clients)].Subscribe(ctx, viewOf(fmt.Sprintf(`{"key":%q}`, load.Key(i)))...))
			if i < active {
				reading.Go(func() { delivered.Add(int64(readUntilLast(sub))) })
			}
		})
		t.job.Keys = active
		p, source := must(s.Publisher(ctx, "p")), load.NewSource(t.job)
		last := load.Job{Count: active, Keys: active, Size: smallMessage, Fields: lastField}
		elapsed := must(t.job.Time(func() error {
			check(p.Pipeline(ctx, source))
			check(p.Pipeline(ctx, load.NewSource(last)))
			reading.Wait()
			return nil
		})).Seconds()
		t.noteRate("rate", float64(source.Sent()+active)/elapsed)
		t.Figures["delivered"] = float64(delivered.Load()) / elapsed
	}
}

// lastField marks the last value of a key.
const lastField = `"last":true`

// readUntilLast returns how many changes a view got until it had the last value of its key.
func readUntilLast(sub *callsign.Subscription) (changes int) {
	at := len(fmt.Sprintf(`{"seq":1000000000,"key":%q,`, load.Key(0)))
	for m, err := range sub.Messages(ctx) {
		check(err)
		changes++
		if string(m.Body[at:at+len(lastField)]) == lastField {
			break
		}
	}
	return changes
}

func viewSnapshot(t *trial) {
	s, n := startCallsignWith(t, defaults), t.job.Count
	s.createLastValues()
	s.publishKeys(n, n)
	s.awaitCheckpoint()
	c := must(s.Connect(ctx, "viewer"))
	snapshot := func(keys int) {
		sub := must(c.Subscribe(ctx, viewOf(firstKeys(keys))...))
		readAll(sub.Snapshot(ctx), load.Job{Count: n, Size: smallMessage, Keys: n}, keys)
		check(sub.Close(ctx))
	}
	t.besideBystander(s, func() {
		t.Figures["one"] = secondsOf(func() { snapshot(1) })
		t.Figures["all"] = secondsOf(func() { snapshot(n) })
		t.Figures["table"] = secondsOf(func() { checkCount("keys", must(c.Table(ctx, viewOf(firstKeys(n))...)).Len(), n) })
	})
}

// views shows each figure, and the rates with many views as shares of that with few.
func (rep report) views() table {
	t := table{{"Work", "Result", "Target"}}
	rates := func(name string) float64 {
		all := rep.values(name, "callsign", "rate")
		if all == nil {
			return 0
		}
		return median(all)
	}
	for _, w := range viewWorks() {
		for _, fig := range w.figures {
			value, verdict := rep.row(w.name, fig).value("callsign"), ""
			if few := rates("views-100"); fig.key == "rate" && w.name != "views-100" && few > 0 {
				share, outcome := rates(w.name)/few, "met"
				if share < viewTarget {
					outcome = missed
				}
				verdict = fmt.Sprintf("%.2f× of 100 views; ≥ %.1f×: %s", share, viewTarget, outcome)
			}
			if value != "" {
				t = append(t, []string{fig.title, value, verdict})
			}
		}
	}
	return t
}
