package channel

import (
	"iter"
	"sort"

	"github.com/callsign-mq/callsign/internal/base/api"
	"github.com/callsign-mq/callsign/internal/base/codec"
	"github.com/callsign-mq/callsign/internal/base/message"
	"github.com/callsign-mq/callsign/internal/base/posset"
)

// A stream is the order in which a topic session gets its messages: the retained ones
// that are queued, and then its backlog. Each gets the next number, for good, before it
// is sent. The numbers that are not complete span at most StreamIDs, so their IDs differ.
//
// Sets of numbers are kept as message.Ranges.
type stream struct {
	next       uint64
	numberedTo message.Position // the backlog has numbers below it
	runs       []numberedRun    // from the lowest number in open
	open       message.Ranges   // the numbers that are to be sent, or sent again
	confirmed  message.Ranges
	exact      bool // a filter has had the guarantee ExactlyOnce

	// These are not recorded.
	queued       filterList // those with retained messages to number
	mayHaveSent  uint64     // numbers below it may have been sent on an earlier connection
	mayBeDropped uint64     // the backlog may have lost the messages of numbers below it
}

// A numberedRun is consecutive positions with consecutive numbers.
type numberedRun struct {
	number      uint64
	positions   message.Range
	retainedFor *filter // nil for the backlog
}

func numberRange(from, to uint64) message.Range {
	return message.Range{From: message.Position(from), To: message.Position(to)}
}

func (r numberedRun) numbers() message.Range {
	return numberRange(r.number, r.number+uint64(r.positions.Len()))
}

// part returns the part of r with some of its numbers.
func (r numberedRun) part(numbers message.Range) numberedRun {
	from := r.positions.From + numbers.From - message.Position(r.number)
	return numberedRun{uint64(numbers.From), message.Range{From: from, To: from + numbers.To - numbers.From}, r.retainedFor}
}

func (s *stream) fields(c *codec.Coder) {
	codec.Uint(c, &s.next)
	codec.Uint(c, &s.numberedTo)
	s.open.Code(c)
	s.confirmed.Code(c)
	codec.Bool(c, &s.exact)
	var retainedFor *filter
	codec.List(c, &s.runs, func(r *numberedRun) {
		count, same := r.positions.Len(), sameFilter(r.retainedFor, retainedFor)
		codec.Uint(c, &r.positions.From)
		codeCount(c, &count)
		codec.Bool(c, &same)
		if !same {
			retainedFor = r.retainedFor
			codeOptional(c, &retainedFor, (*filter).codeDefinition)
		}
		if c.Decoding() {
			r.positions.To, r.retainedFor = r.positions.From+message.Position(count), retainedFor
		}
	})
	for i, number := len(s.runs)-1, s.next; i >= 0 && c.Decoding(); i-- {
		number -= uint64(s.runs[i].positions.Len())
		s.runs[i].number = number
	}
}

func (s *stream) sound(head message.Position) bool {
	count := 0
	for _, r := range s.runs {
		if r.positions.From == 0 || r.positions.From >= r.positions.To || r.positions.To > head {
			return false
		}
		count += r.positions.Len()
	}
	end := message.Position(s.next)
	return uint64(count) < s.next && s.next < api.MaxNumber && s.next-s.lowest() <= StreamIDs && max(s.open.End(), s.confirmed.End()) <= end &&
		(len(s.open) == 0 || s.open[0].From+message.Position(count) >= end)
}

// lowest returns the lowest number that is not complete, or the next.
func (s *stream) lowest() uint64 {
	lowest := s.next
	for _, numbers := range [...]message.Ranges{s.open, s.confirmed} {
		if len(numbers) > 0 {
			lowest = min(lowest, uint64(numbers[0].From))
		}
	}
	return lowest
}

// runsOf yields the messages with some numbers, which must be open.
func (s *stream) runsOf(numbers message.Ranges) iter.Seq[numberedRun] {
	return func(yield func(numberedRun) bool) {
		for _, r := range numbers {
			i := sort.Search(len(s.runs), func(i int) bool { return s.runs[i].numbers().To > r.From })
			for ; r.From < r.To; i++ {
				end := min(r.To, s.runs[i].numbers().To)
				if !yield(s.runs[i].part(message.Range{From: r.From, To: end})) {
					return
				}
				r.From = end
			}
		}
	}
}

func (s *stream) number(positions message.Ranges, retainedFor *filter) (count int) {
	for _, r := range positions {
		if last := len(s.runs) - 1; last >= 0 && s.runs[last].positions.To == r.From && sameFilter(s.runs[last].retainedFor, retainedFor) {
			s.runs[last].positions.To = r.To
		} else {
			s.runs = append(s.runs, numberedRun{s.next + uint64(count), r, retainedFor})
		}
		count += r.Len()
	}
	s.open = s.open.Add(numberRange(s.next, s.next+uint64(count)))
	s.next += uint64(count)
	return count
}

// trim forgets the messages below the lowest open number.
func (s *stream) trim() {
	if len(s.open) == 0 {
		s.runs, s.open = nil, nil
		return
	}
	lowest := s.open[0].From
	for s.runs[0].numbers().To <= lowest {
		s.runs = s.runs[1:]
	}
	s.runs[0] = s.runs[0].part(message.Range{From: lowest, To: s.runs[0].numbers().To})
}

// deliveriesNumbered gives the next messages of a stream their numbers. Which those are
// follows from the state, so it is as short for a thousand as for one.
type deliveriesNumbered struct {
	key  string
	most int
}

func (*deliveriesNumbered) kind() recordKind { return kindDeliveriesNumbered }
func (r *deliveriesNumbered) fields(c *codec.Coder) {
	codec.String(c, &r.key)
	codeCount(c, &r.most)
}

func (r *deliveriesNumbered) apply(c *Channel) {
	t := c.changeTopicSession(r.key)
	if t == nil || t.backlog == nil {
		return
	}
	left := min(r.most, t.freeNumbers())
	for left > 0 && len(t.queued) > 0 {
		f := t.queued[0]
		positions := f.retained.First(left, message.Range{To: posset.End})
		f.retained.Remove(positions...)
		left -= t.number(positions, f)
		if f.retained.Empty() {
			f.retained, t.queued = nil, t.queued[1:]
		}
	}
	if positions := t.backlog.owed.First(left, message.Range{From: t.numberedTo, To: posset.End}); len(positions) > 0 {
		t.number(positions, nil)
		t.numberedTo = positions.End()
	}
}

func (s *stream) freeNumbers() int { return StreamIDs - int(s.next-s.lowest()) }

// deliveriesFinished confirms or completes some numbers. The backlog is owed their
// messages no more.
type deliveriesFinished struct {
	key      string
	numbers  message.Ranges
	complete bool
}

func (*deliveriesFinished) kind() recordKind { return kindDeliveriesFinished }
func (r *deliveriesFinished) fields(c *codec.Coder) {
	codec.String(c, &r.key)
	r.numbers.Code(c)
	codec.Bool(c, &r.complete)
}

func (r *deliveriesFinished) apply(c *Channel) {
	t := c.changeTopicSession(r.key)
	if t == nil || t.backlog == nil {
		return
	}
	var wereOpen, positions message.Ranges
	t.open, wereOpen = t.open.Remove(r.numbers)
	for run := range t.runsOf(wereOpen) {
		if run.retainedFor == nil {
			positions = positions.Add(run.positions)
		}
	}
	if r.complete {
		t.confirmed, _ = t.confirmed.Remove(r.numbers)
	} else {
		t.confirmed = t.confirmed.Union(wereOpen)
	}
	t.trim()
	if d := t.backlog.durable; d != nil && len(positions) > 0 {
		(&moved{id: d.id, how: moveSettled, positions: positions}).apply(c)
	} else {
		t.backlog.forget(positions)
	}
	t.prunePast()
	if len(t.runs)+len(t.queued) == 0 {
		delete(c.topics.pinning, t)
	}
}
