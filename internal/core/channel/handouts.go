package channel

import (
	"slices"
	"time"

	"github.com/callsign-mq/callsign/internal/base/message"
)

// handouts has all that a member of a shared durable holds, so as to tell a message that
// it has passed over from one that it has yet to reach. Positions cannot tell, since a
// retry comes after newer messages.
type handouts struct {
	// ahead has what follows the last message that it answered, in the order of delivery.
	ahead  []handout
	passed map[message.Position]passedOver // the others
}

// The times in these are uptimes.
type (
	handout struct {
		positions message.Ranges
		given     time.Duration
	}
	passedOver struct{ given, waitsFrom time.Duration }
)

func (h *handouts) add(positions message.Ranges, now time.Duration) {
	h.ahead = append(h.ahead, handout{slices.Clone(positions), now})
}

// remove takes out messages that the member has not answered.
func (h *handouts) remove(positions message.Ranges) {
	h.find(positions)
	h.ahead = slices.DeleteFunc(h.ahead, func(o handout) bool { return len(o.positions) == 0 })
}

// answer takes out messages that the member has answered, and so passes over those before them.
func (h *handouts) answer(positions message.Ranges, now time.Duration) {
	last, highest := h.find(positions)
	if last < 0 {
		return
	}
	earlier := h.ahead[last]
	h.ahead[last].positions, earlier.positions = earlier.positions.Remove(message.Ranges{{From: 0, To: highest}})
	h.pass(earlier, now)
	for _, o := range h.ahead[:last] {
		h.pass(o, now)
	}
	if len(h.ahead[last].positions) == 0 {
		last++
	}
	clear(h.ahead[:last])
	h.ahead = h.ahead[last:]
}

// find removes positions that the member holds. It returns the index of the last handout
// that had any, or -1, and the highest that this one had.
func (h *handouts) find(positions message.Ranges) (last int, highest message.Position) {
	passed := len(h.passed)
	deletePositions(h.passed, positions)
	left := positions.Len() - (passed - len(h.passed))
	for last = -1; left > 0 && last+1 < len(h.ahead); {
		last++
		var found message.Ranges
		h.ahead[last].positions, found = h.ahead[last].positions.Remove(positions)
		left, highest = left-found.Len(), found.End()
	}
	return last, highest
}

func (h *handouts) pass(o handout, now time.Duration) {
	if h.passed == nil && len(o.positions) > 0 {
		h.passed = map[message.Position]passedOver{}
	}
	for p := range o.positions.All() {
		h.passed[p] = passedOver{o.given, now}
	}
}

// restart has the passed-over messages among some positions wait afresh. No positions
// stand for all.
func (h *handouts) restart(positions message.Ranges, now time.Duration) {
	if n := positions.Len(); n > 0 && n < len(h.passed) {
		for p := range positions.All() {
			if old, passed := h.passed[p]; passed {
				h.passed[p] = passedOver{old.given, now}
			}
		}
		return
	}
	for p, old := range h.passed {
		if len(positions) == 0 || positions.Contains(p) {
			h.passed[p] = passedOver{old.given, now}
		}
	}
}

// passedBy returns the messages that were passed over by a time, and the earliest time
// among the others, or else since.
func (h *handouts) passedBy(limit, since time.Duration) (positions message.Ranges, earliest time.Duration) {
	var overdue []message.Position
	for p, over := range h.passed {
		if over.waitsFrom <= limit {
			overdue = append(overdue, p)
		} else {
			since = min(since, over.waitsFrom)
		}
	}
	return message.RangesOf(overdue), since
}

// all yields each message with the uptime at which the member got it. It may be left waiting
// while the member goes on.
func (h *handouts) all(yield func(message.Position, time.Duration) bool) {
	for p, over := range h.passed {
		if !yield(p, over.given) {
			return
		}
	}
	for i := 0; i < len(h.ahead); i++ { //nolint:intrange // it may shrink meanwhile
		o := h.ahead[i]
		for p := range slices.Clone(o.positions).All() {
			if !yield(p, o.given) {
				return
			}
		}
	}
}
