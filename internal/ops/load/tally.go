package load

import (
	"errors"
	"fmt"
	"math/bits"
	"sync/atomic"
	"time"
)

// A Tally checks the messages that one consumer gets. One goroutine at a time
// may record in it.
type Tally struct {
	size    int
	seen    []uint64 // a bit for each number
	count   atomic.Int64
	fail    func(error)
	created time.Time
	arrived []time.Duration // under a Rate: since created, by number
}

// NewTally returns a tally for the job's messages, which reports faults to fail.
func NewTally(j Job, fail func(error)) *Tally {
	t := &Tally{size: len(j.template()), seen: make([]uint64, j.Count/64+1), fail: fail, created: time.Now()}
	if j.Rate > 0 {
		t.arrived = make([]time.Duration, len(t.seen)*64)
	}
	return t
}

// Number returns a message's place in its source, from zero.
func Number[T string | []byte](body T) (seq int) {
	for i := seqStart; i < len(seqField); i++ {
		seq = seq*10 + int(body[i]-'0')
	}
	return seq
}

// Record counts a delivery.
func Record[T string | []byte](t *Tally, body T) {
	if len(body) != t.size {
		t.fail(fmt.Errorf("a message of %d bytes arrived in place of %d", len(body), t.size))
		return
	}
	seq := Number(body)
	word, bit := seq/64, uint64(1)<<(seq%64)
	if word >= len(t.seen) || t.seen[word]&bit != 0 {
		t.fail(fmt.Errorf("message %d is unknown or was delivered twice", seq))
		return
	}
	t.seen[word] |= bit
	if t.arrived != nil {
		t.arrived[seq] = time.Since(t.created)
	}
	t.count.Add(1)
}

// Count returns the number of messages so far. Any goroutine may call it.
func (t *Tally) Count() int { return int(t.count.Load()) }

// Fail ends the work, for a consumer that cannot go on.
func (t *Tally) Fail(err error) { t.fail(err) }

// Check verifies that the first n messages have arrived, and no other.
func (t *Tally) Check(n int) error { return checkComplete([]*Tally{t}, n) }

// checkComplete verifies that each of the first n messages is in exactly one of
// the tallies, and that no other is.
func checkComplete(tallies []*Tally, n int) error {
	found := 0
	for i := range tallies[0].seen {
		var all uint64
		for _, t := range tallies {
			if all&t.seen[i] != 0 {
				return errors.New("a message was delivered to two workers")
			}
			all |= t.seen[i]
		}
		if all != 0 && i*64+bits.Len64(all) > n {
			return errors.New("a message arrived that was not published")
		}
		found += bits.OnesCount64(all)
	}
	if found != n {
		return fmt.Errorf("%d of %d messages arrived", found, n)
	}
	return nil
}
