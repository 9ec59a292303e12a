package channel

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/callsign-mq/callsign/internal/base/api"
	"github.com/callsign-mq/callsign/internal/base/message"
)

// A reference is the durable part of a channel, done in the plainest way. It shares
// no code with the real one.
type reference struct {
	messages []plainMessage // the one at position p has index p-1
	names    map[string]plainName
	durables map[string]*plainDurable // by full name
	delayed  []plainDelayed           // by due time
}

// A plainMessage has a topic and a key. Key zero is none.
type plainMessage struct{ topic, key int }

func (m plainMessage) String() string {
	if m.key == 0 {
		return fmt.Sprintf(`{"_dest":"%d"}`, m.topic)
	}
	return fmt.Sprintf(`{"_dest":"%d","k":%d}`, m.topic, m.key)
}

// entry returns the message as a plain one or, for an even number, with its topic given
// and a body that claims another or is not JSON.
func (m plainMessage) entry(seq Seq) message.Entry {
	envelope := message.Envelope{Topic: fmt.Sprint(m.topic)}
	switch {
	case seq%2 == 1:
		return message.Entry{Body: []byte(m.String())}
	case m.key == 0:
		return enveloped(envelope, `{"k":1}x`)
	}
	return enveloped(envelope, plainMessage{3 - m.topic, m.key}.String())
}

type plainName struct {
	user    string
	runID   RunID
	lastSeq Seq
	hasOps  bool // the run has made a transaction
}

type plainDelayed struct {
	plainMessage
	due time.Time
}

type plainDurable struct {
	typ     api.DurableType
	topic   int // zero selects all
	client  string
	static  bool
	owed    map[message.Position]int // with how often each has been delivered
	creator string
	resting map[message.Position]bool // they wait for a retry
	keyed   bool                      // it is shared, and keeps each key in order
}

func (ref reference) clone() reference {
	clone := reference{slices.Clone(ref.messages), maps.Clone(ref.names), map[string]*plainDurable{}, slices.Clone(ref.delayed)}
	for name, d := range ref.durables {
		clone.durables[name] = &plainDurable{d.typ, d.topic, d.client, d.static, maps.Clone(d.owed), d.creator, maps.Clone(d.resting), d.keyed}
	}
	return clone
}

func (ref reference) hasState(name string) bool {
	return ref.names[name].lastSeq > 0 || ref.names[name].hasOps ||
		slices.ContainsFunc(slices.Collect(maps.Values(ref.durables)), func(d *plainDurable) bool { return d.client == name })
}

func (ref *reference) store(m plainMessage) message.Position {
	ref.messages = append(ref.messages, m)
	position := message.Position(len(ref.messages))
	for _, d := range ref.durables {
		if d.typ == api.LastValue && d.selects(m) {
			maps.DeleteFunc(d.owed, func(p message.Position, _ int) bool { return ref.messages[p-1].key == m.key })
		}
		if d.selects(m) {
			d.owed[position] = 0
		}
	}
	return position
}

func (d *plainDurable) selects(m plainMessage) bool {
	return cmp.Or(d.topic, m.topic) == m.topic && (d.typ != api.LastValue || m.key != 0)
}

func (d *plainDurable) backlog() []message.Position { return slices.Sorted(maps.Keys(d.owed)) }

// sameKey reports whether two messages must be kept in order.
func (ref reference) sameKey(d *plainDurable, p, q message.Position) bool {
	return d.keyed && ref.messages[p-1].key != 0 && ref.messages[p-1].key == ref.messages[q-1].key
}

// before returns the owed messages that must be settled before one.
func (ref reference) before(d *plainDurable, p message.Position) []message.Position {
	return slices.DeleteFunc(d.backlog(), func(q message.Position) bool { return q >= p || !ref.sameKey(d, p, q) })
}
