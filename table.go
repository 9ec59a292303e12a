package callsign

import (
	"cmp"
	"context"
	"errors"
	"iter"
	"slices"
	"sync"

	"github.com/callsign-mq/callsign/internal/base/jsonscan"
	"github.com/callsign-mq/callsign/internal/client/receiver"
)

// A Table is the current values of a view, which the client keeps up to date, also through
// reconnects and failovers. It is safe for concurrent use.
type Table struct {
	sub     *Subscription
	stopped chan struct{} // closed once err is set
	err     error

	mu      sync.Mutex
	changed chan struct{} // nil while nobody waits
}

// Table opens a view of a last-value durable, and blocks until it has the current values. It
// takes the options of [Client.Subscribe]: [Durable], and as needed [Key], [Match], [Where]
// and [Conflate]. Without Where it has every key. The context bounds only this call.
//
// A program that must act on each change reads a subscription with Where instead.
func (c *Client) Table(ctx context.Context, opts ...SubscribeOption) (*Table, error) {
	always := func(o *subscribeOptions) {
		o.mode, o.call.Where = AckNone, cmp.Or(o.call.Where, "{}")
	}
	sub, err := c.Subscribe(ctx, append(slices.Clip(opts), always)...)
	if err != nil {
		return nil, err
	}
	sub.view.keepsValues = true
	for _, err := range sub.Snapshot(ctx) {
		if _, isGap := errors.AsType[*GapError](err); err != nil && !isGap {
			sub.leave(false)
			return nil, err
		}
	}
	if !sub.snapshotDone {
		return nil, sub.reason()
	}
	t := &Table{sub: sub, stopped: make(chan struct{})}
	go t.follow()
	return t, nil
}

// follow applies what arrives until the subscription ends. A gap needs no care, since it
// comes with a snapshot.
func (t *Table) follow() {
	for {
		event, err := t.sub.next(context.Background(), false)
		switch {
		case event == receiver.Over || event == receiver.Empty && err != nil:
			t.err = err
			close(t.stopped)
			t.announce()
			return
		case event == receiver.Empty:
			<-t.sub.arrived
		default:
			t.announce()
		}
	}
}

func (t *Table) announce() {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.changed != nil {
		close(t.changed)
		t.changed = nil
	}
}

func (t *Table) nextChange() <-chan struct{} {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.changed == nil {
		t.changed = make(chan struct{})
	}
	return t.changed
}

// Changes returns a loop whose body runs at once, and again whenever the table has changed
// since the body last began. Any number may run. It ends with no error once the table or its
// client is closed, and with one if ctx ends, the server ends the view, or the client stops.
func (t *Table) Changes(ctx context.Context) iter.Seq[error] {
	return func(yield func(error) bool) {
		for {
			changed := t.nextChange()
			if !yield(nil) {
				return
			}
			select {
			case <-changed:
			case <-t.stopped:
			case <-ctx.Done():
			}
			select {
			case <-t.stopped:
				if t.err != nil {
					yield(t.err)
				}
				return
			default:
			}
			if err := ctx.Err(); err != nil {
				yield(err)
				return
			}
		}
	}
}

// Get returns the value whose key field is this string.
func (t *Table) Get(key string) (Message, bool) { return t.GetJSON(jsonscan.AppendQuoted(nil, key)) }

// GetJSON is Get for a key of any type, such as the number 17, given as JSON.
func (t *Table) GetJSON(key []byte) (Message, bool) {
	id, valid := idOf(key)
	t.sub.lock()
	defer t.sub.mu.Unlock()
	if place, found := t.sub.view.places[id]; found && valid {
		return *t.sub.view.rows[place].value, true
	}
	return Message{}, false
}

// Len returns the number of keys.
func (t *Table) Len() int {
	t.sub.lock()
	defer t.sub.mu.Unlock()
	return len(t.sub.view.rows)
}

// Values returns the values as they are now, the one that has gone longest without a change first.
func (t *Table) Values() []Message {
	t.sub.lock()
	current := make([]*Message, 0, len(t.sub.view.rows))
	for _, row := range t.sub.view.rows {
		current = append(current, row.value)
	}
	t.sub.mu.Unlock()
	slices.SortFunc(current, func(a, b *Message) int { return cmp.Compare(a.meta.Position, b.meta.Position) })
	values := make([]Message, len(current))
	for i, m := range current {
		values[i] = *m
	}
	return values
}

// Live reports whether the table follows the server now. From the loss of a connection to the
// end of the next one's snapshot it does not, and has the values that it last heard of.
func (t *Table) Live() bool {
	t.sub.lock()
	defer t.sub.mu.Unlock()
	return t.sub.view.snapshotOf == t.sub.receiver.Generation() && !t.sub.receiver.Leaving()
}

// Close ends the view, and keeps the durable. The table keeps its last values.
func (t *Table) Close(ctx context.Context) error {
	err := t.sub.Close(ctx)
	<-t.stopped
	return err
}
