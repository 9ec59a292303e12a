package message

import (
	"bytes"
	"encoding/binary"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/callsign-mq/callsign/internal/base/jsonscan"
)

// TopicField is the field of a JSON body that is its topic, unless one is given.
const TopicField = "_dest"

// An Envelope is what a message has besides its body and its Sender. A plain JSON
// message has none, and pays nothing for it. It holds no time but Due, so a client's
// bytes are stored, copied and replicated as they are.
//
// It is encoded as its fields in this order, without those at the end that are zero.
// Numbers are varints, durations are milliseconds, and the others have a length first.
type Envelope struct {
	Traits Traits
	Topic  string // empty if none is given; see Entry.Topic
	// TTL counts from the Time of the message's Chunk. Zero is for ever.
	TTL time.Duration
	// Delay, or else Due in Unix microseconds, says when the message is to take its place
	// in the log. They mean nothing once it has.
	Delay       time.Duration
	Due         int64
	ContentType string
	Headers     Headers
	// For a protocol whose replies are messages of their own.
	ResponseTopic string
	Correlation   []byte
}

// Traits are an envelope's flags. They are its first byte, so that a reader finds them at once.
type Traits uint8

// These numbers are on disk.
const (
	Opaque      Traits = 1 << iota // the body is not a JSON object, and so has no fields
	Text                           // its sender says that the body is UTF-8
	Delete                         // it removes its key from last-value durables
	Retain                         // it is to be the last value of its topic
	AtMostOnce                     // its sender asked for no more than that
	AtLeastOnce                    // likewise
	Removal                        // a view's notice that a key has left it; it is never published or stored

	publishableTraits = Removal - 1
)

// Delayed reports whether the message asks to wait.
func (e *Envelope) Delayed() bool { return e.Delay != 0 || e.Due != 0 }

// TimedOrRetained reports whether a channel must keep track of the message, besides storing it.
func (e *Envelope) TimedOrRetained() bool { return e.TTL != 0 || e.Delayed() || e.Traits&Retain != 0 }

// Clone returns e in memory of its own.
func (e Envelope) Clone() Envelope {
	e.Topic, e.ContentType, e.ResponseTopic = strings.Clone(e.Topic), strings.Clone(e.ContentType), strings.Clone(e.ResponseTopic)
	e.Headers, e.Correlation = bytes.Clone(e.Headers), bytes.Clone(e.Correlation)
	return e
}

// appendTo encodes e with the given traits. It adds nothing if all is zero.
func (e *Envelope) appendTo(buf []byte, traits Traits) []byte {
	w := fieldWriter{buf, len(buf)}
	w.number(uint64(traits))
	w.text(e.Topic)
	w.number(milliseconds(e.TTL))
	w.number(milliseconds(e.Delay))
	w.number(uint64(e.Due))
	w.text(e.ContentType)
	w.text(jsonscan.View(e.Headers))
	w.text(e.ResponseTopic)
	w.text(jsonscan.View(e.Correlation))
	return w.buf[:w.end]
}

// maxMilliseconds is the longest duration that an envelope can have.
const maxMilliseconds = math.MaxInt64 / uint64(time.Millisecond)

// milliseconds rounds up. A negative duration becomes one that no envelope may have.
func milliseconds(d time.Duration) uint64 {
	ms := (uint64(d) + uint64(time.Millisecond) - 1) / uint64(time.Millisecond)
	if d < 0 {
		return maxMilliseconds + 1
	}
	return min(ms, maxMilliseconds)
}

// A fieldWriter remembers where the last field that is not zero ends.
type fieldWriter struct {
	buf []byte
	end int
}

func (w *fieldWriter) number(n uint64) {
	w.buf = binary.AppendUvarint(w.buf, n)
	if n != 0 {
		w.end = len(w.buf)
	}
}

func (w *fieldWriter) text(s string) {
	w.buf = append(binary.AppendUvarint(w.buf, uint64(len(s))), s...)
	if s != "" {
		w.end = len(w.buf)
	}
}

// A fieldReader reads zeros past the end of its input, and after a malformed field.
type fieldReader struct {
	rest   []byte
	failed bool
}

func (r *fieldReader) number(most uint64) uint64 {
	if len(r.rest) == 0 {
		return 0
	}
	v, n := binary.Uvarint(r.rest)
	if n <= 0 || v > most {
		r.rest, r.failed = nil, true
		return 0
	}
	r.rest = r.rest[n:]
	return v
}

func (r *fieldReader) duration() time.Duration {
	return time.Duration(r.number(maxMilliseconds)) * time.Millisecond
}

func (r *fieldReader) bytes() (field []byte) {
	switch size := r.number(math.MaxUint64); {
	case size > uint64(len(r.rest)):
		r.rest, r.failed = nil, true
	case size > 0:
		field, r.rest = r.rest[:size:size], r.rest[size:]
	}
	return field
}

func (r *fieldReader) text() string { return jsonscan.View(r.bytes()) }

// afterTraits returns a reader of the fields that follow the traits.
func (e *Entry) afterTraits() fieldReader {
	r := fieldReader{rest: e.Envelope}
	r.number(math.MaxUint64)
	return r
}

// decode reads e's envelope. It reports false if that is malformed, or has fields that
// a later release has added.
func (e *Entry) decode(into *Envelope) (whole bool) {
	r := e.afterTraits()
	into.Traits, into.Topic = e.Traits(), r.text()
	into.TTL, into.Delay, into.Due = r.duration(), r.duration(), int64(r.number(math.MaxInt64))
	into.ContentType, into.Headers = r.text(), r.bytes()
	into.ResponseTopic, into.Correlation = r.text(), r.bytes()
	return !r.failed && len(r.rest) == 0
}

// Open returns e's envelope, which is zero for a plain message. It does not allocate:
// even the strings alias e, so Clone what must outlive it.
func (e *Entry) Open() (envelope Envelope) {
	if len(e.Envelope) > 0 {
		e.decode(&envelope)
	}
	return envelope
}

// Traits is a quicker way to those of Open.
func (e *Entry) Traits() Traits {
	if len(e.Envelope) == 0 {
		return 0
	}
	return Traits(e.Envelope[0])
}

// GivenTopic is a quicker way to the Topic of Open.
func (e *Entry) GivenTopic() string {
	r := e.afterTraits()
	return r.text()
}

// TTL is a quicker way to that of Open.
func (e *Entry) TTL() time.Duration {
	r := e.afterTraits()
	r.bytes()
	return r.duration()
}

// Expires returns when a message that was stored at a time is past its TTL, or zero
// for never. Both are in Unix microseconds.
func (e *Entry) Expires(stored int64) int64 {
	if ttl := e.TTL(); ttl > 0 {
		return stored + ttl.Microseconds()
	}
	return 0
}

// Expired reports whether that time has come.
func (e *Entry) Expired(stored, now int64) bool {
	expires := e.Expires(stored)
	return expires != 0 && expires <= now
}

// Topic returns the message's one topic: the one given, or else its JSON body's string
// _dest, or else "". It aliases e, or buf if it had escapes; buf may be nil.
func (e *Entry) Topic(buf *jsonscan.Buffer) string {
	if given := e.GivenTopic(); given != "" {
		return given
	}
	if raw, found := jsonscan.Field(jsonscan.View(e.Fields()), TopicField, buf); found && raw[0] == '"' {
		return buf.Unquote(raw)
	}
	return ""
}

// Fields returns the body if it is a JSON object, and otherwise an empty object.
func (e *Entry) Fields() []byte {
	if e.Traits()&Opaque != 0 {
		return noFields
	}
	return e.Body
}

var noFields = []byte("{}")

// Clone returns e in memory of its own.
func (e Entry) Clone() Entry {
	e.Body, e.Envelope = bytes.Clone(e.Body), bytes.Clone(e.Envelope)
	return e
}

// traitsFor returns e's traits with Opaque as the body has it.
func (e *Envelope) traitsFor(body []byte) Traits {
	if IsObject(body) {
		return e.Traits &^ Opaque
	}
	return e.Traits | Opaque
}

// NewEntry returns a message with any body, which it aliases. It sets Opaque itself, and
// the entry is a plain one if that leaves nothing in the envelope. It checks nothing.
func NewEntry(e *Envelope, body []byte) Entry {
	entry := Entry{Body: body}
	if encoded := e.AppendFor(nil, body); len(encoded) > 0 {
		entry.Envelope = encoded
	}
	return entry
}

// AppendEnveloped adds what NewEntry returns to b, and allocates only to grow b.
func (b Block) AppendEnveloped(e *Envelope, body []byte) Block {
	return b.appendEnveloped(e, e.traitsFor(body), body)
}

func (b Block) appendEnveloped(e *Envelope, traits Traits, body []byte) Block {
	var longer Block = append(binary.AppendUvarint(b, uint64(len(body))<<flagBits|flagEnvelope), 0)
	start := len(longer)
	longer = e.appendTo(longer, traits)
	if len(longer) == start {
		return longer[:len(b)].Append(body)
	}
	return append(longer.setVarint(start-1, uint64(len(longer)-start)), body...)
}

// setVarint puts a number in place of the one byte that was left for it.
func (b Block) setVarint(at int, n uint64) Block {
	if n < 0x80 {
		b[at] = byte(n)
		return b
	}
	var encoded [binary.MaxVarintLen64]byte
	return slices.Replace(b, at, at+1, binary.AppendUvarint(encoded[:0], n)...)
}

// AppendFor adds the Envelope of the entry that NewEntry would return.
func (e *Envelope) AppendFor(buf, body []byte) []byte { return e.appendTo(buf, e.traitsFor(body)) }
