// Package load puts timed, verified work on a messaging system. It serves both
// "callsign bench" and the comparison with other systems in bench/.
package load

import (
	"context"
	"fmt"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"
)

// A System is a running server with one topic. It owns the connections that it opens.
type System interface {
	// Publisher opens a connection for the named client.
	Publisher(ctx context.Context, name string) (Publisher, error)
	// Durable creates a durable, and opens a connection for each of its members.
	// With more than one, they share it and acknowledge each message.
	Durable(ctx context.Context, name string, members int) (Durable, error)
}

// A Publisher is one connection.
type Publisher interface {
	// One publishes a message and waits for its acknowledgement.
	One(ctx context.Context, body []byte) error
	// Pipeline publishes all of src and waits for every acknowledgement.
	Pipeline(ctx context.Context, src *Source) error
}

// A Durable is a durable subscription with its connected members.
type Durable interface {
	// Start begins delivery in the background, to a tally for each member.
	Start(ctx context.Context, tallies []*Tally) error
	// Settle waits until the server has recorded that n messages are acknowledged.
	Settle(ctx context.Context, n int) error
}

// A Job says how much work to do.
type Job struct {
	Count   int           // the most messages to publish
	Limit   time.Duration // the longest to publish or to begin backlogs for, or zero
	Size    int           // of a message, if that leaves room for its fields
	Fields  string        // JSON members to put in each message
	Keys    int           // if not zero, the field "key" cycles through so many values
	Clients int           // publishers, durables or workers, by the kind of work
	Rate    int           // messages a second; zero is as fast as possible
	// Backlogs is how many durables may be drained in turn; zero is one. They are owed the
	// same messages, so a fast system can be timed for long without a large log.
	Backlogs int
	// Unordered is for a durable that promises no order although it has one member.
	Unordered bool

	// Watch, if not nil, is called as the timed part begins, and its result as that ends.
	Watch func() (stop func())
}

// A Result is what a job measured.
type Result struct {
	Published int
	Handled   int // what the rate counts: publishes or deliveries
	Elapsed   time.Duration
	Latencies []time.Duration // sorted; nil if the work has none
}

// PerSecond returns the rate.
func (r Result) PerSecond() float64 { return float64(r.Handled) / r.Elapsed.Seconds() }

// Latency returns a quantile, such as 0.99.
func (r Result) Latency(q float64) time.Duration {
	return r.Latencies[int(q*float64(len(r.Latencies)-1))]
}

// Time runs the timed part of a job.
func (j Job) Time(work func() error) (time.Duration, error) {
	if j.Watch != nil {
		defer j.Watch()()
	}
	began := time.Now()
	err := work()
	return time.Since(began), err
}

// A Work is one of the kinds of work below.
type Work func(context.Context, System, Job) (Result, error)

// Pipelined publishes from one connection, until all is acknowledged.
func Pipelined(ctx context.Context, s System, j Job) (r Result, err error) {
	p, err := s.Publisher(ctx, "p")
	if err != nil {
		return r, err
	}
	r.Elapsed, err = j.Time(func() error {
		src := NewSource(j)
		defer func() { r.Published, r.Handled = src.sent, src.sent }()
		return p.Pipeline(ctx, src)
	})
	return r, err
}

// RoundTrips publishes one message at a time from each of Clients connections.
func RoundTrips(ctx context.Context, s System, j Job) (r Result, err error) {
	publishers := make([]Publisher, max(1, j.Clients))
	for i := range publishers {
		if publishers[i], err = s.Publisher(ctx, fmt.Sprint("p", i)); err != nil {
			return r, err
		}
	}
	return Calls(j, func(client int, body []byte) error { return publishers[client].One(ctx, body) })
}

// Calls times a call, which each of Clients goroutines makes again and again.
func Calls(j Job, call func(client int, body []byte) error) (r Result, err error) {
	samples := make([][]time.Duration, max(1, j.Clients))
	j.Count = max(1, j.Count/len(samples))
	r.Elapsed, err = j.Time(func() error {
		var clients errgroup.Group
		for i := range samples {
			clients.Go(func() error {
				for src := NewSource(j); src.Take(1) > 0; {
					began := time.Now()
					if err := call(i, src.Next()); err != nil {
						return err
					}
					samples[i] = append(samples[i], time.Since(began))
				}
				return nil
			})
		}
		return clients.Wait()
	})
	r.Latencies = slices.Concat(samples...)
	slices.Sort(r.Latencies)
	r.Published, r.Handled = len(r.Latencies), len(r.Latencies)
	return r, err
}

// Fill publishes all of the job's messages, untimed.
func Fill(ctx context.Context, s System, j Job) error {
	j.Limit, j.Rate, j.Watch = 0, 0, nil
	_, err := Pipelined(ctx, s, j)
	return err
}

// Drain has Clients members take a durable's backlog, until the server has
// recorded their acknowledgements.
func Drain(ctx context.Context, s System, j Job) (r Result, err error) {
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	groups := make([]group, max(1, j.Backlogs))
	for i := range groups {
		if groups[i], err = newGroup(ctx, s, j, fmt.Sprint("backlog", i), max(1, j.Clients), fail); err != nil {
			return r, err
		}
	}
	if err := Fill(ctx, s, j); err != nil {
		return r, err
	}
	r.Published = j.Count
	r.Elapsed, err = j.Time(func() error {
		began := time.Now()
		for _, g := range groups {
			if err := g.Start(ctx, g.tallies); err != nil {
				return err
			}
			if err := g.finish(ctx, j.Count); err != nil {
				return err
			}
			r.Handled += j.Count
			if j.Limit > 0 && time.Since(began) >= j.Limit {
				break
			}
		}
		return nil
	})
	return r, err
}

// Live publishes from one connection to Clients attached durables. It counts
// deliveries, from the first publish to the last recorded acknowledgement. Under
// a Rate it has the latencies from publish to delivery.
func Live(ctx context.Context, s System, j Job) (r Result, err error) {
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	groups := make([]group, max(1, j.Clients))
	for i := range groups {
		groups[i], err = newGroup(ctx, s, j, fmt.Sprint("live", i), 1, fail)
		if err == nil {
			err = groups[i].Start(ctx, groups[i].tallies)
		}
		if err != nil {
			return r, err
		}
	}
	p, err := s.Publisher(ctx, "p")
	if err != nil {
		return r, err
	}
	var src *Source
	r.Elapsed, err = j.Time(func() error {
		src = NewSource(j)
		if err := p.Pipeline(ctx, src); err != nil {
			return err
		}
		var finishing errgroup.Group
		for _, g := range groups {
			// One at a time, since thousands that poll would take the cores from the subscribers.
			if err := g.awaitCount(ctx, src.sent); err != nil {
				return err
			}
			finishing.Go(func() error { return g.finish(ctx, src.sent) })
		}
		return finishing.Wait()
	})
	if err != nil {
		if ctx.Err() != nil {
			err = context.Cause(ctx)
		}
		return r, err
	}
	r.Published, r.Handled = src.sent, src.sent*len(groups)
	for _, g := range groups {
		t := g.tallies[0]
		for i, due := range src.due {
			r.Latencies = append(r.Latencies, t.arrived[i]-src.began.Sub(t.created)-due)
		}
	}
	slices.Sort(r.Latencies)
	return r, nil
}

// A group is a durable with its members' tallies.
type group struct {
	Durable
	tallies []*Tally
}

func newGroup(ctx context.Context, s System, j Job, name string, members int, fail func(error)) (g group, err error) {
	for range members {
		g.tallies = append(g.tallies, NewTally(j, fail))
	}
	if members == 1 && !j.Unordered {
		g.tallies[0].InOrder()
	}
	g.Durable, err = s.Durable(ctx, name, members)
	return g, err
}

func (g group) awaitCount(ctx context.Context, n int) error {
	return Await(ctx, func() (bool, error) {
		count := 0
		for _, t := range g.tallies {
			count += t.Count()
		}
		return count >= n, nil
	})
}

func (g group) finish(ctx context.Context, n int) error {
	err := g.awaitCount(ctx, n)
	if err == nil {
		err = g.Settle(ctx, n)
	}
	if err == nil {
		err = checkComplete(g.tallies, n)
	}
	return err
}

// Await polls until done reports true or fails, or ctx ends.
func Await(ctx context.Context, done func() (bool, error)) error {
	for ; ctx.Err() == nil; time.Sleep(time.Millisecond) {
		if ok, err := done(); ok || err != nil {
			return err
		}
	}
	return context.Cause(ctx)
}
