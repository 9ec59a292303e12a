package channel

import (
	"maps"

	"github.com/callsign-mq/callsign/internal/match"
	"github.com/callsign-mq/callsign/internal/message"
	"github.com/callsign-mq/callsign/internal/posset"
)

// lastValues is the part of a last-value durable that others lack. The values
// stay in the log: the durable is owed the newest message of each key, which
// keeps that message through compaction like any other backlog.
type lastValues struct {
	// newest may also have keys whose value was dropped and is no longer owed.
	newest  map[match.Key]message.Position
	changed []match.Key // since the last checkpoint
	pruned  bool        // the next checkpoint must replace every stored key

	members  []*member
	watchers match.Index[*feed] // the members' feeds, by their entry for the key
}

func newLastValues() *lastValues {
	return &lastValues{newest: map[match.Key]message.Position{}, pruned: true}
}

// replaceValue makes a message the newest of its key, and passes it on to the
// subscribers. It reports false if the message has no key.
func (c *Channel) replaceValue(d *durable, position message.Position, body []byte) bool {
	key, ok := match.KeyOf(body, d.keyField)
	if !ok {
		return false
	}
	v := d.values
	old := v.newest[key]
	v.newest[key] = position
	if old != 0 {
		d.owed.Remove(message.Range{From: old, To: old + 1})
	}
	if old < c.fresh.since {
		v.changed = append(v.changed, key)
	}
	if len(v.members) > 0 {
		v.watchers.Match(body, func(f *feed) { c.collect(f, position, body) })
	}
	return true
}

func (d *durable) isNewKey(body []byte) bool {
	key, ok := match.KeyOf(body, d.keyField)
	return ok && !d.owed.Contains(d.values.newest[key])
}

// prune forgets the keys whose values are gone.
func (v *lastValues) prune(owed *posset.Set) {
	maps.DeleteFunc(v.newest, func(_ match.Key, p message.Position) bool { return !owed.Contains(p) })
	v.changed, v.pruned = nil, true
}

// watch gives a member a feed of the current values that keys selects, followed
// by every update to them. Positions rise, so no value can step backwards.
func (c *Channel) watch(d *durable, m *member, keys *match.Matcher) {
	f := &feed{matcher: keys}
	if exact, ok := keys.Keys(d.keyField); ok {
		for _, key := range exact {
			if p := d.values.newest[key]; d.owed.Contains(p) {
				f.owed.Add(message.Range{From: p, To: p + 1})
			}
		}
	} else {
		f.owed.AddSet(&d.owed)
		m.filter = keys
	}
	m.feed, m.history, m.snapshot = f, c.head, true
	d.values.members = append(d.values.members, m)
	d.values.watchers.Add(keys, f)
	c.private[f] = true
}

func (v *lastValues) unwatch(m *member) {
	v.members = without(v.members, m)
	v.watchers.Remove(m.feed.matcher, m.feed)
}

// skipReplaced spares a subscriber that has fallen behind the log's floor the
// values that have been replaced since. Their successors are in its feed.
func (m *member) skipReplaced(floor message.Position) {
	behind := m.feed.owed.Within(message.Range{From: m.feed.cursor, To: floor})
	replaced, _ := behind.Remove(m.durable.owed.Within(behind...))
	m.feed.forget(replaced)
}
