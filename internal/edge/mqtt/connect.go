package mqtt

import (
	"math"
	"strconv"
	"strings"
	"time"

	"github.com/callsign-mq/callsign/internal/base/fault"
	"github.com/callsign-mq/callsign/internal/base/message"
	"github.com/callsign-mq/callsign/internal/base/topic"
	"github.com/callsign-mq/callsign/internal/core/channel"
	"github.com/callsign-mq/callsign/internal/edge"
	"github.com/callsign-mq/callsign/internal/transport/mqttwire"
	"github.com/callsign-mq/callsign/internal/transport/wsconn"
)

// splitConnect is a wsconn.SplitFunc for the first packet. It notes the client's version,
// so that even a CONNECT that is never read whole can be refused in the right form.
func (s *sink) splitConnect(unread []byte) (whole, next int, err error) {
	const tlsHandshake = 0x16
	switch {
	case len(unread) == 0 || unread[0] == mqttwire.FirstByte:
	case unread[0] == tlsHandshake:
		return 0, 0, mqttwire.Errorf(mqttwire.ProtocolError, "the client has begun a TLS handshake, and this server has no tls")
	default:
		return 0, 0, mqttwire.Errorf(mqttwire.ProtocolError, "the first packet must be CONNECT, and this starts with %#02x", unread[0])
	}
	s.encoder.Version = mqttwire.PeekVersion(unread)
	whole, next, bad := mqttwire.Split(unread, maxConnectBytes)
	if bad != nil && bad.Reason == mqttwire.PacketTooLarge && len(unread) < mqttwire.VersionBytes {
		return 0, 0, nil
	}
	return whole, next, orNil(bad)
}

// TurnAway tells a client for which there is no room to come back later, and closes its socket.
func TurnAway(socket *wsconn.Conn, why string) {
	const patience = time.Second
	s := newSink(socket)
	socket.ReadPackets(s.splitConnect)
	socket.SetReadDeadline(time.Now().Add(patience))
	_, _, _ = socket.Read() // only for the version
	socket.EndReading()
	s.hangUp(s.explain(mqttwire.Errorf(mqttwire.ServerBusy, "%s", why)))
}

// connect opens the session. Its CONNACK comes from the sink.
func (c *connection) connect(p mqttwire.Packet) error {
	request, bad := p.Connect()
	c.out.encoder.MaxPacketBytes, c.out.encoder.WantsReasons = request.MaxPacketBytes, request.WantsReasons
	switch {
	case bad != nil:
		return bad
	case request.HasAuthMethod:
		return mqttwire.Errorf(mqttwire.BadAuthMethod, "this server has no enhanced authentication; give a password or a token as the password")
	case request.ClientID == "" && !request.CleanStart && request.Version != mqttwire.V5:
		return mqttwire.Errorf(mqttwire.BadClientID, "a session that is not clean needs a client identifier")
	case c.env.Channel == "":
		return fault.New(fault.NoChannel, "the server has several channels, and mqtt.channel does not say which is for MQTT")
	}
	for name := range request.Properties.All() {
		if isReserved(name) {
			return mqttwire.Errorf(mqttwire.ImplementationError, "CONNECT takes no property such as %.40q", name)
		}
	}
	open, err := openCommand(&request)
	if err != nil {
		return err
	}
	keepAlive := c.keepAlive(&request)
	c.out.expect(&request, open.Expiry, keepAlive)

	credentials := edge.Credentials{User: strings.Clone(request.User), Password: string(request.Password)}
	if credentials == (edge.Credentials{}) {
		credentials = c.env.Authorization
	}
	session, refusal := c.env.Logon(credentials, channel.Logon{
		Name: strings.Clone(request.ClientID), Protocol: Protocol, RunID: channel.NewRunID(),
		Window: min(int(request.ReceiveMaximum), joinedIDs),
	}, c.out)
	if refusal != nil {
		return refusal
	}
	c.socket.SetReadDeadline(time.Time{})
	c.session.Open(session, c.conn)
	if keepAlive > 0 {
		timeout := time.Duration(keepAlive) * time.Second * 3 / 2
		c.session.Watch(c.socket, edge.Heartbeat{Interval: timeout / 2, Timeout: timeout}, nil)
	}
	c.out.session, c.env = session, nil
	c.version, c.persistent = request.Version, open.Expiry != 0
	c.session.Do(open)
	return nil
}

// keepAlive returns the keep-alive that counts, in seconds. Only MQTT 5 can tell a client
// of a shorter one; any other would be dropped while it is well.
func (c *connection) keepAlive(request *mqttwire.Connect) uint16 {
	most := uint16(c.env.MaxMQTTKeepAlive / time.Second)
	if most != 0 && request.Version == mqttwire.V5 && (request.KeepAlive == 0 || request.KeepAlive > most) {
		return most
	}
	return request.KeepAlive
}

func openCommand(request *mqttwire.Connect) (channel.OpenTopicSession, error) {
	open := channel.OpenTopicSession{Clean: request.CleanStart, Expiry: expiryOf(request.SessionExpiry)}
	if request.Version != mqttwire.V5 && !request.CleanStart {
		open.Expiry = channel.Forever
	}
	will := request.Will
	if will == nil {
		return open, nil
	}
	if err := topic.CheckName(will.Topic); err != nil {
		return open, mqttwire.Errorf(mqttwire.BadTopic, "the will's %v", err)
	}
	if bad := checkResponseTopic(will); bad != nil {
		return open, bad
	}
	var m outgoing
	refusal := m.read(will)
	if refusal == nil && (m.seq != 0 || m.envelope.Delayed()) {
		refusal = fault.New(fault.BadRequest, "a will can have neither %s nor %s; it has a delay of its own", seqProperty, delayProperty)
	}
	if refusal == nil {
		refusal = m.envelope.Validate(will.Payload)
	}
	if refusal != nil {
		return open, refusal
	}
	open.Will = &channel.Will{Message: message.NewEntry(&m.envelope, will.Payload), Delay: time.Duration(request.WillDelay) * time.Second}
	return open, nil
}

func expiryOf(seconds uint32) time.Duration {
	if seconds == math.MaxUint32 {
		return channel.Forever
	}
	return time.Duration(seconds) * time.Second
}

// A greeting is a CONNACK that is being put together.
type greeting struct {
	mqttwire.Connack
	assignsName bool
	askedExpiry time.Duration
}

// expect readies the sink for the answers to a CONNECT.
func (s *sink) expect(request *mqttwire.Connect, expiry time.Duration, keepAlive uint16) {
	g := &greeting{assignsName: request.ClientID == "", askedExpiry: expiry}
	g.ReceiveMaximum, g.MaxPacketBytes, g.TopicAliasMaximum = receiveMaximum, maxPacketBytes, maxAliases
	if keepAlive != request.KeepAlive {
		g.KeepAlive = keepAlive
	}
	s.greeting = g
	s.aliases.most = min(request.TopicAliasMaximum, maxAliases)
}

func (s *sink) welcome(e channel.Welcome) {
	g := s.greeting
	if g.assignsName {
		g.AssignedClientID = e.Name
	}
	g.User = g.User.Append(lastSeqProperty, strconv.FormatUint(uint64(e.LastSeq), 10))
}

func (s *sink) opened(e channel.TopicSessionOpened) {
	g := s.greeting
	g.SessionPresent, g.NoRetain, g.NoShared = e.Resumed, !e.Stores, !e.Stores
	if e.Expiry != g.askedExpiry {
		g.SessionExpiry = new(uint32(min(e.Expiry/time.Second, math.MaxUint32)))
	}
	s.noRetain.Store(g.NoRetain)
	s.write(s.encoder.Connack(nil, g.Connack))
	s.greeting, s.connected = nil, true
	for _, joined := range e.Joined {
		s.join(joined)
	}
}
