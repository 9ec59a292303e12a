//go:build linux

package main

import (
	"bytes"
	"context"
	"fmt"
	"strconv"

	"github.com/tidwall/gjson"

	"github.com/callsign-mq/callsign/internal/base/limit"
	"github.com/callsign-mq/callsign/internal/ops/load"
	"github.com/callsign-mq/callsign/internal/transport/wsconn"
)

// eftlSystem reaches Callsign over the eFTL protocol. Like the NATS publisher, it
// writes the protocol itself, so that the server is measured and not an SDK.
type eftlSystem struct{ *callsignSystem }

// How the server's frames begin.
const (
	opHeartbeat  = `{"op":0`
	opWelcome    = `{"op":2,`
	opSubscribed = `{"op":4,`
	opEvent      = `{"op":7,`
	opAck        = `{"op":9,`
)

type eftlConn struct {
	*wsconn.Conn
	out   *wsconn.Writer
	batch int
	seq   int
}

func (s eftlSystem) logOn(name string) *eftlConn {
	conn := must(wsconn.Dial(ctx, s.URL, wsconn.DialOptions{Protocol: "v1.eftl.tibco.com"}))
	conn.SetReadLimit(2 * limit.MessageBytes)
	c := &eftlConn{Conn: conn, out: conn.NewWriter(), batch: s.t.batch}
	c.call(opWelcome, `{"op":1,"protocol":1,"client_id":%q,"max_pending_acks":%d,"login_options":{"_qos":"true"}}`, name, s.t.fetch)
	return c
}

func (c *eftlConn) call(answer, format string, args ...any) {
	check(c.Send(wsconn.Text, fmt.Appendf(nil, format, args...)))
	c.read(answer)
}

// read returns the next frame, which must be a success of the given operation.
func (c *eftlConn) read(op string) []byte {
	for {
		_, frame, err := c.Read()
		check(err)
		switch {
		case bytes.HasPrefix(frame, []byte(opHeartbeat)):
			check(c.Send(wsconn.Text, frame))
		case !bytes.HasPrefix(frame, []byte(op)) || op == opAck && bytes.Contains(frame, []byte(`"err"`)):
			fail("unexpected eFTL frame %.200s", frame)
		default:
			return frame
		}
	}
}

func (s eftlSystem) Publisher(_ context.Context, name string) (load.Publisher, error) {
	return s.logOn(name), nil
}

func (c *eftlConn) add(body []byte) {
	c.seq++
	b := append(c.out.Begin(wsconn.Text, len(body)+40), `{"op":8,"seq":`...)
	b = append(strconv.AppendInt(b, int64(c.seq), 10), `,"body":`...)
	c.out.End(append(append(b, body...), '}'))
}

func (c *eftlConn) One(_ context.Context, body []byte) error {
	c.add(body)
	check(c.out.Flush())
	c.read(opAck)
	return nil
}

func (c *eftlConn) Pipeline(_ context.Context, src *load.Source) error {
	acked := newConfirms()
	go func() {
		for {
			c.read(opAck)
			acked.add(1)
		}
	}()
	const perWrite = 1000
	for n := src.Take(perWrite); n > 0; n = src.Take(perWrite) {
		for range n {
			c.add(src.Next())
		}
		check(c.out.Flush())
		acked.wait(src.Sent() - 2*c.batch)
	}
	acked.wait(src.Sent())
	return nil
}

// eftlSubscriber publishes with the Go client and subscribes over eFTL.
type eftlSubscriber struct{ *callsignSystem }

type eftlDurable struct {
	*eftlConn
	system *callsignSystem
	name   string
}

func (s eftlSubscriber) Durable(_ context.Context, name string, _ int) (load.Durable, error) {
	d := &eftlDurable{eftlSystem(s).logOn(name), s.callsignSystem, name}
	d.subscribe()
	return d, d.Send(wsconn.Text, []byte(`{"op":5,"id":"1","del":false}`))
}

func (d *eftlDurable) subscribe() { d.call(opSubscribed, `{"op":3,"id":"1","durable":%q}`, d.name) }

// Start acknowledges each event by itself, as the SDKs do by default.
func (d *eftlDurable) Start(_ context.Context, tallies []*load.Tally) error {
	d.subscribe()
	go func() {
		for {
			head, body, _ := bytes.Cut(d.read(opEvent), []byte(`"body":`))
			load.Record(tallies[0], body[:bytes.IndexByte(body, '}')+1])
			d.out.Append(wsconn.Text, []byte(`{"op":9,"id":"1","seq":`+gjson.GetBytes(head, "seq").Raw+`}`))
			if !d.Buffered() {
				check(d.out.Flush())
			}
		}
	}()
	return nil
}

func (d *eftlDurable) Settle(ctx context.Context, _ int) error {
	return load.Await(ctx, func() (bool, error) {
		summary, err := d.system.admin().Summary(ctx)
		return summary.Backlog == 0, err
	})
}
