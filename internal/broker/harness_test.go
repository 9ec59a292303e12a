package broker_test

import (
	"fmt"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/tidwall/gjson"

	"github.com/callsign-mq/callsign/internal/base/api"
	"github.com/callsign-mq/callsign/internal/base/fault"
	"github.com/callsign-mq/callsign/internal/base/message"
	"github.com/callsign-mq/callsign/internal/broker"
	"github.com/callsign-mq/callsign/internal/core/channel"
	"github.com/callsign-mq/callsign/internal/testing/sim"
)

const (
	kiB = 1 << 10
	miB = 1 << 20
)

// A machine runs a broker on a simulated disk and clock.
type machine struct {
	*sim.Server
	t        *testing.T
	disk     *sim.Disk
	channels map[string]broker.ChannelConfig
}

func persistent(retainBytes, maxBytes int64) broker.ChannelConfig {
	return broker.ChannelConfig{Rules: channel.DefaultSettings(channel.Persistent), RetainAge: time.Hour, RetainBytes: retainBytes, MaxBytes: maxBytes}
}

// simulate runs a test on a 16 MiB disk, with the channel "orders".
func simulate(t *testing.T, orders broker.ChannelConfig, test func(*testing.T, *machine)) {
	synctest.Test(t, func(t *testing.T) {
		m := &machine{t: t, disk: sim.NewDisk(1, 16*miB), channels: map[string]broker.ChannelConfig{"orders": orders}}
		m.start()
		defer func() { _ = m.Close() }()
		test(t, m)
	})
}

func (m *machine) start() {
	m.t.Helper()
	s, err := m.disk.Mount().Start(broker.Config{Channels: m.channels})
	if err != nil {
		m.t.Fatal(err)
	}
	m.Server = s
}

func (m *machine) crash(how sim.Fault) {
	m.t.Helper()
	m.Crash(how)
	_ = m.Close() // it can no longer write
	m.start()
}

func (m *machine) reconfigure(name string, config broker.ChannelConfig) {
	m.t.Helper()
	m.channels[name] = config
	if err := m.Reconfigure(m.channels); err != nil {
		m.t.Fatal(err)
	}
}

// A client waits for the answer to each call. Its messages carry their numbers.
type client struct {
	*sim.Conn
	t    *testing.T
	last channel.Seq
}

func (m *machine) logon(channelName, name string) *client {
	m.t.Helper()
	c := &client{t: m.t, Conn: m.Dial(channelName, channel.Logon{Name: name, Protocol: channel.Protocol{Name: "native"}, RunID: channel.NewRunID()})}
	c.last = expect[channel.Welcome](c).LastSeq
	return c
}

// expect lets the broker finish its work, after which E must be the first event.
func expect[E channel.Event](c *client) E {
	c.t.Helper()
	synctest.Wait()
	arrived := c.Receive()
	if len(arrived) > 0 {
		if e, ok := arrived[0].Event.(E); ok {
			return e
		}
	}
	c.t.Fatalf("got %+v, want %T", arrived, *new(E))
	return *new(E)
}

// send sends the next message, of about the given size.
func (c *client) send(size int) {
	c.last++
	body := fmt.Appendf(nil, `{"n":%d,"rare":%t,"pad":"%s"}`, c.last, c.last%50 == 0, strings.Repeat("x", size))
	c.Send(channel.PublishSeq(c.last, message.Block(nil).Append(body)))
}

// publish stores up to n messages, and returns the refusal that stops it.
func (c *client) publish(n, size int) *fault.Error {
	c.t.Helper()
	for range n {
		c.send(size)
		if err := expect[channel.Published](c).Err; err != nil {
			c.last--
			c.Send(channel.AckRefusal{})
			return err
		}
	}
	return nil
}

func (c *client) mustPublish(n, size int) {
	c.t.Helper()
	if err := c.publish(n, size); err != nil {
		c.t.Fatalf("message %d was refused: %v", c.last+1, err)
	}
}

// drain subscribes, acknowledges all that there is and leaves. It returns the
// messages' numbers.
func (m *machine) drain(channelName string, call channel.Call) (numbers []channel.Seq) {
	m.t.Helper()
	c := m.logon(channelName, "reader")
	c.Send(channel.Subscribe{Sub: 1, Call: call, Window: 100_000})
	synctest.Wait()
	var positions message.Ranges
	for _, r := range c.Receive() {
		if e, ok := r.Event.(channel.Subscribed); r.Event != nil && (!ok || e.Err != nil) {
			m.t.Fatalf("the subscriber got %+v", r.Event)
		} else if !ok {
			numbers, positions = append(numbers, channel.Seq(gjson.GetBytes(r.Body, "n").Uint())), positions.AddOne(r.Position)
		}
	}
	c.Send(channel.Ack{Sub: 1, Positions: positions}, channel.Leave{Sub: 1})
	expect[channel.Left](c)
	return numbers
}

var (
	everything = channel.Call{Durable: "everything"}
	rare       = channel.Call{Durable: "rare", Matcher: `{"rare":true}`}
	replay     = channel.Call{From: channel.From{Kind: api.FromStart}}
)

// every returns the multiples of step from one number up to another.
func every(step, from, to channel.Seq) (numbers []channel.Seq) {
	for n := from; n <= to; n++ {
		if n%step == 0 {
			numbers = append(numbers, n)
		}
	}
	return numbers
}

func (m *machine) mustDrain(call channel.Call, want []channel.Seq) {
	m.t.Helper()
	if got := m.drain("orders", call); fmt.Sprint(got) != fmt.Sprint(want) {
		m.t.Fatalf("got messages %v, want %v", got, want)
	}
}
