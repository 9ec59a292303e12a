package callsign

import (
	"strings"

	"github.com/callsign-mq/callsign/internal/base/jsonscan"
	"github.com/callsign-mq/callsign/internal/base/message"
)

// A Sender is who published a message: the client's name, and its user if the server has
// users. The server sets it. It is empty for a message from before the server kept senders.
// Its fields are:
//
//	Name, User string
type Sender = message.Sender

func (m *Message) entry() message.Entry {
	return message.Entry{Body: m.Body, Envelope: jsonscan.Bytes(m.meta.Envelope)}
}

// Sender returns who published the message.
func (m Message) Sender() Sender { return m.meta.Sender().Clone() }

// Topic returns the message's one topic: the one that it was sent with, or else the
// string _dest of its body, or else "". Matchers and permissions go by this one,
// whatever the body claims.
func (m Message) Topic() string {
	e := m.entry()
	return strings.Clone(e.Topic(nil))
}

// Header returns the first value of a header, or "" if there is none. Letter case counts.
func (m Message) Header(name string) string {
	e := m.entry()
	value, _ := e.Open().Headers.Get(name)
	return strings.Clone(value)
}

// Envelope returns a copy of the message's envelope, with [Message.Topic] as its topic.
// It has no delay or due time, since those have passed.
func (m Message) Envelope() Envelope {
	e := m.entry()
	parts := e.Open()
	parts.Topic, parts.Delay, parts.Due = e.Topic(nil), 0, 0
	return envelopeOf(parts.Clone())
}

// IsJSON reports whether the body is a JSON object.
func (m Message) IsJSON() bool {
	e := m.entry()
	return e.Traits()&message.Opaque == 0
}

// JSON returns the message as readers get it that know only JSON objects. That is Body
// itself, unless the message was sent with a topic, which becomes its _dest, or with
// another kind of body, which becomes {"_body":{"_o_":"<base64>"}}.
func (m Message) JSON() []byte {
	e := m.entry()
	if len(e.Envelope) == 0 || e.IsItsOwnJSON() {
		return m.Body
	}
	return e.AppendJSON(nil)
}

// AppendEnvelopeForm adds all of the message to buf, as one JSON object on one line. For
// a view's notice that is just its body.
func (m Message) AppendEnvelopeForm(buf []byte) []byte {
	if e := m.entry(); e.Traits()&message.Removal != 0 {
		return append(buf, m.Body...)
	}
	form := message.Form{
		Message: message.Message{Entry: m.entry(), Sender: m.meta.Sender()},
		Time:    m.meta.Time, Bookmark: m.Bookmark(), Deliveries: m.Deliveries(),
	}
	return form.Append(buf)
}
