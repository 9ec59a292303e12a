package sim

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/callsign-mq/callsign/internal/base/api"
	"github.com/callsign-mq/callsign/internal/base/message"
	"github.com/callsign-mq/callsign/internal/core/channel"
	"github.com/callsign-mq/callsign/internal/core/match"
	"github.com/callsign-mq/callsign/internal/edge/eftl"
	"github.com/callsign-mq/callsign/internal/edge/native"
	"github.com/callsign-mq/callsign/internal/testing/testkit"
)

// The storm strikes a pipeline: a source publishes orders and delayed reminders, workers on
// a shared durable with a key turn orders into fills by transactions, and a clerk reads
// fills and reminders. A ledger judges it.
func TestPipeline(t *testing.T) {
	var sum ledgerTotals
	forEachSeed(t, max(1, *seeds/4), "Pipeline", func(w *world) error {
		w.ledger = newLedger(w.seed%2 == 0)
		defer func() { sum.add(w.ledger) }()
		return w.run(w.storm)
	})
	t.Logf("%+v", sum)
	if !t.Failed() && *seeds >= 100 && min(sum.Fills, sum.Conflicts, sum.Repeats, sum.Reminders, sum.Redeliveries) == 0 {
		t.Error("some kind of event never happened")
	}
}

// pipelineRules replaces the durables of the usual clients.
func (w *world) pipelineRules(r *rand.Rand, rules *channel.Settings) {
	policy := channel.Policy{AckWait: time.Second, Retry: channel.Retry{First: beat, Max: 20 * beat}}
	if w.ledger.noTimeouts {
		policy.AckWait = time.Hour
	}
	rules.Durables = map[string]channel.Static{
		"orders":  {Type: api.Shared, Key: "account", Match: testkit.Value(match.Parse(`{"kind":"order"}`)), Policy: policy},
		"results": {Type: api.Standard, Match: testkit.Value(match.Parse(`{"kind":["fill","reminder"]}`)), Policy: channel.Policy{MaxMessages: pick(r, 0, 0, 10)}},
	}
	rules.StaticNames = map[string]string{"orders": "orders", "results": "results"}
}

func (w *world) populatePipeline(r *rand.Rand) {
	s := &source{client: w.newClient(r, "source", native.Protocol, 10), accounts: pick(r, 2, 5, 30)}
	s.start(s)
	for _, k := range []*worker{
		{client: w.newClient(r, "serial-1", native.Protocol, 8), serial: true, transacts: true},
		{client: w.newClient(r, "serial-2", native.Protocol, 15), serial: true, transacts: true},
		{client: w.newClient(r, "concurrent", native.Protocol, 8), transacts: true},
		{client: w.newClient(r, "device", eftl.Protocol, 15)},
	} {
		k.start(k)
	}
	c := &clerk{client: w.newClient(r, "clerk", native.Protocol, 10)}
	c.start(c)
	rewinds := fork(r)
	w.actors.Go(func() {
		for w.sleep(time.Duration(rewinds.IntN(200))*beat) && !w.calm.Load() {
			w.rewindResults()
		}
	})
}

// rewindResults races the log's compaction. The clerk must be able to read all that it is owed.
func (w *world) rewindResults() {
	if s := w.server.Load(); s != nil && !s.dead() {
		w.count("rewind")
		_ = s.Channels()[0].ChangeInSlices(func(core *channel.Channel, yield channel.Yield) { // a fault may strike it
			for _, d := range slices.Collect(core.Durables()) {
				if d.Name == "results" {
					_, _ = core.Rewind(d.ID, channel.From{Kind: api.FromStart}, yield)
				}
			}
		})
	}
}

// A source publishes in order, and sends again whatever has been refused or had no answer.
type source struct {
	*client
	accounts int
	first    channel.Seq // of outbox
	outbox   []*item
	refused  bool
}

func (*source) dialing() {}

func (s *source) receive(r Received) {
	switch e := r.Event.(type) {
	case channel.Welcome:
		s.first, s.refused = max(s.first, 1), false
		s.publish(0)
	case channel.Published:
		if e.Err != nil {
			s.refused = true
			return
		}
		for ; s.first < channel.Seq(e.First)+channel.Seq(e.Count); s.first++ {
			s.ledger.stored(s.outbox[0])
			s.outbox = s.outbox[1:]
		}
	}
}

func (s *source) act() {
	from := len(s.outbox)
	if s.refused {
		s.send(channel.AckRefusal{})
		s.refused, from = false, 0
	}
	for i := s.rand.IntN(4); i > 0 && len(s.outbox) < 20 && !s.calm.Load(); i-- {
		if s.rand.IntN(4) == 0 {
			s.outbox = append(s.outbox, s.ledger.newReminder(time.Duration(1+s.rand.IntN(200))*beat))
		} else {
			s.outbox = append(s.outbox, s.ledger.newOrder(s.rand.IntN(s.accounts)))
		}
	}
	s.publish(from)
}

func (s *source) publish(from int) {
	var block message.Block
	for _, it := range s.outbox[from:] {
		block = block.AppendEnveloped(&message.Envelope{Delay: it.delay}, it.body(it.kind, ""))
	}
	if len(block) > 0 {
		s.send(channel.PublishSeq(s.first+channel.Seq(from), block))
	}
}

// body has padding, so that the pipeline fills a small channel now and then.
func (it *item) body(kind, transaction string) []byte {
	return fmt.Appendf(nil, `{"kind":%q,"id":%d,"account":%d,"transaction":%q,"pad":%q}`,
		kind, it.id, it.account, transaction, strings.Repeat("x", it.id*7919%4000))
}

// A clerk reads what comes out.
type clerk struct {
	*client
	sub  channel.SubID
	held message.Ranges
}

func (*clerk) dialing() {}

func (c *clerk) subscribe() {
	c.sub, c.held = c.sub+1, nil
	c.send(channel.Subscribe{Sub: c.sub, Call: channel.Call{Durable: "results"}, Window: 100})
}

func (c *clerk) receive(r Received) {
	if r.Event == nil && r.Sub == c.sub {
		c.ledger.cameOut(r)
		c.held = c.held.AddOne(r.Position)
	} else if c.mustSubscribe(r.Event) {
		c.subscribe()
	}
}

func (c *clerk) act() {
	c.send(channel.Ack{Sub: c.sub, Positions: c.held})
	c.held = nil
}

// mustSubscribe reports whether an event leaves a client without its subscription. Only a
// failed read may end one.
func (c *client) mustSubscribe(event channel.Event) bool {
	var reason string
	switch e := event.(type) {
	case channel.Welcome:
		return true
	case channel.Ended:
		reason = e.Err.Reason
	case channel.Subscribed:
		if e.Err == nil {
			return false
		}
		reason = e.Err.Reason
	default:
		return false
	}
	if !strings.Contains(reason, "input/output error") && !c.server.Load().dead() {
		c.fail("the subscription of %q ended: %s", c.logon.Name, reason)
	}
	return true
}
