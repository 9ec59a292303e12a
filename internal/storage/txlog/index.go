package txlog

import (
	"sort"

	"github.com/callsign-mq/callsign/internal/base/codec"
	"github.com/callsign-mq/callsign/internal/base/message"
)

// spanBytes bounds a span of several frames, and so what is read in vain to
// reach one message.
const spanBytes = 16 << 10

// A span is a stretch of a segment that starts and ends with a frame of
// messages. It is the unit in which messages are looked up.
type span struct {
	message.Range
	count       int    // messages; fewer than the range has if there are gaps
	batch       uint64 // index of the first frame's batch
	time        int64  // of the last message
	offset, end int64
}

func spanOf(f *frame, offset int64) span {
	return span{Range: f.Range(), count: f.Count, batch: f.Index, time: f.Time, offset: offset, end: offset + f.size()}
}

// An index lists a segment's spans. The last, which may still grow, is held by
// value, so a copy of an index stays valid while the original is added to.
type index struct {
	full []span
	last span
}

func (x *index) len() int { return len(x.full) + min(x.last.count, 1) }

func (x *index) at(i int) *span {
	if i < len(x.full) {
		return &x.full[i]
	}
	return &x.last
}

// search returns the number of the first span that satisfies a rising test.
func (x *index) search(test func(*span) bool) int {
	return sort.Search(x.len(), func(i int) bool { return test(x.at(i)) })
}

func (x *index) add(s span) {
	switch {
	case x.last.count == 0:
		x.last = s
	case s.end-x.last.offset > spanBytes:
		x.full, x.last = append(x.full, x.last), s
	default:
		x.last.To, x.last.time, x.last.end = s.To, s.time, s.end
		x.last.count += s.count
	}
}

// code codes the records of an index frame: a count of spans, and then the
// seven varints of each. The last span is empty if there are no messages.
func (x *index) code(c *codec.Coder) {
	one := func(s *span) {
		codec.Uint(c, &s.From)
		codec.Uint(c, &s.To)
		codec.Uint(c, &s.count)
		codec.Uint(c, &s.batch)
		codec.Uint(c, &s.time)
		codec.Uint(c, &s.offset)
		codec.Uint(c, &s.end)
	}
	codec.List(c, &x.full, one)
	one(&x.last)
}

// frame returns the frame that ends a segment.
func (x *index) frame() *frame {
	c := codec.Encoder(nil)
	x.code(c)
	return &frame{flags: holdsIndex, Batch: message.Batch{Records: c.Buffer()}}
}
