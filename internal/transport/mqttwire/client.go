package mqttwire

import (
	"iter"
	"math"
)

// This file has the packets that a client sends.

// A Message is what a PUBLISH or a will carries.
type Message struct {
	Topic   string
	Payload []byte
	QoS     uint8
	Retain  bool

	// MQTT 5 only.
	UTF8          bool
	Expiry        uint32 // in seconds; zero for none
	ContentType   string
	ResponseTopic string
	Correlation   []byte
	User          UserProperties
}

func (m *Message) set(p property, v value) {
	switch p {
	case payloadFormat:
		m.UTF8 = v.number == 1
	case messageExpiry:
		m.Expiry = v.number
	case contentType:
		m.ContentType = v.text
	case responseTopic:
		m.ResponseTopic = v.text
	case correlationData:
		m.Correlation = v.data
	}
}

// A Connect opens a connection.
type Connect struct {
	Version    Version
	ClientID   string
	CleanStart bool
	KeepAlive  uint16 // in seconds; zero for none
	User       string
	Password   []byte
	Will       *Message

	// MQTT 5 only. Those that were left out have the standard's defaults.
	WillDelay         uint32 // in seconds
	SessionExpiry     uint32 // in seconds
	ReceiveMaximum    uint16
	MaxPacketBytes    uint32
	TopicAliasMaximum uint16
	WantsReasons      bool // acknowledgements may have reason strings
	HasAuthMethod     bool
	Properties        UserProperties
}

// The flags of a CONNECT.
const (
	reservedFlag = 1 << iota
	cleanStartFlag
	willFlag
	_ // the will's QoS
	_
	willRetainFlag
	passwordFlag
	userFlag
)

// VersionBytes is how much of a CONNECT PeekVersion needs at most.
const VersionBytes = maxHeaderBytes + 2 + len("MQIsdp") + 1

// PeekVersion returns the level of the CONNECT that input begins with, which need not be
// whole or of a known version. It returns zero if the input is not MQTT, or too short.
func PeekVersion(input []byte) Version {
	headerBytes, _ := header(input)
	if headerBytes <= 0 || input[0] != FirstByte {
		return 0
	}
	r := reader{rest: input[headerBytes:]}
	if name := r.text(); name != "MQTT" && name != "MQIsdp" {
		return 0
	}
	return Version(r.byte())
}

// Connect decodes a CONNECT. The limits in the result are valid even with an error.
func (p Packet) Connect() (Connect, *Error) {
	c := Connect{ReceiveMaximum: math.MaxUint16, MaxPacketBytes: math.MaxUint32, WantsReasons: true}
	r := p.reader()
	name := r.text()
	c.Version = Version(r.byte())
	if known := name == "MQTT" && (c.Version == V311 || c.Version == V5) || name == "MQIsdp" && c.Version == V31; !known {
		r.fail(UnsupportedVersion, "is for the protocol %.16q at level %d; this server speaks MQTT 3.1, 3.1.1 and 5.0", name, c.Version)
	}
	flags := r.byte()
	willQoS := flags >> 3 & 3
	switch {
	case flags&reservedFlag != 0, willQoS > 2,
		flags&willFlag == 0 && (willQoS != 0 || flags&willRetainFlag != 0),
		c.Version != V5 && flags&passwordFlag != 0 && flags&userFlag == 0:
		r.fail(MalformedPacket, "has the flags %08b, which the standard does not allow", flags)
	}
	c.CleanStart, c.KeepAlive = flags&cleanStartFlag != 0, r.uint16()
	if c.Version == V5 {
		c.readProperties(&r)
	}
	c.ClientID = r.text()
	if flags&willFlag != 0 {
		c.Will = &Message{QoS: willQoS, Retain: flags&willRetainFlag != 0}
		c.readWill(&r)
	}
	if flags&userFlag != 0 {
		c.User = r.text()
	}
	if flags&passwordFlag != 0 {
		c.Password = r.binary()
	}
	return c, r.end()
}

func (c *Connect) readProperties(r *reader) {
	hasAuthData := false
	c.Properties = r.properties(inConnect, func(p property, v value) {
		switch p {
		case sessionExpiry:
			c.SessionExpiry = v.number
		case receiveMaximum:
			c.ReceiveMaximum = uint16(v.number)
		case maximumPacketSize:
			c.MaxPacketBytes = v.number
		case topicAliasMaximum:
			c.TopicAliasMaximum = uint16(v.number)
		case requestProblemInfo:
			c.WantsReasons = v.number == 1
		case authMethod:
			c.HasAuthMethod = true
		case authData:
			hasAuthData = true
		}
	})
	if hasAuthData && !c.HasAuthMethod {
		r.fail(ProtocolError, "has authentication data without a method")
	}
}

func (c *Connect) readWill(r *reader) {
	if c.Version == V5 {
		c.Will.User = r.properties(inWill, func(p property, v value) {
			if p == willDelay {
				c.WillDelay = v.number
			}
			c.Will.set(p, v)
		})
	}
	c.Will.Topic, c.Will.Payload = r.text(), r.binary()
}

// A Publish carries a message, in either direction.
type Publish struct {
	Message
	ID  uint16 // zero at QoS 0
	Dup bool

	// MQTT 5 only.
	Alias           uint16   // zero for none; with one, the topic may be empty
	SubscriptionIDs []uint32 // from a server only
}

const (
	retainFlag = 1
	dupFlag    = 8
)

// Publish decodes a PUBLISH into to.
func (p Packet) Publish(version Version, to *Publish) *Error {
	r := p.reader()
	*to = Publish{}
	to.QoS, to.Retain, to.Dup = p.first>>1&3, p.first&retainFlag != 0, p.first&dupFlag != 0
	if to.QoS > 2 || to.QoS == 0 && to.Dup {
		r.fail(MalformedPacket, "has the flags %04b, which the standard does not allow", p.first&15)
	}
	to.Topic = r.text()
	if to.QoS > 0 {
		to.ID = r.packetID()
	}
	switch {
	case version != V5:
	case len(r.rest) > 0 && r.rest[0] == 0: // no properties
		r.rest = r.rest[1:]
	default:
		to.readProperties(&r)
	}
	if to.Topic == "" && to.Alias == 0 {
		r.fail(ProtocolError, "has no topic")
	}
	to.Payload = r.rest
	return r.err
}

func (to *Publish) readProperties(r *reader) {
	var seen propertySet
	to.User = r.properties(inPublish, func(p property, v value) {
		if p == topicAlias {
			to.Alias = uint16(v.number)
		}
		seen |= 1 << p
		to.set(p, v)
	})
	switch {
	case seen.has(topicAlias) && to.Alias == 0:
		r.fail(BadTopicAlias, "has the topic alias 0")
	case seen.has(subscriptionID):
		r.fail(ProtocolError, "from a client cannot have a subscription identifier")
	}
}

// An Ack is a PUBACK, PUBREC, PUBREL or PUBCOMP, in either direction.
type Ack struct {
	ID     uint16
	Reason Reason
	Text   string // the reason string
}

// Ack decodes a PUBACK, PUBREC, PUBREL or PUBCOMP.
func (p Packet) Ack(version Version) (a Ack, err *Error) {
	r := p.reader()
	a.ID = r.packetID()
	if version == V5 && len(r.rest) > 0 {
		a.Reason = Reason(r.byte())
	}
	if version == V5 && len(r.rest) > 0 {
		r.properties(inAck, func(_ property, v value) { a.Text = v.text })
	}
	return a, r.end()
}

// A Subscribe asks for messages, and an UNSUBSCRIBE, which has no options, for no more.
type Subscribe struct {
	ID             uint16
	SubscriptionID uint32 // zero for none
	User           UserProperties
	Count          int // of filters; at least 1

	filters reader
	version Version
}

// A Filter is one topic filter of a SUBSCRIBE, with its options.
type Filter struct {
	Text              string
	QoS               uint8
	NoLocal           bool
	RetainAsPublished bool
	RetainHandling    uint8 // 0: send retained messages; 1: only if the filter is new; 2: do not
}

// Subscribe decodes a SUBSCRIBE or an UNSUBSCRIBE.
func (p Packet) Subscribe(version Version) (Subscribe, *Error) {
	r := p.reader()
	s := Subscribe{ID: r.packetID(), version: version}
	if version == V5 {
		allowed := inSubscribe
		if p.Type() == TypeUnsubscribe {
			allowed = inUnsubscribe
		}
		s.User = r.properties(allowed, func(_ property, v value) { s.SubscriptionID = v.number })
	}
	if len(r.rest) == 0 {
		r.fail(ProtocolError, "has no topic filter")
	}
	for s.filters = r; len(r.rest) > 0; s.Count++ {
		r.filter(version)
	}
	return s, r.err
}

// Filters yields the filters in order.
func (s *Subscribe) Filters() iter.Seq[Filter] {
	return func(yield func(Filter) bool) {
		for r := s.filters; len(r.rest) > 0; {
			if !yield(r.filter(s.version)) {
				return
			}
		}
	}
}

func (r *reader) filter(version Version) Filter {
	f := Filter{Text: r.text()}
	if r.of == TypeUnsubscribe {
		return f
	}
	options := r.byte()
	f.QoS, f.NoLocal, f.RetainAsPublished, f.RetainHandling = options&3, options&4 != 0, options&8 != 0, options>>4&3
	switch {
	case options>>6 != 0, version != V5 && options > 2:
		r.fail(MalformedPacket, "has the options %08b, of which some are reserved", options)
	case f.QoS > 2, f.RetainHandling > 2:
		r.fail(ProtocolError, "has 3 for a QoS or for retain handling")
	}
	return f
}

// A Disconnect ends a connection.
type Disconnect struct {
	Reason        Reason
	Text          string  // the reason string
	SessionExpiry *uint32 // in seconds; nil if it is to stay
}

// Disconnect decodes a DISCONNECT.
func (p Packet) Disconnect(version Version) (d Disconnect, err *Error) {
	r := p.reader()
	if version == V5 && len(r.rest) > 0 {
		d.Reason = Reason(r.byte())
	}
	if version == V5 && len(r.rest) > 0 {
		r.properties(inDisconnect, func(p property, v value) {
			switch p {
			case sessionExpiry:
				d.SessionExpiry = &v.number
			case reasonString:
				d.Text = v.text
			}
		})
	}
	return d, r.end()
}

// Pingreq checks a PINGREQ.
func (p Packet) Pingreq() *Error {
	r := p.reader()
	return r.end()
}
