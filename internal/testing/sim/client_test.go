package sim

import (
	"math/rand/v2"
	"time"

	"github.com/callsign-mq/callsign/internal/base/api"
	"github.com/callsign-mq/callsign/internal/base/fault"
	"github.com/callsign-mq/callsign/internal/core/channel"
	"github.com/callsign-mq/callsign/internal/edge/eftl"
	"github.com/callsign-mq/callsign/internal/edge/native"
	"github.com/callsign-mq/callsign/internal/testing/history"
)

// A program is what a client does with its connections.
type program interface {
	// dialing comes before each logon.
	dialing()
	// receive handles what arrives, Welcome first and never Closed.
	receive(Received)
	// act comes after each look at a connection that has been welcomed.
	act()
}

// A client is one run of a program. It reconnects until its name is taken over.
type client struct {
	*world
	rand  *rand.Rand
	logon channel.Logon
	pace  int // the most beats between two actions
	away  int // the most beats for which it stays away, now and then
	conn  *Conn
	// Once the connection is being cut, commands are held up on their way.
	cut  bool
	late []channel.Command
}

func (w *world) newClient(r *rand.Rand, name string, protocol channel.Protocol, pace int) *client {
	return &client{world: w, rand: fork(r), pace: pace,
		logon: channel.Logon{Identity: channel.Identity{User: "ops"}, Name: name, Protocol: protocol, RunID: channel.RunID(r.Uint64() | 2)}}
}

// populate starts the clients.
func (w *world) populate(r *rand.Rand) {
	w.startPublisher(w.newClient(r, "desk", native.Protocol, 20))
	w.startPublisher(w.newClient(r, "loader", native.Protocol, 40))
	w.startPublisher(w.newClient(r, "device", eftl.Protocol, 30))

	audit := w.history.Feed("audit", history.Standard, "")
	audit.Created()
	jobs := w.history.Feed("jobs", history.Shared, "")
	for _, s := range []*subscriber{
		{client: w.newClient(r, "auditor", native.Protocol, 20), feed: audit, call: channel.Call{Durable: "audit"}},
		// It is owed a few scattered messages for long, which compaction must keep.
		{client: w.newClient(r, "idler", eftl.Protocol, 60), feed: w.history.Feed("rare", history.Standard, rareKey), idle: true,
			call: channel.Call{Durable: "rare", Matcher: matchingKey(rareKey)}},
		{client: w.newClient(r, "worker-1", native.Protocol, 30), feed: jobs, releases: true, call: channel.Call{Durable: "jobs", Type: api.Shared}},
		// One message that always fails must not stop a worker that takes one at a time.
		{client: w.newClient(r, "cleaner", native.Protocol, 4), feed: w.history.Feed("chores", history.Shared, rareKey), window: 1, failsForGood: true,
			call: channel.Call{Durable: "chores", Type: api.Shared, Matcher: matchingKey(rareKey)}},
		{client: w.newClient(r, "worker-2", eftl.Protocol, 30), feed: jobs, call: channel.Call{Durable: "jobs", Type: api.Shared}},
		{client: w.newClient(r, "screen", native.Protocol, 40), feed: w.history.Feed("prices", history.LastValue, ""),
			call: channel.Call{Durable: "prices", Type: api.LastValue, Key: history.KeyField}},
		{client: w.newClient(r, "replayer", native.Protocol, 40), feed: w.history.Feed("replay", history.Replay, ""),
			call: channel.Call{From: channel.From{Kind: api.FromStart}}},
	} {
		s.start(s)
	}
	m := &mapper{client: w.newClient(r, "mapper", native.Protocol, 60), counter: w.history.Counter()}
	m.start(m)
	w.startLossy(r)
	w.startTopicClients(r)
	w.startViews(r)

	other := &meddler{client: w.newClient(r, "meddler", native.Protocol, 40), call: channel.Call{Durable: "jobs", Type: api.Shared}}
	other.logon.User = "guest"
	other.start(other)
	h := &hoarder{client: w.newClient(r, "hoarder", native.Protocol, 40), keys: 30, valueBytes: 500, perAction: 4}
	if w.load.maps {
		h.keys, h.valueBytes, h.perAction = 1<<20, 32<<10, 40
	}
	h.start(h)
}

// startLossy starts the subscribers of durables that drop messages, or expire.
func (w *world) startLossy(r *rand.Rand) {
	newest, fresh := w.history.Feed("newest", history.Standard, "b").Lossy(), w.history.Feed("fresh", history.Shared, "c").Lossy()
	newest.Created()
	fresh.Created()
	for _, s := range []*subscriber{
		{client: w.newClient(r, "sampler", native.Protocol, 40), feed: newest, window: 3, call: channel.Call{Durable: "newest"}},
		{client: w.newClient(r, "courier-1", native.Protocol, 40), feed: fresh, window: 2, releases: true, call: channel.Call{Durable: "fresh"}},
		{client: w.newClient(r, "courier-2", native.Protocol, 40), feed: fresh, window: 2, call: channel.Call{Durable: "fresh"}},
		{client: w.newClient(r, "visitor", native.Protocol, 10), feed: w.history.Feed("visits", history.Standard, "d").Lossy(),
			call: channel.Call{Durable: "visits", Type: api.Standard, Matcher: matchingKey("d")}},
	} {
		s.away = 150
		s.start(s)
	}
}

func (c *client) start(p program) {
	c.actors.Go(func() {
		for c.sleep(time.Duration(1+c.rand.IntN(5)) * beat) {
			if s := c.server.Load(); s != nil && !s.dead() && s.Ready() == nil {
				p.dialing()
				c.conn = s.Dial(channelName, c.logon)
				if !c.converse(p) {
					return
				}
				if c.away > 0 && c.sometimes(2) {
					time.Sleep(time.Duration(c.rand.IntN(c.away)) * beat)
				}
			}
		}
	})
}

// converse runs one connection, and reports whether to make another.
func (c *client) converse(p program) (again bool) {
	for welcomed, wait := false, beat; c.sleep(wait); wait = time.Duration(c.rand.IntN(c.pace)) * beat {
		var arrived []Received
		if !c.sometimes(5) { // or else it acts on what it knew before
			arrived = c.conn.Receive()
		}
		c.cut, c.late = c.sometimes(25), nil
		if c.cut {
			arrived = arrived[:c.rand.IntN(len(arrived)+1)]
		}
		for _, r := range arrived {
			switch e := r.Event.(type) {
			case channel.Closed:
				again = e.Err.Code.Retryable() || e.Err.Code == fault.Full // there was no room for a new name
				if !again && e.Err.Code != fault.TakenOver {
					c.fail("%q was sent away: %w", c.logon.Name, e.Err)
				}
				return again
			case channel.Welcome:
				welcomed, c.logon.Resume = true, true
			}
			p.receive(r)
		}
		if welcomed {
			p.act()
		}
		if c.cut {
			c.count("cut connection", c.logon.Name)
			c.abandon()
			return true
		}
	}
	return false
}

func (c *client) send(commands ...channel.Command) {
	if c.cut {
		c.late = append(c.late, commands...)
	} else {
		c.conn.Send(commands...)
	}
}

// abandon leaves a connection. Some of its last commands still arrive, and the
// server notices its end, perhaps long after the client is back.
func (c *client) abandon() {
	conn, late := c.conn, c.late[:c.rand.IntN(len(c.late)+1)]
	delay := time.Duration(c.rand.IntN(pick(c.rand, 1, 50))) * beat
	c.actors.Go(func() {
		time.Sleep(delay)
		conn.Send(late...)
		conn.Hangup()
	})
}

// sometimes is true once in n times during the storm, and never after it.
func (c *client) sometimes(n int) bool { return c.rand.IntN(n) == 0 && !c.calm.Load() }
