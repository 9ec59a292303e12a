// Package chaos holds what tests need to judge real servers under faults: a
// mixed workload over three protocols that reports to the history checker, a deposit
// of state that must outlast them, and a proxy that cuts, stalls, throttles and splits connections.
package chaos

import (
	"cmp"
	"context"
	"errors"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/callsign-mq/callsign"
	"github.com/callsign-mq/callsign/internal/testing/eftltest"
	"github.com/callsign-mq/callsign/internal/testing/history"
)

// patience bounds every wait. Only a broken server makes a test reach it.
const patience = time.Minute

// A Config describes a Workload.
type Config struct {
	// URLs all lead to one channel, which is empty and has the default templates.
	URLs []string
	// Pace is each publisher's mean pause between bursts of about five messages;
	// 20 ms if zero.
	Pace time.Duration
	// Lifetime is how long a client runs, on average, before a new one takes its
	// name; 2 s if zero.
	Lifetime time.Duration
	// Lossy adds subscribers of LossyDurables, which the channel must have.
	Lossy bool
	// Maps adds a client that sets and reads map entries.
	Maps bool
	// MQTT adds clients over TCP, which the servers must send to the same channel.
	MQTT bool
}

// A Workload is publishers, and subscribers of every kind, that keep going
// through faults. Call its methods from the test's goroutine.
type Workload struct {
	Config
	t       testing.TB
	history *history.History
	answers map[string]*atomic.Int64 // by publisher

	ctx     context.Context
	stop    context.CancelCauseFunc
	ending  atomic.Bool // publishers are to finish
	clients sync.WaitGroup
}

var errFinished = errors.New("the workload has finished")

// Start starts a workload, which ends with the test. It returns once every
// publisher has had a message stored, so the channel must be up.
func Start(t testing.TB, config Config) *Workload {
	t.Helper()
	config.Pace, config.Lifetime = cmp.Or(config.Pace, 20*time.Millisecond), cmp.Or(config.Lifetime, 2*time.Second)
	w := &Workload{Config: config, t: t, history: history.New(), answers: map[string]*atomic.Int64{}}
	w.ctx, w.stop = context.WithCancelCause(context.Background())
	t.Cleanup(w.halt)

	standard := w.history.Feed("audit", history.Standard, "")
	shared := w.history.Feed("jobs", history.Shared, "")
	jobs := []callsign.SubscribeOption{callsign.Durable("jobs"), callsign.Type(callsign.Shared)}
	readers := []*subscriber{
		{name: "auditor", feed: standard, confirms: true, options: []callsign.SubscribeOption{callsign.Durable("audit")}},
		{name: "worker-1", feed: shared, confirms: true, options: jobs},
		{name: "worker-2", feed: shared, confirms: true, options: jobs},
		{name: "worker-3", feed: shared, call: &eftltest.Call{Durable: "jobs", Type: "shared"}},
		{name: "screen", feed: w.history.Feed("prices", history.LastValue, ""),
			options: []callsign.SubscribeOption{callsign.Durable("prices"), callsign.Type(callsign.LastValue), callsign.Key(history.KeyField)}},
		{name: "ticker", feed: w.history.Feed("prices over eFTL", history.LastValue, ""),
			call: &eftltest.Call{Durable: "prices", Type: "last-value", Key: history.KeyField}},
		{name: "blotter", feed: w.history.Feed("fills", history.Standard, "a"), call: &eftltest.Call{Durable: "fills", Matcher: `{"key":"a"}`}},
		{name: "replayer", feed: w.history.Feed("replay", history.Replay, "")},
	}
	for _, s := range readers {
		s.Workload = w
		w.clients.Go(s.run)
	}
	for _, s := range readers {
		w.await(s.name+" to subscribe", s.subscribed.Load)
	}
	if w.Lossy {
		w.startLossy()
	}
	if w.Maps {
		w.startMapper()
	}
	if w.MQTT {
		w.startMQTT()
	}
	for role := range publishers {
		w.newProgress(role.name())
	}
	for role := range publishers {
		w.startPublisher(role)
	}
	w.AwaitProgress()
	return w
}

// AwaitProgress waits until every publisher has had another message stored. It
// fails the test if a promise has been broken.
func (w *Workload) AwaitProgress() {
	w.t.Helper()
	for name, answers := range w.answers {
		before := answers.Load()
		w.await(name+" to have a message stored", func() bool { return answers.Load() > before })
	}
}

// newProgress returns the counter of a publisher's answers, for AwaitProgress.
func (w *Workload) newProgress(name string) *atomic.Int64 {
	w.answers[name] = new(atomic.Int64)
	return w.answers[name]
}

// Finish is for when the faults have stopped. It lets the publishers finish and
// the subscribers drain, and fails the test unless every promise was kept.
func (w *Workload) Finish() history.Totals {
	w.t.Helper()
	w.history.Calm()
	w.AwaitProgress() // for what was sent before the calm
	w.AwaitProgress()
	w.ending.Store(true)
	for deadline := time.Now().Add(patience); w.history.Check() != nil; time.Sleep(50 * time.Millisecond) {
		w.mustBeSound()
		if time.Now().After(deadline) {
			w.t.Fatal(w.history.Check())
		}
	}
	w.halt()
	w.mustBeSound()
	return w.history.Totals()
}

func (w *Workload) halt() {
	w.stop(errFinished)
	w.clients.Wait()
}

func (w *Workload) await(what string, done func() bool) {
	w.t.Helper()
	for deadline := time.Now().Add(patience); !done(); time.Sleep(2 * time.Millisecond) {
		w.mustBeSound()
		if time.Now().After(deadline) {
			w.t.Fatalf("gave up waiting for %s", what)
		}
	}
	w.mustBeSound()
}

func (w *Workload) mustBeSound() {
	w.t.Helper()
	err := context.Cause(w.ctx)
	if errors.Is(err, errFinished) {
		err = nil
	}
	if err = errors.Join(err, w.history.Broken()); err != nil {
		w.t.Fatal(err)
	}
}

// around returns a random duration with the given mean.
func around(mean time.Duration) time.Duration { return mean/2 + rand.N(mean) }
