package sim

import (
	"math/rand/v2"
	"strings"
	"sync"
	"time"

	"github.com/tidwall/gjson"

	"github.com/callsign-mq/callsign/internal/base/api"
	"github.com/callsign-mq/callsign/internal/base/fault"
	"github.com/callsign-mq/callsign/internal/base/message"
	"github.com/callsign-mq/callsign/internal/core/channel"
	"github.com/callsign-mq/callsign/internal/testing/history"
)

const conflation = 10 * beat

var (
	withEnvelopes = channel.Protocol{Name: "views", Envelopes: true}
	bookCall      = channel.Call{Durable: "book", Type: api.LastValue, Key: history.KeyField, Matcher: `{"$headers":{"state":true}}`}
)

// A book is what the trader has done, for the viewers to hold their tables against.
type book struct {
	mu      sync.Mutex
	stored  map[string]bookChange // each key's last
	sent    map[history.ID]time.Time
	pending *bookChange
}

type bookChange struct {
	history.Message
	key, state string // open, filled or deleted
	answered   time.Time
}

// startViews starts a trader, and the views of its orders.
func (w *world) startViews(r *rand.Rand) {
	b := &book{stored: map[string]bookChange{}, sent: map[history.ID]time.Time{}}
	t := &trader{client: w.newClient(r, "trader", withEnvelopes, 8), process: w.history.Process("trader"), book: b}
	t.start(t)
	for _, v := range []*viewer{
		{client: w.newClient(r, "blotter", withEnvelopes, 40), where: `{"$headers":{"state":"open"}}`},
		{client: w.newClient(r, "ticker", withEnvelopes, 20), where: "{}", conflate: conflation},
	} {
		v.book = b
		v.start(v)
	}
}

// A trader opens, fills and deletes orders, one change at a time, once their durable exists.
type trader struct {
	*client
	process  *history.Process
	book     *book
	welcomed func()
	seq      channel.Seq
	sub      channel.SubID
	created  bool
}

func (t *trader) dialing() { t.welcomed = t.process.Logon() }

func (t *trader) receive(r Received) {
	t.book.mu.Lock()
	pending := t.book.pending
	t.book.mu.Unlock()
	switch e := r.Event.(type) {
	case channel.Welcome:
		t.welcomed()
		if pending != nil {
			t.publish(pending)
		}
	case channel.Subscribed:
		t.created = t.created || e.Err == nil
	case channel.Published:
		t.book.answer(e.Err == nil)
		if e.Err == nil {
			t.history.Stored(pending.ID)
			return
		}
		t.history.Refused(pending.ID)
		t.send(channel.AckRefusal{})
	}
}

func (t *trader) act() {
	if !t.created {
		t.sub++
		t.send(channel.Subscribe{Sub: t.sub, Call: bookCall, Paused: true}, channel.Leave{Sub: t.sub})
		return
	}
	b := t.book
	b.mu.Lock()
	if b.pending != nil || t.resting() {
		b.mu.Unlock()
		return
	}
	key := pick(t.rand, "t1", "t1", "t1", "t2", "t2", "t3", "t4", "t5")
	change := &bookChange{Message: t.process.Next(key, t.rand.IntN(200)), key: key, state: pick(t.rand, "open", "open", "filled", "deleted")}
	b.pending, b.sent[change.ID] = change, time.Now()
	b.mu.Unlock()
	t.seq++
	t.publish(change)
}

func (t *trader) publish(change *bookChange) {
	envelope := message.Envelope{Headers: message.Headers{}.Append("state", change.state)}
	if change.state == "deleted" {
		envelope.Traits = message.Delete
	}
	t.send(channel.PublishSeq(t.seq, message.Block{}.AppendEnveloped(&envelope, change.Body)))
}

func (b *book) answer(stored bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if stored {
		b.pending.answered = time.Now()
		b.stored[b.pending.key] = *b.pending
	}
	b.pending = nil
}

// A viewer keeps a table. Changes come in the log's order, so each value shows that the
// keys which last changed before it must be right.
type viewer struct {
	*client
	book     *book
	where    string
	conflate time.Duration

	sub   channel.SubID
	asked time.Time // zero if the view must be asked for again
	table map[string]history.ID
	held  message.Ranges
}

func (v *viewer) dialing() { v.asked = time.Time{} }

func (v *viewer) act() {
	if !v.asked.IsZero() {
		if !v.sometimes(3) {
			v.send(channel.Ack{Sub: v.sub, Positions: v.held})
			v.held = nil
		}
		return
	}
	call := bookCall
	call.Where, call.Conflate = v.where, v.conflate
	v.sub, v.asked, v.table, v.held = v.sub+1, time.Now(), map[string]history.ID{}, nil
	v.send(channel.Subscribe{Sub: v.sub, Call: call, Window: pick(v.rand, 1, 3, 100)})
}

func (v *viewer) receive(r Received) {
	switch e := r.Event.(type) {
	case nil:
		v.apply(r)
	case channel.SnapshotEnd:
		v.check(func(last bookChange) bool { return last.answered.Before(v.asked) })
	case channel.Subscribed:
		v.ended(e.Err)
	case channel.Ended:
		v.ended(e.Err)
	}
}

func (v *viewer) ended(err *fault.Error) {
	if err == nil {
		return
	}
	if !err.Code.Retryable() && err.Code != fault.Full && !strings.Contains(err.Reason, "input/output error") {
		v.fail("the view of %q ended: %w", v.logon.Name, err)
	}
	v.asked = time.Time{}
}

func (v *viewer) apply(r Received) {
	v.held = v.held.AddOne(r.Position)
	if _, text, isNotice := r.Message.Removal(); isNotice {
		key := gjson.ParseBytes(text).String()
		if v.table[key] == 0 {
			v.fail("%q got %s, and does not have that key", v.logon.Name, r.Body)
		}
		delete(v.table, key)
		return
	}
	key, id := gjson.GetBytes(r.Body, history.KeyField).String(), history.ID(gjson.GetBytes(r.Body, "id").Uint())
	if id <= v.table[key] {
		v.fail("%q got message %d for key %q after %d", v.logon.Name, id, key, v.table[key])
	}
	v.table[key] = id
	v.check(func(last bookChange) bool {
		return last.ID <= id && (v.conflate == 0 || v.book.sent[id].Sub(last.answered) > 2*v.conflate)
	})
}

// check holds the table against the keys whose last change must have arrived.
func (v *viewer) check(arrived func(last bookChange) bool) {
	b := v.book
	b.mu.Lock()
	defer b.mu.Unlock()
	for key, last := range b.stored {
		want := last.ID
		if last.state == "deleted" || last.state == "filled" && v.where != "{}" {
			want = 0
		}
		if (b.pending == nil || b.pending.key != key) && arrived(last) && v.table[key] != want {
			v.fail("%q has message %d for key %q, which was last %s by %d", v.logon.Name, v.table[key], key, last.state, last.ID)
		}
	}
}
