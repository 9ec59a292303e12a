// Package outbox holds a client's messages from the moment that they are handed
// over until their outcome is known, in memory and optionally in a file too.
//
// Numbers rise from the front of an Outbox to its back, and the server answers
// in order, so every outcome is for the front.
package outbox

import (
	"encoding/binary"

	"github.com/callsign-mq/callsign/internal/base/message"
)

// maxSmallInFlight is how many batches may await their outcome before the next
// must be full. Without it, a busy publisher would pay a system call for every
// few messages, and the server would still sync them no sooner.
const maxSmallInFlight = 4

// A Message is a message with its number.
type Message struct {
	Seq      uint64
	Body     []byte
	Envelope []byte // as in message.Entry
}

func messageOf(seq uint64, e message.Entry) Message { return Message{seq, e.Body, e.Envelope} }

// Entry returns m without its number.
func (m Message) Entry() *message.Entry { return &message.Entry{Body: m.Body, Envelope: m.Envelope} }

func (m Message) clone() Message { return messageOf(m.Seq, m.Entry().Clone()) }

// A Batch is messages with consecutive numbers that leave in one frame.
type Batch struct {
	First uint64
	Block message.Block

	count  int
	bytes  int  // as counted against the limit
	repeat bool // the numbers were known to be stored when they were added
	inFile bool // if there is a file
	slab   *slab
}

func (b *Batch) last() uint64 { return b.First + uint64(b.count) - 1 }

// Counts says what has become of an Outbox's messages.
type Counts struct {
	Stored, Duplicates uint64
	Resolved           uint64 // all that have left the outbox, for whatever reason
	Waiting            int
	LastSeq            uint64 // the highest number known to be stored under the name
}

// An Outbox is a bounded queue of messages. It is not safe for concurrent use.
type Outbox struct {
	id       uint64
	maxBytes int
	bytes    int
	counts   Counts
	batches  []Batch
	sent     int   // batches[:sent] are in flight
	open     *slab // where the next message goes, or nil
	refusal  *Refusal
	mark     Mark
	file     *file // nil without one

	resumed      bool
	firstLastSeq uint64 // the name's highest number before this outbox stored any
	skips        skips
}

// New returns an Outbox in memory. Its id must be random and not zero.
func New(id uint64, maxBytes int) *Outbox { return &Outbox{id: id, maxBytes: maxBytes} }

// ID tells this outbox from every other that publishes under the same name.
func (o *Outbox) ID() uint64 { return o.id }

// Counts returns the totals so far.
func (o *Outbox) Counts() Counts { return o.counts }

// NextSeq returns the number after all that are stored or waiting.
func (o *Outbox) NextSeq() uint64 { return max(o.counts.LastSeq, o.backSeq()) + 1 }

func (o *Outbox) backSeq() uint64 {
	if len(o.batches) == 0 {
		return 0
	}
	return o.batches[len(o.batches)-1].last()
}

// Admits reports whether Add may be called. An empty outbox admits any message.
func (o *Outbox) Admits(seq uint64, e *message.Entry) bool {
	return len(o.batches) == 0 || o.bytes+recordBytes(e) <= o.maxBytes && seq > o.backSeq()
}

// Add copies a message to the back, and reports whether its number is already
// known to be stored. Such a message is still sent, for the server to count.
// It fails, and takes nothing, if the file cannot be written.
func (o *Outbox) Add(seq uint64, e *message.Entry) (repeat bool, err error) {
	repeat = seq <= o.counts.LastSeq
	switch {
	case o.file == nil:
	case repeat:
		err = o.saveRefusal()
	default:
		err = o.addToFile(seq, e)
	}
	if err == nil {
		o.push(seq, e, repeat)
	}
	return repeat, err
}

func (o *Outbox) push(seq uint64, e *message.Entry, repeat bool) {
	need := 2*binary.MaxVarintLen32 + len(e.Envelope) + len(e.Body)
	if o.open == nil || cap(o.open.buf)-len(o.open.buf) < need {
		o.open = takeSlab(need, o.bytes)
	}
	s := o.open
	back := len(o.batches) - 1
	if back < o.sent || o.batches[back].slab != s || o.batches[back].last() != seq-1 || o.batches[back].repeat != repeat {
		o.batches = append(o.batches, Batch{First: seq, Block: s.buf[len(s.buf):], repeat: repeat, inFile: !repeat, slab: s})
		s.refs++
		back++
	}
	b := &o.batches[back]
	before := len(s.buf)
	if len(e.Envelope) == 0 {
		s.buf = s.buf.Append(e.Body)
	} else {
		s.buf = s.buf.AppendEntry(*e)
	}
	b.Block = b.Block[:len(b.Block)+len(s.buf)-before]
	b.count++
	b.bytes += recordBytes(e)
	o.bytes += recordBytes(e)
	o.counts.Waiting++
}

func (o *Outbox) release(s *slab) {
	s.refs--
	if s.refs > 0 {
		return
	}
	if o.open == s {
		o.open = nil
	}
	s.recycle()
}

// Due reports whether Take has something to send.
func (o *Outbox) Due() bool {
	unsent := len(o.batches) - o.sent
	return unsent > 1 || unsent == 1 && o.sent < maxSmallInFlight
}

// Take appends the batches that are due, or with all every unsent one, to lent.
// They may be read without the caller's lock until they are given to Return.
func (o *Outbox) Take(lent []Batch, all bool) []Batch {
	end := len(o.batches)
	if !all && o.sent >= maxSmallInFlight {
		end = max(end-1, o.sent)
	}
	for _, b := range o.batches[o.sent:end] {
		b.slab.refs++
		lent = append(lent, b)
	}
	o.sent = end
	return lent
}

// Return ends the loan that Take made, and clears lent.
func (o *Outbox) Return(lent []Batch) {
	for _, b := range lent {
		o.release(b.slab)
	}
	clear(lent)
}

// Settle removes the messages up to and including the number through, which the
// server has stored or else answered as duplicates.
func (o *Outbox) Settle(through uint64, duplicate bool) {
	if !duplicate && o.resumed {
		o.noteSkips(through)
	}
	// The mark goes first, so that a kill leaves each number waiting or under the mark.
	o.SetMark(Mark{Seq: max(o.mark.Seq, through), Epoch: o.mark.Epoch})
	fresh, repeats := o.drop(through)
	if duplicate {
		fresh, repeats = 0, fresh+repeats
	}
	o.counts.Stored += fresh
	o.counts.Duplicates += repeats
	o.counts.LastSeq = max(o.counts.LastSeq, through)
}

// drop removes the messages up to and including the number through.
func (o *Outbox) drop(through uint64) (fresh, repeats uint64) {
	whole := 0
	for whole < len(o.batches) && o.batches[whole].First <= through {
		b := &o.batches[whole]
		count, bytes := b.count, b.bytes
		if b.last() <= through {
			o.release(b.slab)
			whole++
		} else {
			count, bytes = int(through-b.First)+1, 0
			for range count {
				var e message.Entry
				e, b.Block, _ = b.Block.Next()
				bytes += recordBytes(&e)
			}
			b.First, b.count, b.bytes = through+1, b.count-count, b.bytes-bytes
		}
		o.bytes -= bytes
		o.counts.Waiting -= count
		o.counts.Resolved += uint64(count)
		if b.repeat {
			repeats += uint64(count)
		} else {
			fresh += uint64(count)
		}
		if b.inFile && o.file != nil {
			o.file.ring.advance(bytes)
		}
	}
	clear(o.batches[:whole])
	if whole == len(o.batches) {
		o.batches = o.batches[:0]
	} else {
		o.batches = o.batches[whole:]
	}
	o.sent = max(o.sent-whole, 0)
	return fresh, repeats
}
