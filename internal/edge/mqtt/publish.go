package mqtt

import (
	"strconv"
	"strings"
	"time"

	"github.com/callsign-mq/callsign/internal/base/fault"
	"github.com/callsign-mq/callsign/internal/base/message"
	"github.com/callsign-mq/callsign/internal/base/notation"
	"github.com/callsign-mq/callsign/internal/base/topic"
	"github.com/callsign-mq/callsign/internal/core/channel"
	"github.com/callsign-mq/callsign/internal/transport/mqttwire"
)

// The user properties that mean something to the server.
const (
	propertyPrefix  = "callsign-"
	seqProperty     = propertyPrefix + "seq"
	lastSeqProperty = propertyPrefix + "last-seq"
	delayProperty   = propertyPrefix + "delay"
	matchProperty   = propertyPrefix + "match"
	typeProperty    = propertyPrefix + "type"
	keyProperty     = propertyPrefix + "key"
)

// isReserved reports whether a user property is meant for the server, if perhaps misspelt.
func isReserved(name string) bool {
	return len(name) >= len(propertyPrefix) && strings.EqualFold(name[:len(propertyPrefix)], propertyPrefix)
}

// An outgoing message is a client's, in the channel's terms. It aliases the packet.
type outgoing struct {
	envelope message.Envelope
	seq      channel.Seq
	headers  message.Headers // memory for the envelope's
}

var qosTraits = [...]message.Traits{message.AtMostOnce, message.AtLeastOnce, 0}

func (o *outgoing) read(m *mqttwire.Message) *fault.Error {
	e := &o.envelope
	*e = message.Envelope{
		Traits: qosTraits[m.QoS], Topic: m.Topic, TTL: time.Duration(m.Expiry) * time.Second,
		ContentType: m.ContentType, ResponseTopic: m.ResponseTopic, Correlation: m.Correlation,
	}
	if m.Retain {
		e.Traits |= message.Retain
	}
	if m.UTF8 {
		e.Traits |= message.Text
	}
	o.seq = 0
	if m.User == nil {
		return nil
	}
	return o.readUserProperties(m.User)
}

// readUserProperties makes headers of all but the server's own. Passed on, those would
// apply again to a message that a subscriber publishes with the properties that it got.
func (o *outgoing) readUserProperties(user mqttwire.UserProperties) (err *fault.Error) {
	o.headers = o.headers[:0]
	hasDelay := false
	for name, text := range user.All() {
		switch {
		case name == seqProperty && o.seq != 0, name == delayProperty && hasDelay:
			err = fault.New(fault.BadRequest, "%s is given twice", name)
		case name == seqProperty:
			o.seq, err = parseSeq(text)
		case name == delayProperty:
			hasDelay = true
			o.envelope.Delay, err = parseDelay(text)
		case isReserved(name):
			err = fault.New(fault.BadRequest, "PUBLISH takes %s and %s, but not %.40q", seqProperty, delayProperty, name)
		default:
			o.headers = o.headers.Append(name, text)
		}
		if err != nil {
			return err
		}
	}
	o.envelope.Headers = o.headers
	return nil
}

func parseSeq(text string) (channel.Seq, *fault.Error) {
	const bits = 62
	n, err := strconv.ParseUint(text, 10, bits)
	if err != nil || n == 0 {
		return 0, fault.New(fault.BadRequest, "%s must be a whole number from 1 to below 2^%d, not %.40q", seqProperty, bits, text)
	}
	return channel.Seq(n), nil
}

func parseDelay(text string) (time.Duration, *fault.Error) {
	delay, err := notation.ParseDuration(text)
	if err != nil {
		return 0, fault.New(fault.BadRequest, "%s must be a time such as 30s, 5m or 2d, not %.40q", delayProperty, text)
	}
	return delay, nil
}

func checkResponseTopic(m *mqttwire.Message) *mqttwire.Error {
	if m.ResponseTopic == "" || topic.ValidName(m.ResponseTopic) {
		return nil
	}
	return mqttwire.Errorf(mqttwire.ProtocolError, "the response %v", topic.CheckName(m.ResponseTopic))
}

func (c *connection) publish(packet mqttwire.Packet) error {
	b := c.batch
	p := &b.packet
	bad := packet.Publish(c.version, p)
	if bad == nil {
		bad = c.checkPublish(p)
	}
	if bad != nil {
		return bad
	}
	refusal := b.message.read(&p.Message)
	switch {
	case refusal != nil:
	case strings.HasPrefix(p.Topic, replyPrefix):
		refusal = c.reply(p)
	default:
		refusal = c.gather(p)
	}
	if refusal == nil {
		return nil
	}
	if c.version != mqttwire.V5 || p.QoS == 0 {
		return refusal // only the end of the connection can tell the client
	}
	c.submitBlock()
	c.await(awaited{first: p.ID, count: 1, qos: p.QoS, refusal: refusal})
	c.session.Do(channel.Sync{Op: refusalOp})
	if isNumbered(p.User) {
		return refusal // as with channel.AnswerAndEnd
	}
	return nil
}

// isNumbered reports whether a message has a sequence number, valid or not.
func isNumbered(user mqttwire.UserProperties) bool {
	for name := range user.All() {
		if name == seqProperty {
			return true
		}
	}
	return false
}

// checkPublish fills in the topic of an alias, and finds what breaks the protocol.
func (c *connection) checkPublish(p *mqttwire.Publish) *mqttwire.Error {
	if p.Topic != "" && !topic.ValidName(p.Topic) {
		return mqttwire.Errorf(mqttwire.BadTopic, "%v", topic.CheckName(p.Topic))
	}
	if c.version != mqttwire.V5 {
		return nil
	}
	if p.Retain && c.out.noRetain.Load() {
		return mqttwire.Errorf(mqttwire.RetainUnsupported, "a channel without persistence retains no messages")
	}
	if p.QoS == 2 && c.out.ledger.inFlight.Add(1) > receiveMaximum {
		return mqttwire.Errorf(mqttwire.TooManyInFlight, "more than %d publishes at QoS 2 are under way", receiveMaximum)
	}
	if bad := checkResponseTopic(&p.Message); bad != nil || p.Alias == 0 {
		return bad
	}
	return c.aliases.resolve(p)
}

// gather adds a message to the batch's block.
func (c *connection) gather(p *mqttwire.Publish) *fault.Error {
	b := c.batch
	var id channel.ExchangeID
	if p.QoS == 2 {
		id = channel.ExchangeID(p.ID)
		if len(b.released) > 0 { // the identifier may be among them
			c.submit()
		}
	}
	if !b.continues(b.message.seq, id) {
		c.submitBlock()
	}
	if b.block.Count() == 0 {
		b.firstSeq, b.firstID = b.message.seq, id
	}
	if err := b.block.Add(&b.message.envelope, p.Payload); err != nil {
		return err
	}
	b.awaited = appendAwaited(b.awaited, p.QoS, p.ID)
	return nil
}
