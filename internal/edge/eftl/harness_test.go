package eftl_test

import (
	"errors"
	"fmt"
	"os"
	"testing"
	"time"

	"github.com/tidwall/gjson"

	"github.com/callsign-mq/callsign/internal/testing/eftltest"
	"github.com/callsign-mq/callsign/server"
)

type (
	options = eftltest.Options
	call    = eftltest.Call
)

// A rig is a server of one test's own, with the test's helpers.
type rig struct {
	*testing.T
	server   *server.Server
	options  server.Options
	channel  string
	producer *client
	clients  []*eftltest.Client
}

// start runs the test in parallel, on the channel "channel".
func start(t *testing.T, config string) *rig {
	t.Parallel()
	r := &rig{T: t, options: server.Options{Config: config, Data: t.TempDir()}, channel: "channel"}
	r.serve()
	return r
}

func (r *rig) serve() {
	r.server, r.producer = server.StartTestWith(r.T, r.options), nil
	r.Cleanup(r.dropAll)
}

// dropAll spares a closing server the wait for answers to its goodbye.
func (r *rig) dropAll() {
	for _, c := range r.clients {
		c.Drop()
	}
}

// inEachDialect runs test once per SDK, or for those named.
func inEachDialect(t *testing.T, config string, test func(*rig, eftltest.Dialect), dialects ...eftltest.Dialect) {
	t.Parallel()
	if len(dialects) == 0 {
		dialects = eftltest.Dialects
	}
	for _, d := range dialects {
		t.Run(string(d), func(t *testing.T) { test(start(t, config), d) })
	}
}

// restart moves the server to another port, where Client.reconnect finds it.
func (r *rig) restart() {
	r.dropAll()
	r.must(r.server.Close())
	r.serve()
}

func (r *rig) url() string { return r.server.URL(r.channel) }

func (r *rig) must(err error) {
	r.Helper()
	if err != nil {
		r.Fatal(err)
	}
}

// wantCode checks the code of a refusal or a close frame.
func (r *rig) wantCode(err error, code int) {
	r.Helper()
	if eftltest.Code(err) != code {
		r.Fatalf("got %v, want code %d", err, code)
	}
}

func numbered(n int) string { return fmt.Sprintf(`{"n":%d}`, n) }

// publish stores numbered messages, from a client of its own.
func (r *rig) publish(numbers ...int) {
	r.Helper()
	for _, n := range numbers {
		r.publishText(numbered(n))
	}
}

func (r *rig) publishText(body string) {
	r.Helper()
	if r.producer == nil {
		r.producer = r.connect(options{})
	}
	r.must(r.producer.Publish(body))
}

// A client fails its test on any error.
type client struct {
	*eftltest.Client
	r *rig
}

func (r *rig) connect(o options) *client {
	r.Helper()
	c, err := eftltest.Connect(r.url(), o)
	r.must(err)
	r.clients = append(r.clients, c)
	return &client{c, r}
}

// subscriber connects as "desk" and makes one subscription.
func (r *rig) subscriber(d eftltest.Dialect, c call) (*client, *eftltest.Subscription) {
	r.Helper()
	desk := r.connect(options{Dialect: d, ClientID: "desk"})
	return desk, desk.subscribe(c)
}

func (c *client) subscribe(call call) *eftltest.Subscription {
	c.r.Helper()
	sub, err := c.Subscribe(call)
	c.r.must(err)
	return sub
}

func (c *client) reconnect() {
	c.r.Helper()
	c.URL = c.r.url()
	c.r.must(c.Reconnect())
}

func (c *client) sync() {
	c.r.Helper()
	c.r.must(c.Sync())
}

// expect checks that the program's next events are the numbered messages.
func (c *client) expect(numbers ...int) (events []eftltest.Event) {
	c.r.Helper()
	for _, n := range numbers {
		e, err := c.Next()
		if err != nil || gjson.GetBytes(e.Body, "n").Int() != int64(n) {
			c.r.Fatalf("got %.200s (%v), want message %d of %v", e.Body, err, n, numbers)
		}
		events = append(events, e)
	}
	return events
}

const marker = 999_999

// expectQuiet checks that the program gets nothing for a moment.
func (c *client) expectQuiet() {
	c.r.Helper()
	c.sync()
	if e, err := c.NextWithin(50 * time.Millisecond); !errors.Is(err, os.ErrDeadlineExceeded) {
		c.r.Fatalf("got %s (%v), want nothing", e.Text, err)
	}
}

// expectOnly also checks that nothing else waits: a fresh message comes next.
func (c *client) expectOnly(numbers ...int) []eftltest.Event {
	c.r.Helper()
	events := c.expect(numbers...)
	c.sync()
	c.r.publish(marker)
	c.r.must(c.Ack(c.expect(marker)[0]))
	return events
}

// closed returns the error with which the server ends the connection.
func (c *client) closed() error {
	for {
		if _, err := c.Socket.Receive(); err != nil {
			return err
		}
	}
}

// exchange sends raw frames and returns as many frames as are asked for.
func (r *rig) exchange(s *eftltest.Socket, answers int, texts ...string) (frames []eftltest.Frame) {
	r.Helper()
	r.must(s.Send(texts...))
	for range answers {
		f, err := s.Receive()
		r.must(err)
		frames = append(frames, f)
	}
	return frames
}

func (r *rig) dial(o options) *eftltest.Socket {
	r.Helper()
	s, err := eftltest.Dial(r.url(), o)
	r.must(err)
	r.Cleanup(func() { _ = s.Close() })
	return s
}
