package channel

import (
	"github.com/callsign-mq/callsign/internal/base/message"
	"github.com/callsign-mq/callsign/internal/base/posset"
	"github.com/callsign-mq/callsign/internal/core/match"
)

// What a message costs a last-value durable, in the unit of sliceWork.
const (
	keyWork     = 48 // a new key takes up to a microsecond
	watcherWork = 4
)

// lastValues is the part of a last-value durable that others lack. The values
// stay in the log: the durable is owed the newest message of each key, which
// keeps that message through compaction like any other backlog.
type lastValues struct {
	privateDispatcher
	durable *durable
	keyTable

	members   []*member
	observers []*member
	watchers  match.Index[*backlog] // those of the members that are no views, by their entry for the key
	views     *viewSet              // nil without any

	work int // that the last message took
}

func newLastValues(d *durable) *lastValues {
	return &lastValues{durable: d, keyTable: emptyKeyTable()}
}

func isDelete(m *message.Message) bool { return m.Traits()&message.Delete != 0 }

// replaceValue makes a message the newest of its key, or has a delete remove its key, and
// passes that on to the subscribers. It reports whether the durable is to keep the message.
func (c *Channel) replaceValue(d *durable, position message.Position, m *message.Message) (keep bool) {
	v := d.values
	v.work = keyWork
	key, ok := match.KeyOf(m, d.keyField)
	if !ok {
		return false
	}
	old, keep := v.newest[key], !isDelete(m)
	if old != 0 {
		c.removeValue(d, old)
	}
	if keep {
		v.setKey(key, position)
		c.noteValueSize(position, m)
	} else if old != 0 {
		v.forgetKey(c, key)
	}
	if v.watchers.Len() > 0 {
		v.watchers.Match(m, func(b *backlog) {
			v.work += watcherWork
			c.collect(b, position, m)
		})
	}
	if v.views != nil {
		v.work += v.views.update(c, change{key: key, old: old, position: position}, m)
	}
	if !keep && old != 0 {
		v.shrank(c)
	}
	return keep
}

// include adds a position to a set, quickly if it is above the others.
func include(s *posset.Set, p message.Position) {
	if p > s.Max() {
		s.Append(p)
	} else {
		s.Add(message.Only(p))
	}
}

func (d *durable) hasKey(m *message.Message) bool {
	_, ok := match.KeyOf(m, d.keyField)
	return ok
}

func (d *durable) isNewKey(m *message.Message) bool {
	key, ok := match.KeyOf(m, d.keyField)
	return ok && !isDelete(m) && !d.owed.Contains(d.values.newest[key])
}

// valuesOf returns the positions of the current values that a matcher can select. It
// reports false if the matcher does not name their keys.
func (v *lastValues) valuesOf(m *match.Matcher) (values posset.Set, named bool) {
	keys, named := m.Keys(v.durable.keyField)
	for _, key := range keys {
		if p := v.newest[key]; v.durable.owed.Contains(p) {
			values.Add(message.Only(p))
		}
	}
	return values, named
}

func (v *lastValues) moved(c *Channel, _ move, _ message.Ranges) { v.dropped(c) }

func (v *lastValues) subscribers() []*member { return v.members }

func (v *lastValues) dispatch(c *Channel, b *backlog) {
	c.sendGap(v.durable)
	v.privateDispatcher.dispatch(c, b)
}

func (v *lastValues) detach(c *Channel, m *member, blame bool) {
	v.leave(c, m, blame)
	v.watchers.Remove(m.backlog.matcher, m.backlog)
}

func (*lastValues) cameBack(int, message.Position) message.Ranges { return nil }
func (*lastValues) retrying() int                                 { return 0 }
func (*lastValues) start(*Channel)                                {}
func (*lastValues) policyChanged(*Channel)                        {}

// attach gives a member a backlog of the current values that keys selects, followed
// by every update to them. Positions rise, so no value can step backwards.
func (v *lastValues) attach(c *Channel, m *member, keys *match.Matcher) {
	b := v.join(c, m)
	var named bool
	if b.owed, named = v.valuesOf(keys); !named {
		b.owed, m.filter = v.durable.owed.Clone(), keys
	}
	b.matcher, m.filterBelow, m.snapshot = keys, c.head, true
	v.watchers.Add(keys, b)
}

// join gives a member an empty backlog.
func (v *lastValues) join(c *Channel, m *member) *backlog {
	c.expireMessages(v.durable)
	m.backlog = &backlog{members: []*member{m}}
	list := v.listOf(m)
	*list = addMember(*list, m)
	c.private[m.backlog] = true
	return m.backlog
}

// leave undoes join.
func (v *lastValues) leave(c *Channel, m *member, blame bool) {
	v.privateDispatcher.detach(c, m, blame)
	list := v.listOf(m)
	*list = removeMember(*list, m)
}

func (v *lastValues) listOf(m *member) *[]*member {
	if m.observer {
		return &v.observers
	}
	return &v.members
}

// skipReplaced spares a subscriber that has fallen behind the log's floor the
// updates that have been replaced since. Their successors are in its backlog. Its
// snapshot stays whole, or a key would be missing where that ends.
func (m *member) skipReplaced(floor message.Position) {
	from := max(m.backlog.cursor, m.filterBelow, m.progress)
	if from >= floor || m.view() != nil {
		return
	}
	behind := m.backlog.owed.Within(message.Range{From: from, To: floor})
	replaced, _ := behind.Remove(m.durable.owed.Within(behind...))
	m.backlog.forget(replaced)
	m.progress = floor
}
