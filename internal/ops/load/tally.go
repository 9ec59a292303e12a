package load

import (
	"errors"
	"fmt"
	"math/bits"
	"sync/atomic"
	"time"
)

// A Tally checks the messages that one consumer gets: that each is as it was published,
// and comes once. One goroutine at a time may record in it.
type Tally struct {
	job     Job
	want    []byte   // the last message, but for its number
	seen    []uint64 // a bit for each number
	ordered bool
	next    int // the number after the last
	count   atomic.Int64
	fail    func(error)
	created time.Time
	arrived []time.Duration // under a Rate: since created, by number
}

// NewTally returns a tally for the job's messages, which reports faults to fail.
func NewTally(j Job, fail func(error)) *Tally {
	t := &Tally{job: j, want: j.template(), fail: fail, created: time.Now()}
	if j.Rate > 0 {
		t.arrived = make([]time.Duration, j.Count)
	}
	return t
}

// InOrder has t also check that the numbers rise, and returns it.
func (t *Tally) InOrder() *Tally {
	t.ordered = true
	return t
}

// Number returns a message's place in its source, from zero.
func Number[T string | []byte](body T) int {
	// The last eight digits are summed in pairs, fours and eights, to take little of the cores.
	d := body[seqStart+1 : len(seqField)]
	n := (uint64(d[0]) | uint64(d[1])<<8 | uint64(d[2])<<16 | uint64(d[3])<<24 |
		uint64(d[4])<<32 | uint64(d[5])<<40 | uint64(d[6])<<48 | uint64(d[7])<<56) ^ 0x3030303030303030
	n = (n*10 + n>>8) & 0x00ff00ff00ff00ff
	n = (n*100 + n>>16) & 0x0000ffff0000ffff
	n = (n*10_000 + n>>32) & 0xffffffff
	return int(body[seqStart]-'0')*100_000_000 + int(n)
}

// Record counts a delivery.
func Record[T string | []byte](t *Tally, body T) {
	if len(body) != len(t.want) {
		t.fail(fmt.Errorf("a message of %d bytes arrived in place of %d", len(body), len(t.want)))
		return
	}
	seq := Number(body)
	if t.job.Keys > 0 {
		putDigits(t.want[keyStart:keyEnd], seq%t.job.Keys)
	}
	if string(body[:seqStart]) != seqField[:seqStart] || string(body[len(seqField):]) != string(t.want[len(seqField):]) {
		t.fail(fmt.Errorf("message %d arrived changed: %.200q", seq, body))
		return
	}
	t.note(seq)
}

func (t *Tally) note(seq int) {
	if seq >= t.job.Count {
		t.fail(fmt.Errorf("message %d arrived, and was not published", seq))
		return
	}
	word, bit := uint(seq)/64, uint64(1)<<(uint(seq)%64)
	for word >= uint(len(t.seen)) {
		t.seen = append(t.seen, 0)
	}
	switch {
	case t.seen[word]&bit != 0:
		t.fail(fmt.Errorf("message %d was delivered twice", seq))
		return
	case t.ordered && seq < t.next:
		t.fail(fmt.Errorf("message %d arrived out of order, after %d", seq, t.next-1))
		return
	}
	t.seen[word], t.next = t.seen[word]|bit, seq+1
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
	found, words := 0, 0
	for _, t := range tallies {
		words = max(words, len(t.seen))
	}
	for i := range words {
		var all uint64
		for _, t := range tallies {
			if i >= len(t.seen) {
				continue
			}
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
