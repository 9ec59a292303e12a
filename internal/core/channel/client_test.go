package channel

import (
	"fmt"
	"slices"
	"strings"

	"github.com/callsign-mq/callsign/internal/base/api"
	"github.com/callsign-mq/callsign/internal/base/fault"
	"github.com/callsign-mq/callsign/internal/base/message"
	"github.com/callsign-mq/callsign/internal/core/match"
)

// A client is one connection to a rig. Its methods commit after each command.
type client struct {
	rig     *rig
	session *Session
	logon   Logon
	welcome Welcome
	events  []Event // not looked at yet
	lastSub SubID
}

func (c *client) Post(e Event) {
	if welcome, ok := e.(Welcome); ok {
		c.welcome, c.logon.Name = welcome, welcome.Name
	}
	c.events = append(c.events, e)
}

// dial tries a logon, by default as a new native process.
func (r *rig) dial(l Logon) *client {
	r.runIDs++
	if l.RunID == 0 {
		l.RunID = r.runIDs
	}
	if l.Protocol.Name == "" {
		l.Protocol = native
	}
	l.Address = fmt.Sprintf("host%d", r.runIDs)
	c := &client{rig: r, logon: l}
	c.session = r.Logon(r.ReadAhead(l), c)
	r.commit()
	return c
}

func (r *rig) connect(l Logon) *client {
	r.t.Helper()
	return r.dial(l).expect("welcome")
}

func (r *rig) named(name string) *client {
	r.t.Helper()
	return r.connect(Logon{Name: name})
}

// redial tries to connect the same process again.
func (c *client) redial() *client {
	l := c.logon
	l.Resume = true
	return c.rig.dial(l)
}

func (c *client) drop() {
	c.rig.Logoff(c.session, fault.New(fault.Disconnected, "the test dropped it"))
	c.rig.commit()
}

func (c *client) do(commands ...Command) *client {
	for _, cmd := range commands {
		c.rig.doAll(c.session, cmd)
	}
	c.rig.commit()
	return c
}

// try makes a subscribe call. Subscriptions are numbered from 1.
func (c *client) try(call Call, window int) *client {
	c.lastSub++
	return c.do(Subscribe{Sub: c.lastSub, Call: call, Window: window})
}

// subscribe is try for a call that must succeed.
func (c *client) subscribe(call Call, window int) *client {
	c.rig.t.Helper()
	if answer := c.try(call, window).events[0].(Subscribed); answer.Err != nil {
		c.rig.t.Fatalf("subscribe %+v: %v", call, answer.Err)
	}
	c.events = c.events[1:]
	return c
}

// ack acknowledges on the last subscription.
func (c *client) ack(positions ...message.Position) *client {
	return c.do(Ack{c.lastSub, at(positions...)})
}

// publish stores messages through a connection of its own.
func (r *rig) publish(bodies ...string) {
	r.t.Helper()
	c := r.connect(Logon{Protocol: http}).do(PublishOp(0, block(bodies...)))
	c.expect(fmt.Sprintf("stored 0+%d", len(bodies)))
	r.Logoff(c.session, fault.New(fault.Closed, "done"))
	r.commit()
}

// expect checks all events since the last look, as describeEvent words them.
func (c *client) expect(want ...string) *client {
	c.rig.t.Helper()
	var got []string
	for _, e := range c.events {
		got = append(got, describeEvent(e))
	}
	if !slices.Equal(got, want) {
		c.rig.t.Fatalf("%q got  %q\nwant %q\nin full: %+v", c.logon.Name, got, want, c.events)
	}
	c.events = nil
	return c
}

// skip forgets the events so far.
func (c *client) skip() *client {
	c.events = nil
	return c
}

func describeEvent(event Event) string {
	or := func(success, failure string, err *fault.Error) string {
		if err != nil {
			return failure + ": " + err.Code.Error()
		}
		return strings.TrimSpace(success)
	}
	switch e := event.(type) {
	case Welcome:
		return "welcome"
	case Closed:
		return or("", "closed", e.Err)
	case Published:
		verb := map[bool]string{false: "stored", true: "duplicate"}[e.Duplicate]
		return or(fmt.Sprintf("%s %d+%d", verb, e.First, e.Count), fmt.Sprintf("refused %d", e.First), e.Err)
	case Result:
		return or(fmt.Sprintf("done %d %s", e.Op, e.Body), fmt.Sprintf("failed %d", e.Op), e.Err)
	case Committed:
		return or(fmt.Sprint(map[bool]string{false: "committed ", true: "repeated "}[e.Duplicate], e.Op), fmt.Sprintf("refused %d", e.Op), e.Err)
	case Blocked:
		return fmt.Sprint("blocked ", slices.Collect(e.Positions.All()))
	case Subscribed:
		return or("subscribed "+e.Durable, "refused", e.Err)
	case Left:
		return or("left", "left", e.Err)
	case Ended:
		return or("", "ended", e.Err)
	case Deliver:
		text := fmt.Sprint(slices.Collect(e.Positions.All()))
		if e.Deliveries > 1 {
			text += fmt.Sprintf(" try %d", e.Deliveries)
		}
		if e.Filter != nil {
			text += " if " + e.Filter.String()
		}
		return text
	case Gap:
		if e.Deleted != "" {
			return fmt.Sprintf("gap %d after a deletion", e.Dropped)
		}
		return fmt.Sprintf("gap %d", e.Dropped)
	case Progress:
		return fmt.Sprintf("progress %d", e.Position)
	}
	return strings.ToLower(strings.TrimPrefix(fmt.Sprintf("%T", event), "channel."))
}

func block(bodies ...string) (b message.Block) {
	for _, body := range bodies {
		b = b.Append([]byte(body))
	}
	return b
}

func blanks(n int) []string { return slices.Repeat([]string{"{}"}, n) }

func at(positions ...message.Position) (rs message.Ranges) {
	for _, p := range positions {
		rs = rs.AddOne(p)
	}
	return rs
}

func matcher(text string) *match.Matcher {
	m, err := match.Parse(text)
	if err != nil {
		panic(err)
	}
	return m
}

func defaults() Settings { return DefaultSettings(Persistent) }

// withPolicy returns the default settings with a policy in every template.
func withPolicy(p Policy) Settings {
	s := defaults()
	for name, t := range s.Templates {
		s.Templates[name] = Template{t.Type, p}
	}
	return s
}

// withStatic returns the default settings with the static durable "audit", to
// which the name "auditor" leads.
func withStatic(static Static) Settings {
	s := defaults()
	s.Durables, s.StaticNames = map[string]Static{"audit": static}, map[string]string{"auditor": "audit"}
	return s
}

func equal[T comparable](t tester, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Fatalf("%s: got %v, want %v", what, got, want)
	}
}

func contains(t tester, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Fatalf("%q lacks %q", text, part)
		}
	}
}

var (
	mine   = Call{Durable: "d"}
	work   = Call{Durable: "work", Type: api.Shared}
	prices = Call{Durable: "prices", Type: api.LastValue, Key: "k"}

	alice = Identity{User: "alice", Groups: []string{"desk"}}
	bob   = Identity{User: "bob"}
	root  = Identity{User: "root", Groups: Administrators}
)

func (call Call) matching(text string) Call {
	call.Matcher = text
	return call
}

func asError(err *fault.Error) error {
	if err == nil {
		return nil
	}
	return err
}

var (
	native = Protocol{Name: "native", SharesNames: true}
	eftl   = Protocol{Name: "eftl", NumbersDeliveries: true}
	http   = Protocol{Name: "http", PerRequest: true}
)

func wholeCheckpoint(c *Channel) *Checkpoint {
	cp := c.Checkpoint()
	c.Complete(NeverYield)
	return cp
}
