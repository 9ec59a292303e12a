//go:build linux

package main

import (
	"bufio"
	"context"
	"encoding/binary"
	"net"

	"github.com/callsign-mq/callsign/internal/ops/load"
)

// The load speaks MQTT 3.1.1 at QoS 1 by itself, so that the broker is measured and not a library.

// The first bytes of packets.
const (
	mqttConnect    = 0x10
	mqttConnack    = 0x20
	mqttPublish    = 0x32
	mqttPuback     = 0x40
	mqttSubscribe  = 0x82
	mqttSuback     = 0x90
	mqttPingreq    = 0xc0
	mqttPingresp   = 0xd0
	mqttDisconnect = 0xe0
)

const mqttTopic = "plant/line/7"

type mqttConn struct {
	net.Conn
	in      *bufio.Reader
	last    int    // bytes of the last packet, which are still in the reader
	answers []byte // written before the next read of the socket
}

func mqttString(b []byte, s string) []byte {
	return append(binary.BigEndian.AppendUint16(b, uint16(len(s))), s...)
}

func mqttPacket(kind byte, body []byte) []byte {
	return append(binary.AppendUvarint([]byte{kind}, uint64(len(body))), body...)
}

// dialMQTT connects, and reports whether the broker had a session for the client.
func dialMQTT(address, client string, clean bool, bufferBytes int) (c *mqttConn, resumed bool) {
	const level, cleanSession, keepAliveSeconds = 4, 2, 250
	c = &mqttConn{Conn: dialLean(address)}
	c.in = bufio.NewReaderSize(c, bufferBytes)
	var flags byte
	if clean {
		flags = cleanSession
	}
	must(c.Write(mqttPacket(mqttConnect, mqttString(append(mqttString(nil, "MQTT"), level, flags, 0, keepAliveSeconds), client))))
	answer := c.expect(mqttConnack)
	checkCount("CONNACK's return code", int(answer[1]), 0)
	return c, answer[0] == 1
}

func (c *mqttConn) Read(p []byte) (int, error) {
	c.sendAnswers()
	return c.Conn.Read(p)
}

func (c *mqttConn) sendAnswers() {
	if len(c.answers) > 0 {
		must(c.Write(c.answers))
		c.answers = c.answers[:0]
	}
}

// next returns a packet, whose body is valid until the next call.
func (c *mqttConn) next() (kind byte, body []byte) {
	must(c.in.Discard(c.last))
	kind = must(c.in.ReadByte())
	c.last = int(must(binary.ReadUvarint(c.in)))
	return kind, must(c.in.Peek(c.last))
}

func (c *mqttConn) expect(kind byte) []byte {
	got, body := c.next()
	if got != kind {
		fail("MQTT packet %#x (%.40x) came in place of %#x", got, body, kind)
	}
	return body
}

func (c *mqttConn) drained() bool { return c.in.Buffered() == c.last }

type mqttPublisher struct {
	*mqttConn
	batch int
	sent  int
	out   []byte
}

func packetID(index int) uint16 { return uint16(index%65535 + 1) }

func (p *mqttPublisher) add(body []byte) {
	p.out = binary.AppendUvarint(append(p.out, mqttPublish), uint64(2+len(mqttTopic)+2+len(body)))
	p.out = append(binary.BigEndian.AppendUint16(mqttString(p.out, mqttTopic), packetID(p.sent)), body...)
	p.sent++
}

func (p *mqttPublisher) flush() {
	must(p.Write(p.out))
	p.out = p.out[:0]
}

func (p *mqttPublisher) One(_ context.Context, body []byte) error {
	p.add(body)
	p.flush()
	checkCount("PUBACK's identifier", int(binary.BigEndian.Uint16(p.expect(mqttPuback))), int(packetID(p.sent-1)))
	return nil
}

func (p *mqttPublisher) Pipeline(_ context.Context, src *load.Source) error {
	acked := newConfirms()
	go p.countAcks(acked)
	const perWrite = 1000
	for n := src.Take(perWrite); n > 0; n = src.Take(perWrite) {
		for range n {
			p.add(src.Next())
		}
		p.flush()
		acked.wait(p.sent - 2*p.batch)
	}
	acked.wait(p.sent)
	return nil
}

// countAcks counts the publishes up to the first that has no PUBACK.
func (p *mqttPublisher) countAcks(acked *confirms) {
	var early [1 << 16]bool
	for count := 0; ; {
		id := binary.BigEndian.Uint16(p.expect(mqttPuback))
		if early[id] {
			fail("a second PUBACK came for %d", id)
		}
		for early[id] = true; early[packetID(count)]; count++ {
			early[packetID(count)] = false
		}
		if p.drained() || count-acked.count() >= 1000 {
			acked.add(count - acked.count())
		}
	}
}

// An mqttSession is a persistent session with one subscription.
type mqttSession struct {
	address, client string
	conn            *mqttConn
	pinged          chan struct{}
}

func newMQTTSession(address, client, filter string) *mqttSession {
	c, _ := dialMQTT(address, client, false, 64)
	must(c.Write(mqttPacket(mqttSubscribe, append(mqttString([]byte{0, 1}, filter), 1))))
	checkCount("the QoS granted", int(c.expect(mqttSuback)[2]), 1)
	must(c.Write(mqttPacket(mqttDisconnect, nil)))
	check(c.Close())
	return &mqttSession{address: address, client: client, pinged: make(chan struct{})}
}

// Start connects again, and acknowledges each message.
func (s *mqttSession) Start(_ context.Context, tallies []*load.Tally) error {
	c, resumed := dialMQTT(s.address, s.client, false, 1<<20)
	if !resumed {
		fail("the session of %q is gone", s.client)
	}
	s.conn = c
	go func() {
		for {
			kind, body := c.next()
			if kind == mqttPingresp {
				close(s.pinged)
				return
			}
			const duplicate = 8
			checkCount("the kind of packet", int(kind&^duplicate), mqttPublish)
			body = body[2+binary.BigEndian.Uint16(body):]
			c.answers = append(c.answers, mqttPuback, 2, body[0], body[1])
			if c.drained() { // before it is counted, so that Settle's ping follows the last one
				c.sendAnswers()
			}
			load.Record(tallies[0], body[2:])
		}
	}()
	return nil
}

// Settle waits for the answer to a ping, which shows that the broker has read each PUBACK.
func (s *mqttSession) Settle(context.Context, int) error {
	must(s.conn.Write(mqttPacket(mqttPingreq, nil)))
	<-s.pinged
	return nil
}
