package limit_test

import (
	"flag"
	"log/slog"
	"strconv"
	"testing"
	"time"

	"github.com/callsign-mq/callsign/internal/base/fault"
	"github.com/callsign-mq/callsign/internal/base/limit"
	"github.com/callsign-mq/callsign/internal/base/message"
	"github.com/callsign-mq/callsign/internal/core/channel"
)

var large = flag.Bool("large", false, "also reach the limit on durables, which takes some seconds and about a gibibyte")

// A core is a channel's rules with one client and no disk, which would only
// slow the way to limits this high.
type core struct {
	*channel.Channel
	t       *testing.T
	session *channel.Session
}

func newCore(t *testing.T) core {
	c := core{t: t, Channel: channel.New(channel.Env{Logger: slog.New(slog.DiscardHandler), Disconnected: func(channel.Disconnect) {}})}
	if err := c.Start(time.Now(), channel.DefaultSettings(channel.Persistent), 1); err != nil {
		t.Fatal(err)
	}
	c.session = c.Logon(channel.Logon{Name: "c", Protocol: channel.Protocol{Name: "native"}, RunID: channel.NewRunID()}, nil)
	return c
}

// do returns the first refusal, and how many messages are handed out.
func (c core) do(commands ...channel.Command) (delivered int, refusal error) {
	for _, cmd := range commands {
		for rest := c.Do(c.session, cmd); rest != nil; {
			rest = c.Do(c.session, rest())
		}
	}
	cut, err := c.EndBatch()
	if err != nil {
		c.t.Fatal(err)
	}
	for _, mail := range cut.Events {
		var err *fault.Error
		switch e := mail.Event.(type) {
		case channel.Subscribed:
			err = e.Err
		case channel.Result:
			err = e.Err
		case channel.Deliver:
			delivered += e.Positions.Len()
		}
		if refusal == nil && err != nil {
			refusal = err
		}
	}
	return delivered, refusal
}

func (c core) refusal(commands ...channel.Command) error {
	_, refusal := c.do(commands...)
	return refusal
}

func subscribe(sub int, durable string) channel.Subscribe {
	return channel.Subscribe{Sub: channel.SubID(sub), Call: channel.Call{Durable: durable, Matcher: `{"to":"` + durable + `"}`}, Window: 1}
}

// exhaust makes the most calls that are allowed, and one more.
func exhaust(t *testing.T, most int, call func(i int) error) {
	t.Helper()
	for i := range most {
		if err := call(i + 1); err != nil {
			t.Fatalf("call %d of %d: %v", i+1, most, err)
		}
	}
	mustNameLimit(t, "one more", call(most+1), most)
}

func TestSubscriptionsOfAConnection(t *testing.T) {
	c := newCore(t)
	exhaust(t, limit.Subscriptions, func(i int) error { return c.refusal(subscribe(i, strconv.Itoa(i))) })
	if err := c.refusal(channel.Leave{Sub: 1}, subscribe(0, "another")); err != nil {
		t.Errorf("after one has ended: %v", err)
	}
}

func TestDurablesOfAChannel(t *testing.T) {
	if !*large {
		t.Skip("needs -large")
	}
	c := newCore(t)
	create := func(i int) error {
		return c.refusal(channel.Subscribe{Sub: channel.SubID(i), Call: channel.Call{Durable: strconv.Itoa(i)}}, channel.Leave{Sub: channel.SubID(i)})
	}
	exhaust(t, limit.Durables, create)
	if err := create(1); err != nil {
		t.Errorf("a durable that exists: %v", err)
	}
	if err := c.refusal(channel.Unsubscribe{Durable: "1"}, subscribe(0, "another")); err != nil {
		t.Errorf("after one has been deleted: %v", err)
	}
}

func TestRequestsOfAConnection(t *testing.T) {
	c := newCore(t)
	if err := c.refusal(subscribe(1, "silent")); err != nil {
		t.Fatal(err)
	}
	exhaust(t, limit.Requests, func(i int) error {
		return c.refusal(channel.Request{Op: channel.Op(i), Body: []byte(`{"to":"silent"}`)})
	})
}

func TestTheServerNarrowsAWindowPastTheLimit(t *testing.T) {
	var messages message.Block
	for range limit.Window + 10 {
		messages = messages.Append([]byte(`{"to":"d"}`))
	}
	wide := subscribe(1, "d")
	wide.Window = 2 * limit.Window
	if delivered, _ := newCore(t).do(wide, channel.PublishSeq(1, messages)); delivered != limit.Window {
		t.Errorf("%d messages were handed out", delivered)
	}
}
