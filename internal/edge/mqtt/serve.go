// Package mqtt is the server's edge for MQTT. It turns packets into the commands of a
// topic session, and events into packets. What it keeps itself ends with the connection:
// topic aliases, the keep-alive, and which packet each answer is for.
package mqtt

import (
	"errors"
	"os"
	"time"

	"github.com/callsign-mq/callsign/internal/base/fault"
	"github.com/callsign-mq/callsign/internal/base/limit"
	"github.com/callsign-mq/callsign/internal/core/channel"
	"github.com/callsign-mq/callsign/internal/edge"
	"github.com/callsign-mq/callsign/internal/transport/connloop"
	"github.com/callsign-mq/callsign/internal/transport/mqttwire"
	"github.com/callsign-mq/callsign/internal/transport/wsconn"
)

// Protocol is what this edge needs of its sessions.
var Protocol = channel.Protocol{Name: "mqtt", Envelopes: true}

const (
	// maxConnectBytes is all that a client that has not logged on can make us hold. It has
	// room for a will of the largest size.
	maxConnectBytes = 128 << 10
	// maxPacketBytes has room for a message of the largest size, with its envelope.
	maxPacketBytes = limit.MessageBytes + 256<<10
	// receiveMaximum is how many publishes an MQTT 5 client may have under way. It is
	// enforced only at QoS 2: some libraries ignore it, and a burst at QoS 1 can simply wait.
	receiveMaximum = 1 << 14
)

// A connection handles the packets of one client.
type connection struct {
	socket  *wsconn.Conn
	conn    *connloop.Conn
	out     *sink
	env     *edge.Env // nil once there is a session
	session edge.Session

	version    mqttwire.Version
	persistent bool // the CONNECT asked for a session that outlasts the connection
	aliases    inboundAliases
	batch      *batch // nil between reads
}

// NewHandler returns a handler that speaks MQTT on socket, which may be bare.
func NewHandler(socket *wsconn.Conn, env edge.Env) connloop.Handler {
	c := &connection{socket: socket, env: &env, out: newSink(socket)}
	socket.ReadPackets(c.split)
	return c
}

// Open implements connloop.Handler.
func (c *connection) Open(conn *connloop.Conn) {
	c.conn = conn
	c.socket.SetReadDeadline(time.Now().Add(c.env.LogonTimeout))
}

// split is the socket's wsconn.SplitFunc.
func (c *connection) split(unread []byte) (whole, next int, err error) {
	if !c.session.IsOpen() {
		return c.out.splitConnect(unread)
	}
	whole, next, bad := mqttwire.Split(unread, maxPacketBytes)
	return whole, next, orNil(bad)
}

// orNil keeps a nil pointer from becoming an error.
func orNil(bad *mqttwire.Error) error {
	if bad == nil {
		return nil
	}
	return bad
}

// Frame implements connloop.Handler. A frame is all the whole packets of one read. Those
// before a bad one take effect.
func (c *connection) Frame(f connloop.Frame) (err error) {
	c.batch = batches.Get().(*batch)
	for rest := f.Payload; len(rest) > 0 && err == nil; {
		var p mqttwire.Packet
		p, rest = mqttwire.Next(rest)
		err = c.handle(p)
	}
	c.submit()
	c.batch.release()
	c.batch = nil
	return err
}

// handle deals with one packet. An error ends the connection.
func (c *connection) handle(p mqttwire.Packet) error {
	if !c.session.IsOpen() {
		return c.connect(p)
	}
	switch p.Type() {
	case mqttwire.TypePublish:
		return c.publish(p)
	case mqttwire.TypePuback, mqttwire.TypePubrec, mqttwire.TypePubrel, mqttwire.TypePubcomp:
		return c.acknowledge(p)
	}
	c.submit()
	switch p.Type() {
	case mqttwire.TypeSubscribe:
		return c.subscribe(p)
	case mqttwire.TypeUnsubscribe:
		return c.unsubscribe(p)
	case mqttwire.TypePingreq:
		return c.ping(p)
	case mqttwire.TypeDisconnect:
		return c.disconnect(p)
	case 0:
		return mqttwire.Errorf(mqttwire.MalformedPacket, "a packet has the reserved type 0")
	}
	return mqttwire.Errorf(mqttwire.ProtocolError, "a client that is connected cannot send %v", p.Type())
}

// The Ops of a Sync, which say what its Result stands for.
const (
	pingOp    channel.Op = 1 // a PINGRESP
	refusalOp channel.Op = 2 // the answer to a publish that the channel never saw
)

// ping is answered through the channel, so PINGRESP says that all before it is on disk.
func (c *connection) ping(p mqttwire.Packet) error {
	if bad := p.Pingreq(); bad != nil {
		return bad
	}
	c.session.Do(channel.Sync{Op: pingOp})
	return nil
}

func (c *connection) disconnect(p mqttwire.Packet) error {
	d, bad := p.Disconnect(c.version)
	if bad != nil {
		return bad
	}
	closing := channel.CloseTopicSession{KeepWill: d.Reason != mqttwire.Success}
	if d.SessionExpiry != nil {
		if !c.persistent && *d.SessionExpiry != 0 {
			return mqttwire.Errorf(mqttwire.ProtocolError, "DISCONNECT cannot give an expiry to a session whose CONNECT had none")
		}
		closing.Expiry = new(expiryOf(*d.SessionExpiry))
	}
	c.session.Do(closing)
	if d.Reason.Failed() {
		return fault.New(fault.Closed, "the client disconnected with reason code %#02x, %.200q", uint8(d.Reason), d.Text)
	}
	return fault.New(fault.Closed, "the client disconnected")
}

// Drained implements connloop.Handler. Whatever arrived together shares one sync.
func (c *connection) Drained() {
	if c.session.IsOpen() {
		c.session.Commit()
	}
}

// Closed implements connloop.Handler.
func (c *connection) Closed(err error) {
	cause := edge.Cause(err)
	if bad, ok := errors.AsType[*mqttwire.Error](err); ok {
		cause = c.out.explain(bad)
	}
	c.socket.EndReading()
	if !c.session.IsOpen() {
		if errors.Is(err, os.ErrDeadlineExceeded) {
			cause = fault.New(fault.Timeout, "no CONNECT within %v", c.env.LogonTimeout)
		}
		c.env.LogRefusal(Protocol, cause)
		c.out.hangUp(cause)
		return
	}
	c.session.Commit()
	c.session.Close(cause)
	c.session.EndWatch()
}
