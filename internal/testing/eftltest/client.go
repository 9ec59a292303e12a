// Package eftltest is a small eFTL client for tests. It speaks the dialects of the
// stock SDKs, and copies the habits by which they lose, repeat or hide messages
// when a server is careless.
//
// A Client has no goroutine: it reads only while a call waits, and reconnects only
// when told to. Use it from one goroutine at a time.
//
//	c, err := eftltest.Connect(url, eftltest.Options{Dialect: eftltest.Java, ClientID: "desk"})
//	sub, err := c.Subscribe(eftltest.Call{Durable: "fills"})
//	err = c.Publish(`{"n":1}`)
//	event, err := c.Next()
package eftltest

import (
	"fmt"
	"maps"
	"slices"
	"time"
)

// A Client is one run of a program, across its connections.
type Client struct {
	// URL is where Reconnect goes.
	URL string
	// Socket is the latest connection, and Welcome what the server said on it.
	Socket  *Socket
	Welcome Welcome
	// LoseAcks discards acknowledgements, as a link that is about to fail does.
	LoseAcks bool

	options Options
	token   string
	lastSeq int64
	calls   map[int64]call  // unanswered
	answers map[int64]Frame // not yet awaited
	subs    []*Subscription
	lastSub int
	inbox   []Frame // what the program has not got to yet, in order
}

// A call is an operation that is sent again until it has its answer.
type call struct {
	text     string
	answerOp int
}

// Connect logs in as a newly started program. A refusal is a *CloseError.
func Connect(url string, o Options) (*Client, error) {
	c := New(url, o)
	if err := c.Reconnect(); err != nil {
		return nil, err
	}
	return c, nil
}

// New returns a Client that has not connected yet; Reconnect does that.
func New(url string, o Options) *Client {
	return &Client{URL: url, options: o.withDefaults(), calls: map[int64]call{}, answers: map[int64]Frame{}}
}

// Reconnect makes one attempt to log in with the program's token, and then
// repeats its subscriptions and unanswered calls. Events that Next has not
// returned are lost. The old socket is closed only once the new one is welcomed,
// so without a Drop the server still takes it for alive.
func (c *Client) Reconnect() error {
	socket, err := Dial(c.URL, c.options)
	if err != nil {
		return err
	}
	d := c.options.Dialect
	var f Frame
	err = socket.Send(d.login(c.options, c.token))
	if err == nil {
		f, err = socket.Receive()
	}
	if err == nil && f.Op != 2 {
		err = fmt.Errorf("%w: %s came before the welcome", ErrBreach, f.Text)
	}
	if err != nil {
		_ = socket.Close()
		return err
	}
	c.Drop()
	c.Socket, c.Welcome, c.inbox, c.options.ClientID = socket, f.Welcome, nil, f.ClientID
	if c.token == "" || d != C {
		c.token = f.Token
	}
	return c.repeat(f.Resume == "true")
}

func (c *Client) repeat(resumed bool) error {
	var texts []string
	for _, s := range c.subs {
		if !resumed {
			s.highest = 0
		}
		texts = append(texts, c.options.Dialect.subscribe(s))
	}
	for _, seq := range c.Unanswered() {
		if resumed || c.options.Dialect != JS {
			texts = append(texts, c.calls[seq].text)
			continue
		}
		c.answers[seq] = Frame{Seq: seq, Err: new(11), Reason: "Reconnect"}
		delete(c.calls, seq)
	}
	return c.Socket.Send(texts...)
}

// Drop closes the socket without a word, as a failing link or a killed program does.
func (c *Client) Drop() {
	if c.Socket != nil {
		_ = c.Socket.Close()
	}
}

// Disconnect leaves on purpose, and waits for the server to close.
func (c *Client) Disconnect() error {
	defer c.Drop()
	err := c.send(11)
	for err == nil {
		_, err = c.Socket.Receive()
	}
	if Code(err) == 1000 {
		return nil
	}
	return err
}

func (c *Client) send(op int, fields ...field) error {
	return c.Socket.Send(c.options.Dialect.frame(op, fields...))
}

// await reads until done reports true.
func (c *Client) await(wait time.Duration, done func() bool) error {
	for deadline := time.Now().Add(wait); !done(); {
		f, err := c.Socket.receive(deadline)
		if err == nil {
			err = c.dispatch(f)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (c *Client) dispatch(f Frame) error {
	switch f.Op {
	case 0:
		if len(c.inbox) == 0 || c.options.Dialect == C {
			return c.Socket.Send(f.Text)
		}
	case 4, 6:
		if s := c.subscription(f.ID); s != nil && !s.answered {
			s.answered = true
			s.Err = f.failure()
			return nil
		}
	case 9, 14, 26:
		asked, waiting := c.calls[f.Seq]
		if waiting && f.Op != asked.answerOp || !waiting && f.Op == 26 && c.options.Dialect == Python {
			return fmt.Errorf("%w: unexpected answer %s", ErrBreach, f.Text)
		}
		if waiting {
			delete(c.calls, f.Seq)
			c.answers[f.Seq] = f
		}
		return nil
	}
	c.inbox = append(c.inbox, f)
	return nil
}

// Unanswered returns the numbers of the calls that Reconnect would repeat.
func (c *Client) Unanswered() []int64 { return slices.Sorted(maps.Keys(c.calls)) }

// SkipTo makes seq the next call's number.
func (c *Client) SkipTo(seq int64) { c.lastSeq = seq - 1 }

// begin sends a call. If the socket is broken, Await says so, and Reconnect sends it again.
func (c *Client) begin(op, answerOp int, fields ...field) int64 {
	c.lastSeq++
	d := c.options.Dialect
	text := d.frame(op, append([]field{d.number("seq", c.lastSeq)}, fields...)...)
	c.calls[c.lastSeq] = call{text, answerOp}
	_ = c.Socket.Send(text)
	return c.lastSeq
}

// Await returns the answer to a call, once. A refusal is an *Error. After any
// other error the outcome is unknown: Reconnect, and Await again.
func (c *Client) Await(seq int64) (Frame, error) {
	if err := c.await(c.options.Timeout, func() bool { return c.answers[seq].Seq != 0 }); err != nil {
		return Frame{}, err
	}
	f := c.answers[seq]
	delete(c.answers, seq)
	return f, f.failure()
}

func (c *Client) finish(seq int64) error {
	_, err := c.Await(seq)
	return err
}

// PublishAsync sends a message and returns the number to Await. Nothing is read
// meanwhile, so keep no more than some thousands unanswered.
func (c *Client) PublishAsync(body string) int64 { return c.begin(8, 9, field{"body", body}) }

// Publish sends a message and waits for the answer.
func (c *Client) Publish(body string) error { return c.finish(c.PublishAsync(body)) }

// RequestAsync sends a request. The reply is the Body of what Await returns.
func (c *Client) RequestAsync(body string) int64 { return c.begin(13, 14, field{"body", body}) }

// Reply answers a request.
func (c *Client) Reply(request Event, body string) error {
	return c.finish(c.begin(15, 9, text("to", request.ReplyTo), c.options.Dialect.number("req", request.Req), field{"body", body}))
}

// MapSetAsync stores a value and returns the number to Await.
func (c *Client) MapSetAsync(name, key, value string) int64 {
	return c.begin(20, 26, text("map", name), text("key", key), field{"value", value})
}

// MapSet stores a value.
func (c *Client) MapSet(name, key, value string) error {
	return c.finish(c.MapSetAsync(name, key, value))
}

// MapGet returns a value, or "" if the key is absent.
func (c *Client) MapGet(name, key string) (string, error) {
	f, err := c.Await(c.begin(22, 26, text("map", name), text("key", key)))
	return string(f.Value), err
}

// MapRemove removes a key.
func (c *Client) MapRemove(name, key string) error {
	return c.finish(c.begin(24, 26, text("map", name), text("key", key)))
}

// MapDestroy removes a map. Only C waits for an answer.
func (c *Client) MapDestroy(name string) error {
	if c.options.Dialect == C {
		return c.finish(c.begin(18, 26, text("map", name)))
	}
	return c.send(18, text("map", name))
}

// Sync returns once the server has handled all that was sent before. eFTL has no
// such call, so this reads a map and ignores the result.
func (c *Client) Sync() error {
	_, err := c.MapGet("sync", "sync")
	if code := Code(err); code == 14 || code == 30 {
		return nil
	}
	return err
}
