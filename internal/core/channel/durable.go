package channel

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"time"

	"github.com/callsign-mq/callsign/internal/base/api"
	"github.com/callsign-mq/callsign/internal/base/codec"
	"github.com/callsign-mq/callsign/internal/base/fault"
	"github.com/callsign-mq/callsign/internal/base/posset"
	"github.com/callsign-mq/callsign/internal/core/match"
)

// A DurableID numbers a durable within its channel. It is never used again.
type DurableID uint64

// A durableKey identifies a durable. The parts stay apart, because the full
// names of different durables may read the same.
type durableKey struct {
	static bool
	client string // only for a dynamic standard durable
	name   string
}

func (k durableKey) fullName() string {
	if k.client == "" {
		return k.name
	}
	return k.client + "." + cmp.Or(k.name, streamName)
}

// A definition is what a durable is, as opposed to what it holds. It is replaced,
// never changed, so that a checkpoint can refer to it.
type definition struct {
	durableKey
	id        DurableID
	typ       api.DurableType
	keyField  string
	matchText string
	scope     string // a matcher that narrows that one, or empty: see scope.go
	template  string
	creator   string // the user who made a dynamic one; empty if that is not known
	retired   bool   // no longer configured, or keptForDeadLetters: it keeps what it has and collects nothing
}

func (d *definition) fields(c *codec.Coder) {
	codec.Uint(c, &d.id)
	codec.Bool(c, &d.static)
	codec.String(c, &d.client)
	codec.String(c, &d.name)
	codec.String(c, &d.typ)
	codec.String(c, &d.keyField)
	codec.String(c, &d.matchText)
	codec.String(c, &d.template)
	codec.Bool(c, &d.retired)
}

type durable struct {
	backlog
	*definition
	*rareState
	deleted   bool
	attended  bool
	idleSince time.Duration // in uptime

	values *lastValues // of a last-value durable, whose dispatcher it is

	// These are not recorded.
	dispatcher durableDispatcher
	idle       *deadline
	policy     *Policy // from the settings; shared with others, and never changed
}

// noPolicy is that of a durable until the channel has started.
var noPolicy = new(Policy)

func (d *durable) dropsOldest() bool { return d.policy.MaxMessages > 0 && d.policy.DropOldest }

func (d *durable) refuses() bool {
	return d.policy.MaxMessages > 0 && !d.policy.DropOldest && !d.retired
}

// subscribers returns the members that are attached to d.
func (d *durable) subscribers() []*member { return d.dispatcher.subscribers() }

func (c *Channel) backlogLen(d *durable) int {
	c.catchUp(&d.backlog)
	return d.owed.Len()
}

// changeDurable returns a durable for a record to change, or nil.
func (c *Channel) changeDurable(id DurableID) *durable {
	d := c.changeCommonState(id)
	if d != nil {
		d.ownRareState()
	}
	return d
}

// changeCommonState is changeDurable for a record that leaves an unused rareState as it is.
func (c *Channel) changeCommonState(id DurableID) *durable {
	d := c.byID[id]
	if d != nil {
		c.touch(&d.backlog)
		c.catchUp(&d.backlog)
	}
	return d
}

func byID(a, b *durable) int { return cmp.Compare(a.id, b.id) }

func isDeleted(d *durable) bool { return d.deleted }

func (c *Channel) sortedDurables() []*durable {
	return slices.DeleteFunc(slices.Clone(c.inOrder), isDeleted)
}

func (c *Channel) durablesOf(client string) []*durable {
	return slices.SortedFunc(maps.Keys(c.owned[client]), byID)
}

// remove deletes a durable with all that it holds.
func (c *Channel) remove(d *durable, cause LossCause, why string) {
	held := c.backlogLen(d) + d.dead.Len()
	c.counters.lost(cause, held)
	level := slog.LevelInfo
	if held > 0 {
		level = slog.LevelWarn
	}
	c.env.Logger.Log(context.Background(), level, "durable deleted", "durable", d.fullName(), "messages", held, "cause", why)
	c.evictAll(d, fault.New(fault.Deleted, "durable %q was deleted: %s", d.fullName(), why))
	c.setPolicy(d, Policy{})
	c.recordSync(&removed{d.id, true})
}

// defined creates a durable, or changes a scope or what a static one is.
type defined struct {
	definition
	at time.Duration
}

func (*defined) kind() recordKind { return kindDefined }
func (r *defined) fields(c *codec.Coder) {
	r.definition.fields(c)
	codec.Uint(c, &r.at)
	if c.More() {
		codec.String(c, &r.creator)
	}
	if c.More() {
		codec.String(c, &r.scope)
	}
}

func (r *defined) apply(c *Channel) {
	d, namesake := c.changeCommonState(r.id), c.durables[r.durableKey]
	if namesake != d { // salvage lost the record of a deletion
		for _, stale := range [...]*durable{d, namesake} {
			if stale != nil {
				(&removed{stale.id, true}).apply(c)
			}
		}
		d = nil
	}
	switch {
	case d == nil:
		d = &durable{idleSince: r.at, rareState: noRareState, policy: noPolicy}
		c.inheritTombstone(d, r.durableKey)
	case !d.retired:
		c.stopCollecting(&d.backlog)
	case !r.retired && r.static:
		d.absence = whyRetired
	}
	d.definition = new(r.definition)
	c.install(d)
	c.touch(&d.backlog)
}

// install enters a durable in the channel's tables, as its definition says.
func (c *Channel) install(d *durable) {
	asked, err := match.Load(d.matchText)
	if err == nil {
		d.matcher, err = within(asked, d.scope)
	}
	if err != nil {
		c.fail(fmt.Errorf("read the matcher of durable %q: %w", d.fullName(), err))
	}
	if d.durable == nil {
		c.inOrder = append(c.inOrder, d)
	}
	d.durable, d.lastValue = d, d.typ == api.LastValue
	if d.static || d.typ != api.Standard {
		d.ownRareState()
	}
	if !d.lastValue {
		d.values = nil
	} else if d.values == nil {
		d.values = newLastValues(d)
	}
	d.dispatcher = newDispatcher(d)
	d.owed.Stagger(uint64(d.id))
	c.durables[d.durableKey], c.byID[d.id], c.lastDurable = d, d, max(c.lastDurable, d.id)
	if d.client != "" {
		if c.owned[d.client] == nil {
			c.owned[d.client] = map[*durable]bool{}
		}
		c.owned[d.client][d] = true
	}
	if d.isStream() {
		d.installStream()
	} else if !d.retired {
		c.startCollecting(&d.backlog)
	}
}

// attended says whether a durable has subscribers.
type attended struct {
	id  DurableID
	is  bool
	now time.Duration
}

func (*attended) kind() recordKind { return kindAttended }
func (r *attended) fields(c *codec.Coder) {
	codec.Uint(c, &r.id)
	codec.Bool(c, &r.is)
	codec.Uint(c, &r.now)
}

func (r *attended) apply(c *Channel) {
	if d := c.changeCommonState(r.id); d != nil {
		d.attended, d.idleSince, c.uptime = r.is, r.now, max(c.uptime, r.now)
	}
}

// removed empties a durable, and with entirely set deletes it too. Only format 1 has
// it unset.
type removed struct {
	id       DurableID
	entirely bool
}

func (*removed) kind() recordKind { return kindRemoved }
func (r *removed) fields(c *codec.Coder) {
	codec.Uint(c, &r.id)
	codec.Bool(c, &r.entirely)
}

func (r *removed) apply(c *Channel) {
	d := c.changeDurable(r.id)
	if d == nil {
		return
	}
	c.removeLetters(d, c.allPositions())
	d.owed, d.owedBytes, d.retry, d.tries = posset.Set{}, 0, nil, posset.Table[int]{}
	d.notBefore = posset.Table[time.Duration]{}
	d.acknowledgeGaps(d.dropped)
	d.dispatcher.moved(c, moveDropped, c.allPositions())
	if !r.entirely {
		return
	}
	if d.isStream() {
		c.loseStream(d)
	} else if !d.retired {
		c.stopCollecting(&d.backlog)
	}
	d.deleted, c.unsaved.deletions = true, true
	delete(c.durables, d.durableKey)
	delete(c.byID, d.id)
	delete(c.owned[d.client], d)
	if len(c.owned[d.client]) == 0 {
		delete(c.owned, d.client)
	}
}
