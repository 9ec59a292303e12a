package channel

import (
	"slices"

	"github.com/callsign-mq/callsign/internal/match"
	"github.com/callsign-mq/callsign/internal/message"
	"github.com/callsign-mq/callsign/internal/posset"
)

// lastValues is the part of a last-value durable that others lack. The values
// stay in the log: the durable is owed the newest message of each key, which
// keeps that message through compaction like any other backlog.
type lastValues struct {
	// newest may also have keys whose value was dropped and is no longer owed.
	newest map[match.Key]message.Position
	// changed lists the updates since the last checkpoint. Those that are still
	// owed are the ones to store, which spares the checkpoint a look-up for each.
	changed []keyedPosition
	pruned  bool // the next checkpoint must replace every stored key

	members  []*member
	watchers match.Index[*feed] // the members' feeds, by their entry for the key
}

type keyedPosition struct {
	key      match.Key
	position message.Position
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
	if old := v.newest[key]; old != 0 {
		d.owed.Remove(message.Range{From: old, To: old + 1})
	}
	if len(v.changed) > 2*len(v.newest)+1024 {
		v.changed = current(v.changed, &d.owed)
	}
	v.newest[key], v.changed = position, append(v.changed, keyedPosition{key, position})
	if len(v.members) > 0 {
		v.watchers.Match(body, func(f *feed) { c.collect(f, position, body) })
	}
	return true
}

// current takes the updates that have been replaced or dropped out of a list.
func current(updates []keyedPosition, owed *posset.Set) []keyedPosition {
	return slices.DeleteFunc(updates, func(u keyedPosition) bool { return !owed.Contains(u.position) })
}

func (d *durable) hasKey(body []byte) bool {
	_, ok := match.KeyOf(body, d.keyField)
	return ok
}

func (d *durable) isNewKey(body []byte) bool {
	key, ok := match.KeyOf(body, d.keyField)
	return ok && !d.owed.Contains(d.values.newest[key])
}

// prune forgets the keys whose values are gone.
func (v *lastValues) prune(owed *posset.Set) {
	kept := map[match.Key]message.Position{}
	v.changed, v.pruned = nil, true
	for key, position := range v.newest {
		if owed.Contains(position) {
			kept[key], v.changed = position, append(v.changed, keyedPosition{key, position})
		}
	}
	v.newest = kept
}

// watch gives a member a feed of the current values that keys selects, followed
// by every update to them. Positions rise, so no value can step backwards.
func (c *Channel) watch(d *durable, m *member, keys *match.Matcher) {
	f := &feed{matcher: keys, members: []*member{m}}
	if exact, ok := keys.Keys(d.keyField); ok {
		for _, key := range exact {
			if p := d.values.newest[key]; d.owed.Contains(p) {
				f.owed.Add(message.Range{From: p, To: p + 1})
			}
		}
	} else {
		f.owed, m.filter = d.owed.Clone(), keys
	}
	m.feed, m.history, m.snapshot = f, c.head, true
	d.values.members = with(d.values.members, m)
	d.values.watchers.Add(keys, f)
	c.private[f] = true
}

// skipReplaced spares a subscriber that has fallen behind the log's floor the
// updates that have been replaced since. Their successors are in its feed. Its
// snapshot stays whole, or a key would be missing where that ends.
func (m *member) skipReplaced(floor message.Position) {
	from := max(m.feed.cursor, m.history, m.progress)
	if from >= floor {
		return
	}
	behind := m.feed.owed.Within(message.Range{From: from, To: floor})
	replaced, _ := behind.Remove(m.durable.owed.Within(behind...))
	m.feed.forget(replaced)
	m.progress = floor
}
