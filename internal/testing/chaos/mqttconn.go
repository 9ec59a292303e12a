package chaos

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"net/url"
	"time"

	"github.com/eclipse/paho.golang/packets"
)

// mqttTimeout is how long an MQTT client waits before it tries another connection.
const mqttTimeout = 2 * time.Second

// errBreach marks an answer that a new connection cannot excuse.
var errBreach = errors.New("the server broke the rules of MQTT")

// An mqttConn is one MQTT 5 connection, on Paho's codec. Its programs keep the client's side
// of a session themselves, so that no library's own repeats or losses blur the verdict.
type mqttConn struct {
	conn    net.Conn
	in      *bufio.Reader
	timeout time.Duration
	resumed bool
}

func connectPacket(name string, expirySeconds uint32) *packets.Connect {
	return &packets.Connect{
		ProtocolName: "MQTT", ProtocolVersion: 5, ClientID: name, KeepAlive: 30,
		Properties: &packets.Properties{SessionExpiryInterval: &expirySeconds},
	}
}

func withWill(p *packets.Connect, body []byte, topic string, delaySeconds uint32) *packets.Connect {
	p.WillFlag, p.WillQOS, p.WillTopic, p.WillMessage = true, 2, topic, body
	p.WillProperties = &packets.Properties{WillDelayInterval: &delaySeconds}
	return p
}

// keepConnecting runs a program on one connection after another, until the workload ends.
func (w *Workload) keepConnecting(connect func() *packets.Connect, program func(*mqttConn) error) {
	w.clients.Go(func() {
		for ; w.ctx.Err() == nil; time.Sleep(around(30 * time.Millisecond)) {
			p := connect()
			if p == nil {
				return
			}
			if err := withMQTT(w.ctx, w.URLs, mqttTimeout, p, program); errors.Is(err, errBreach) {
				w.stop(fmt.Errorf("%s: %w", p.ClientID, err))
			}
		}
	})
}

// withMQTT runs a program on a connection to one of the URLs, and then drops it.
func withMQTT(ctx context.Context, urls []string, timeout time.Duration, connect *packets.Connect, program func(*mqttConn) error) error {
	address, err := url.Parse(urls[rand.IntN(len(urls))])
	if err != nil {
		return err
	}
	conn, err := (&net.Dialer{Timeout: timeout}).DialContext(ctx, "tcp", address.Host)
	if err != nil {
		return err
	}
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
	c := &mqttConn{conn: conn, in: bufio.NewReader(conn), timeout: timeout}
	if err := c.send(connect); err != nil {
		return err
	}
	answer, err := expect[*packets.Connack](c)
	if err != nil {
		return err
	}
	if answer.ReasonCode != 0 {
		return excusable(answer.ReasonCode)
	}
	c.resumed = answer.SessionPresent
	return program(c)
}

// excusable returns the error for a reason with which the server has ended a connection.
func excusable(reason byte) error {
	const unavailable, busy, shuttingDown, takenOver = 0x88, 0x89, 0x8B, 0x8E // an earlier CONNECT may come late
	if reason == unavailable || reason == busy || reason == shuttingDown || reason == takenOver {
		return fmt.Errorf("disconnected with reason %#x", reason)
	}
	return fmt.Errorf("%w: reason %#x", errBreach, reason)
}

func (c *mqttConn) send(all ...io.WriterTo) error {
	var out bytes.Buffer
	for _, p := range all {
		if _, err := p.WriteTo(&out); err != nil {
			return err
		}
	}
	_ = c.conn.SetWriteDeadline(time.Now().Add(c.timeout)) // the write fails too
	_, err := c.conn.Write(out.Bytes())
	return err
}

func (c *mqttConn) receive() (packets.Packet, error) {
	_ = c.conn.SetReadDeadline(time.Now().Add(c.timeout)) // the read fails too
	p, err := packets.ReadPacket(c.in)
	if err != nil {
		return nil, err
	}
	if goodbye, ok := p.Content.(*packets.Disconnect); ok {
		return nil, excusable(goodbye.ReasonCode)
	}
	return p.Content, nil
}

func expect[T packets.Packet](c *mqttConn) (wanted T, err error) {
	p, err := c.receive()
	wanted, ok := p.(T)
	if err == nil && !ok {
		err = unexpected(p)
	}
	return wanted, err
}

func unexpected(p packets.Packet) error { return fmt.Errorf("%w: got %.300v", errBreach, p) }

func subscribePacket(qos byte, filters ...string) *packets.Subscribe {
	p := &packets.Subscribe{PacketID: 1<<16 - 1, Properties: new(packets.Properties)}
	for _, filter := range filters {
		p.Subscriptions = append(p.Subscriptions, packets.SubOptions{Topic: filter, QoS: qos})
	}
	return p
}

func publishPacket(topic string, body []byte, qos byte, id uint16) *packets.Publish {
	return &packets.Publish{Topic: topic, Payload: body, QoS: qos, PacketID: id, Properties: new(packets.Properties)}
}
