package eftltest

import (
	"slices"
	"time"
)

// A Call is what a program passes to subscribe.
type Call struct {
	Durable string
	Type    string // "", "shared" or "last-value"
	Key     string
	Matcher string
	Ack     string // "", "auto", "client" or "none"
}

type state int

const (
	started state = iota
	stopped
	starting
)

// A Subscription lasts across reconnects.
type Subscription struct {
	Call
	ID string
	// Err is why the server refused or ended it.
	Err error

	client   *Client
	answered bool
	state    state
	highest  int64 // events up to this number are dropped
}

// An Event is a message that has reached the program.
type Event struct {
	Frame
	Sub *Subscription
}

// Subscribe waits for the server's answer. A refusal is an *Error. After a broken
// connection the subscription is returned too, and Reconnect repeats it.
func (c *Client) Subscribe(call Call) (*Subscription, error) {
	c.lastSub++
	s := &Subscription{Call: call, ID: c.options.Dialect.subscriptionID(c.options.ClientID, c.lastSub), client: c}
	c.subs = append(c.subs, s)
	err := c.Socket.Send(c.options.Dialect.subscribe(s))
	if err == nil {
		err = c.await(c.options.Timeout, func() bool { return s.answered })
	}
	if err == nil && s.Err != nil {
		s.forget()
		return nil, s.Err
	}
	return s, err
}

func (c *Client) subscription(id string) *Subscription {
	if i := slices.IndexFunc(c.subs, func(s *Subscription) bool { return s.ID == id }); i >= 0 {
		return c.subs[i]
	}
	return nil
}

func (s *Subscription) forget() {
	s.client.subs = slices.DeleteFunc(s.client.subs, func(other *Subscription) bool { return other == s })
}

// Close ends the subscription and keeps its durable. There is no answer; see Sync.
func (s *Subscription) Close() error {
	s.forget()
	return s.client.send(5, text("id", s.ID), s.client.options.Dialect.keepDurable())
}

// Unsubscribe ends the subscription and deletes its durable. There is no answer; see Sync.
func (s *Subscription) Unsubscribe() error {
	s.forget()
	return s.client.send(5, text("id", s.ID))
}

// Stop asks for no more events.
func (s *Subscription) Stop() error {
	s.state = stopped
	d, last := s.client.options.Dialect, s.highest
	if last == 0 && d == Python {
		last = -1
	}
	return s.client.send(28, text("id", s.ID), d.number("seq", last))
}

// Start undoes Stop. Events are discarded until the server confirms it.
func (s *Subscription) Start() error {
	s.state = starting
	return s.client.send(30, text("id", s.ID))
}

// Next returns the next event, of any subscription, that the SDK would hand to the
// program. In auto mode it has been acknowledged. The end of a subscription is an
// *Error, with that subscription in the Event.
func (c *Client) Next() (Event, error) { return c.NextWithin(c.options.Timeout) }

// NextWithin is Next with its own wait, after which the error is
// os.ErrDeadlineExceeded and the connection is still good.
func (c *Client) NextWithin(wait time.Duration) (Event, error) {
	for deadline := time.Now().Add(wait); ; {
		if err := c.await(time.Until(deadline), func() bool { return len(c.inbox) > 0 }); err != nil {
			return Event{}, err
		}
		f := c.inbox[0]
		c.inbox = c.inbox[1:]
		switch f.Op {
		case 0:
			_ = c.Socket.Send(f.Text) // the next read reports a broken socket
		case 4:
			// Go and Java heed only a subscription's first confirmation.
			if d := c.options.Dialect; d != Go && d != Java {
				c.subscription(f.ID).confirmStart()
			}
		case 31:
			c.subscription(f.To).confirmStart()
		case 6:
			if s := c.subscription(f.ID); s != nil {
				s.Err = f.failure()
				if *f.Err == 22 {
					s.forget()
				}
				return Event{f, s}, s.Err
			}
		case 7:
			if e := (Event{f, c.subscription(f.To)}); c.accept(e) {
				return e, nil
			}
		}
	}
}

func (s *Subscription) confirmStart() {
	if s != nil && s.state == starting {
		s.state = started
	}
}

// accept reports whether the program gets e, and acknowledges it as the SDK would.
func (c *Client) accept(e Event) bool {
	s, isC := e.Sub, c.options.Dialect == C
	if !isC && (s == nil || s.state != started) {
		return false
	}
	fresh := s != nil && e.Seq > s.highest
	if fresh {
		s.highest = e.Seq
	}
	// An acknowledgement that fails is lost with its connection, as the next read reports.
	switch auto := s != nil && (s.Ack == "" || s.Ack == "auto"); {
	case isC && (auto || !fresh):
		_ = c.Ack(e)
	case auto:
		_ = c.AckAll(e)
	}
	return fresh
}

// Ack acknowledges one event.
func (c *Client) Ack(e Event) error { return c.ack(e.Seq, "") }

// AckAll acknowledges a subscription's events up to and including e.
func (c *Client) AckAll(e Event) error { return c.ack(e.Seq, e.To) }

func (c *Client) ack(seq int64, id string) error {
	if c.LoseAcks {
		return nil
	}
	return c.send(9, c.options.Dialect.number("seq", seq), text("id", id))
}
