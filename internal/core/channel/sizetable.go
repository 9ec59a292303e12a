package channel

import (
	"encoding/binary"
	"math/bits"
	"slices"
	"sort"

	"github.com/callsign-mq/callsign/internal/base/codec"
	"github.com/callsign-mq/callsign/internal/base/message"
	"github.com/callsign-mq/callsign/internal/base/posset"
)

// A sizeCode is the size of a message's body and envelope, rounded by at most 1 part in 24.
type sizeCode uint8

// sizeSteps is how many codes there are from one size up to twice that.
const sizeSteps = 12

func sizeCodeOf(size int) sizeCode {
	shift := max(0, bits.Len(uint(size)/sizeSteps)-1)
	return sizeCode(min(shift*sizeSteps+(size+1<<shift>>1)>>shift, 255))
}

var roundedSizes = func() (sizes [256]uint32) {
	for code := range sizes {
		shift := max(0, code/sizeSteps-1)
		sizes[code] = uint32(code-shift*sizeSteps) << shift
	}
	return sizes
}()

func (code sizeCode) bytes() uint64 { return uint64(roundedSizes[code]) }

const (
	// A stretch of varying sizes has up to stretchMessages, and starts with up to fewEqual
	// equal ones. More of those are a stretch of their own.
	stretchMessages = 4096
	fewEqual        = 256
	// The newest exactStretches have the size of each message. Older ones have only a sum,
	// and are merged so that there are at most roughStretches.
	exactStretches = 1024
	roughStretches = 1024
)

// A sizeTable has the size of the message at each position, so that a durable knows what an
// acknowledgement or a drop takes off its bytes. Messages of one size cost it nothing, others
// a byte each, and it never takes more than about 4 MiB.
type sizeTable struct {
	stretches []stretch // by position; those that nothing refers to any more are missing
	latest    int       // the stretch of the last look-up
	// removed has the first positions of the stretches that the store has yet to lose.
	removed []message.Position
}

// sizeTotals is the table's part of a channel's totals.
type sizeTotals struct {
	rounded   uint64           // the rounded sizes of all messages ever stored
	exactFrom message.Position // the sizes below it are known only as sums, or not at all
}

// A stretch has the sizes of consecutive messages.
type stretch struct {
	message.Range
	bytes uint64
	codes []byte // a sizeCode for each message, never changed; nil if they count as equal
	saved bool
}

// sum returns the bytes of a part of s.
func (s *stretch) sum(part message.Range) (bytes uint64) {
	switch {
	case part == s.Range:
		return s.bytes
	case s.codes == nil:
		return share(s.bytes, part.Len(), s.Len())
	}
	for _, code := range s.codes[part.From-s.From : part.To-s.From] {
		bytes += sizeCode(code).bytes()
	}
	return bytes
}

// share returns what part of a whole number of messages comes to, if all have these bytes.
func share(bytes uint64, part, whole int) uint64 {
	if part >= whole {
		return bytes
	}
	high, low := bits.Mul64(bytes, uint64(part))
	quotient, _ := bits.Div64(high, low, uint64(whole))
	return quotient
}

func overlap(a, b message.Range) message.Range {
	return message.Range{From: max(a.From, b.From), To: min(a.To, b.To)}
}

// noteSizes enters the newest messages, which start at the head.
func (c *Channel) noteSizes(count int, messages message.Block) {
	if c.env.Store == nil {
		return
	}
	for next, end := c.head, c.head+message.Position(count); next < end; {
		size, n, rest := messages.CutEqual()
		if n == 0 { // salvage has kept the record of these, and not the messages
			return
		}
		run := message.Range{From: next, To: min(end, next+message.Position(n))}
		c.addSizes(run, sizeCodeOf(size))
		next, messages = c.addVaryingSizes(run.To, end, rest)
	}
}

// addVaryingSizes is a quicker addSizes for the plain messages that fit in the last stretch, if that
// has codes. It returns the position of the first that it leaves, and those.
func (c *Channel) addVaryingSizes(next, end message.Position, messages message.Block) (message.Position, message.Block) {
	s := &c.sizes.stretches[len(c.sizes.stretches)-1]
	if s.codes == nil {
		return next, messages
	}
	codes, bytes := s.codes, uint64(0)
	for end = min(end, s.From+stretchMessages); next < end; next++ {
		body, rest, plain := messages.NextPlain()
		if !plain {
			break
		}
		code := sizeCodeOf(len(body))
		codes, bytes, messages = append(codes, byte(code)), bytes+code.bytes(), rest
	}
	c.sizeTotals.rounded += bytes
	c.unsaved.bytes += len(codes) - len(s.codes)
	s.To, s.bytes, s.codes = next, s.bytes+bytes, codes
	return next, messages
}

// addSizes makes the same stretches however messages are divided into runs.
func (c *Channel) addSizes(run message.Range, code sizeCode) {
	t, size := &c.sizes, code.bytes()
	c.sizeTotals.rounded += size * uint64(run.Len())
	for run.From < run.To {
		if !t.continuesWith(run.From, size) {
			c.startStretch(run.From)
		}
		s, n := &t.stretches[len(t.stretches)-1], run.Len()
		if s.codes == nil && s.bytes != size*uint64(s.Len()) {
			s.codes = slices.Repeat([]byte{byte(sizeCodeOf(int(s.bytes) / s.Len()))}, s.Len())
		}
		if s.codes != nil {
			n = min(n, stretchMessages-s.Len())
			for range n {
				s.codes = append(s.codes, byte(code))
			}
			c.unsaved.bytes += n
		}
		run.From += message.Position(n)
		s.To, s.bytes, s.saved = run.From, s.bytes+size*uint64(n), false
	}
}

// continuesWith reports whether the last stretch can take the next message.
func (t *sizeTable) continuesWith(p message.Position, size uint64) bool {
	if len(t.stretches) == 0 {
		return false
	}
	switch s := &t.stretches[len(t.stretches)-1]; {
	case s.To != p:
		return false
	case s.codes != nil:
		return s.Len() < stretchMessages
	default:
		return s.Len() <= fewEqual || s.bytes == size*uint64(s.Len())
	}
}

func (c *Channel) startStretch(first message.Position) {
	t := &c.sizes
	t.stretches = append(t.stretches, stretch{Range: message.Range{From: first, To: first}})
	c.unsaved.bytes += entryBytes
	rough := len(t.stretches) - exactStretches
	if rough <= 0 {
		return
	}
	old := &t.stretches[rough-1]
	old.codes, old.saved = nil, false
	c.sizeTotals.exactFrom = max(c.sizeTotals.exactFrom, old.To)
	if rough > roughStretches {
		t.mergeSmallest(rough)
	}
}

// mergeSmallest joins the two neighbours, among the first n stretches, that have the fewest bytes.
func (t *sizeTable) mergeSmallest(n int) {
	pair := func(i int) uint64 { return t.stretches[i].bytes + t.stretches[i+1].bytes }
	least := 0
	for i := range n - 1 {
		if pair(i) < pair(least) {
			least = i
		}
	}
	first, second := t.stretches[least], t.stretches[least+1]
	t.stretches[least] = stretch{Range: message.Range{From: first.From, To: second.To}, bytes: pair(least)}
	t.stretches, t.removed = slices.Delete(t.stretches, least+1, least+2), append(t.removed, second.From)
}

// from returns the stretches that end after a position.
func (t *sizeTable) from(p message.Position) []stretch {
	if t.latest >= len(t.stretches) || p < t.stretches[t.latest].From || p >= t.stretches[t.latest].To {
		t.latest = sort.Search(len(t.stretches), func(i int) bool { return t.stretches[i].To > p })
	}
	return t.stretches[t.latest:]
}

// sum returns the bytes of the messages in a range. Those that it does not know count as empty.
func (t *sizeTable) sum(r message.Range) (bytes uint64) {
	later := t.from(r.From)
	for i := 0; i < len(later) && later[i].From < r.To; i++ {
		bytes += later[i].sum(overlap(later[i].Range, r))
	}
	return bytes
}

// sumOf is sum for the positions that a set has in a range.
func (t *sizeTable) sumOf(set *posset.Set, r message.Range) (bytes uint64) {
	switch n := set.Count(r); {
	case n == 0:
	case n == r.Len():
		return t.sum(r)
	case n <= stretchMessages:
		for p := range set.Each(r) {
			bytes += t.sum(message.Only(p))
		}
	default:
		later := t.from(r.From)
		for i := 0; i < len(later) && later[i].From < r.To; i++ {
			bytes += later[i].sumOf(set, overlap(later[i].Range, r))
		}
	}
	return bytes
}

func (s *stretch) sumOf(set *posset.Set, part message.Range) (bytes uint64) {
	switch n := set.Count(part); {
	case n == part.Len():
		return s.sum(part)
	case n == 0 || s.codes == nil:
		return share(s.bytes, n, s.Len())
	}
	for p := range set.Each(part) {
		bytes += sizeCode(s.codes[p-s.From]).bytes()
	}
	return bytes
}

// ForgetSizes follows a compaction of the log below a position, which has kept some messages.
func (c *Channel) ForgetSizes(below message.Position, kept *posset.Set) {
	t := &c.sizes
	t.stretches = slices.DeleteFunc(t.stretches, func(s stretch) bool {
		gone := s.To <= below && len(kept.First(1, s.Range)) == 0
		if gone {
			t.removed = append(t.removed, s.From)
		}
		return gone
	})
}

func stretchKey(first message.Position) []byte {
	return binary.BigEndian.AppendUint64([]byte{prefixSizes}, uint64(first))
}

func (s *stretch) fields(c *codec.Coder) {
	codec.Uint(c, &s.From)
	codec.Uint(c, &s.To)
	codec.Uint(c, &s.bytes)
	codec.Bytes(c, &s.codes)
	if c.Decoding() {
		s.codes = append([]byte(nil), s.codes...)
	}
}

// sizeChanges is what a checkpoint has to write of the table.
type sizeChanges struct {
	removed []message.Position
	changed []stretch
}

func (t *sizeTable) takeChanges() sizeChanges {
	changes := sizeChanges{removed: t.removed}
	for i := range t.stretches {
		if s := &t.stretches[i]; !s.saved {
			s.saved, changes.changed = true, append(changes.changed, *s)
		}
	}
	t.removed = nil
	return changes
}

// unsavedBytes returns about how much the next checkpoint writes.
func (t *sizeTable) unsavedBytes() (size int64) {
	for i := range t.stretches {
		if s := &t.stretches[i]; !s.saved {
			size += int64(entryBytes + len(s.codes))
		}
	}
	return size
}

func (changes sizeChanges) write(w Writer) {
	for _, first := range changes.removed {
		w.Delete(stretchKey(first))
	}
	var scratch []byte
	for i := range changes.changed {
		out := codec.Encoder(scratch[:0])
		changes.changed[i].fields(out)
		scratch = out.Buffer()
		w.Set(stretchKey(changes.changed[i].From), scratch)
	}
}

func (c *Channel) loadStretch(key, value []byte) bool {
	t, s := &c.sizes, stretch{saved: true}
	c.decodeEntry(key, value, s.fields)
	if !c.require(key, s.From < s.To && s.To <= c.head && (s.codes == nil || len(s.codes) == s.Len())) {
		return false
	}
	if n := len(t.stretches); n > 0 && s.From < t.stretches[n-1].To { // salvage has brought back one that was merged
		t.removed = append(t.removed, s.From)
	} else {
		t.stretches = append(t.stretches, s)
	}
	return true
}
