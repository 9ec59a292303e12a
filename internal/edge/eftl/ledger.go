package eftl

import (
	"iter"
	"slices"

	"github.com/callsign-mq/callsign/internal/base/message"
	"github.com/callsign-mq/callsign/internal/core/channel"
)

// A ledger holds a connection's subscriptions, and leads from the numbers of
// their unacknowledged events to positions. The windows bound its size.
type ledger struct {
	byID    map[string]*subscription
	bySub   map[channel.SubID]*subscription
	lastSub channel.SubID
	events  map[uint64]sent
	// resumed is what the program's previous connection left for subscriptions
	// that have not come back yet.
	resumed resumeState
}

// A sent is an event that has not been acknowledged.
type sent struct {
	sub      *subscription
	position message.Position
}

// An account is one subscription's part of the ledger.
type account struct {
	last     uint64   // the highest number sent; an SDK drops any that is not above it
	numbers  []uint64 // rising; some may have left ledger.events
	sweepAt  int      // the length of numbers at which those are removed
	recalled []uint64 // given back at the last stop
	probedAt uint64   // last, at the time of the last probe
	previous numbering
}

func (l *ledger) add(sub *subscription) {
	if l.byID == nil {
		l.byID, l.bySub, l.events = map[string]*subscription{}, map[channel.SubID]*subscription{}, map[uint64]sent{}
	}
	l.lastSub++
	sub.sub = l.lastSub
	l.byID[sub.id], l.bySub[sub.sub] = sub, sub
	if sub.mode == ackAuto {
		sub.previous = l.resumed[sub.id]
	}
	delete(l.resumed, sub.id)
}

func (l *ledger) remove(sub *subscription) {
	l.forget(sub.numbers)
	l.forget(sub.recalled)
	delete(l.byID, sub.id)
	delete(l.bySub, sub.sub)
}

func (l *ledger) forget(numbers []uint64) {
	for _, number := range numbers {
		delete(l.events, number)
	}
}

// record enters an event and returns its number. That is fresh, unless the
// previous connection sent the same message under a number that keeps this
// connection's rising: then an SDK that has handled it drops it.
func (l *ledger) record(sub *subscription, position message.Position, fresh uint64) uint64 {
	number := fresh
	if old := sub.previous[position]; old > sub.last {
		number = old
	} else {
		sub.previous = nil // all below fresh
	}
	if len(sub.numbers) >= sub.sweepAt {
		sub.numbers = slices.DeleteFunc(sub.numbers, func(n uint64) bool { return l.events[n].sub == nil })
		sub.sweepAt = 2*len(sub.numbers) + 64
	}
	l.events[number], sub.numbers, sub.last = sent{sub, position}, append(sub.numbers, number), number
	return number
}

// take removes one event.
func (l *ledger) take(number uint64) (sent, bool) {
	e, ok := l.events[number]
	delete(l.events, number)
	return e, ok
}

// takeUpTo removes a subscription's events up to and including number. A number
// that the subscription has not reached is not about its events.
func (l *ledger) takeUpTo(id string, number uint64, visit func(sent)) {
	sub := l.byID[id]
	if sub == nil || number > sub.last {
		return
	}
	for ; len(sub.numbers) > 0 && sub.numbers[0] <= number; sub.numbers = sub.numbers[1:] {
		if e, ok := l.take(sub.numbers[0]); ok {
			visit(e)
		}
	}
}

// outstanding yields the numbers and positions of sub's events, oldest first.
func (l *ledger) outstanding(sub *subscription) iter.Seq2[uint64, message.Position] {
	return func(yield func(uint64, message.Position) bool) {
		for _, number := range sub.numbers {
			if e, ok := l.events[number]; ok && !yield(number, e.position) {
				return
			}
		}
	}
}

// recall puts sub's events above lastSeen out of reach of a cumulative
// acknowledgement, and returns their positions. One that names such an event
// alone still counts: the C SDK delivers what was in flight at a stop.
func (l *ledger) recall(sub *subscription, lastSeen uint64) (positions message.Ranges) {
	kept, _ := slices.BinarySearch(sub.numbers, lastSeen+1)
	l.forget(sub.recalled)
	sub.numbers, sub.recalled = sub.numbers[:kept], slices.Clone(sub.numbers[kept:])
	for _, number := range sub.recalled {
		if e, ok := l.events[number]; ok {
			positions = positions.AddOne(e.position)
		}
	}
	return positions
}

// probed notes that the channel has taken back what sub holds. Late
// acknowledgements count until this happens again, so that a client that never
// sends any cannot fill the ledger.
func (l *ledger) probed(sub *subscription) {
	l.takeUpTo(sub.id, sub.probedAt, func(sent) {})
	sub.probedAt = sub.last
}
