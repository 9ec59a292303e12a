package channel

import (
	"encoding/binary"
	"maps"
	"slices"

	"github.com/callsign-mq/callsign/internal/base/codec"
)

// A tombstone stands for a durable that was deleted while its subscriber was
// away. The next durable of that name takes it over, and reports it as a gap.
// Tombstones stay in the store, and go with their client's name.
type tombstone struct {
	messages uint64 // that the subscriber has lost without knowing
	why      string
	by       string // the name that unsubscribed, which needs no notice
}

func (t *tombstone) fields(c *codec.Coder) {
	codec.Uint(c, &t.messages)
	codec.String(c, &t.why)
	codec.String(c, &t.by)
}

// tombstones has changes by client and durable name. Nil is one that is gone.
type tombstones map[string]map[string]*tombstone

// tombstoneBound returns the key before (side 0) or after (side 1) a client's tombstones.
func tombstoneBound(client string, side byte) []byte {
	return append(append(binary.BigEndian.AppendUint16([]byte{prefixTombstone}, uint16(len(client))), client...), side)
}

func tombstoneKey(client, name string) []byte { return append(tombstoneBound(client, 0), name...) }

// unreported returns what a subscriber would lose with d, and has not been told of.
func (c *Channel) unreported(d *durable) uint64 {
	held := uint64(c.backlogLen(d) + d.dead.Len())
	if d.values != nil {
		return held
	}
	return held + d.dropped - d.droppedAcked
}

// tombstoneOwner returns the client under which a durable's tombstone is kept. That of a
// static one is no name, since it is not UTF-8.
func (k durableKey) tombstoneOwner() string {
	if k.static {
		return "\xff"
	}
	return k.client
}

func (c *Channel) tombstoneFor(d *durable, why, by string) *tombstoned {
	return &tombstoned{d.tombstoneOwner(), d.name, tombstone{c.unreported(d), why, by}}
}

// removeUnannounced is remove for a durable that has no subscriber to tell.
func (c *Channel) removeUnannounced(d *durable, cause LossCause, why, by string) {
	record := c.tombstoneFor(d, why, by)
	c.remove(d, cause, why)
	c.recordSync(record)
}

func (c *Channel) findTombstone(client, name string) *tombstone {
	if name == "" { // see tombstoned.apply
		return nil
	}
	for _, unsaved := range [...]tombstones{c.unsaved.tombstones, c.saving.tombstones} {
		if t, changed := unsaved[client][name]; changed {
			return t
		}
	}
	if c.tombstoneCount == 0 {
		return nil
	}
	key := tombstoneKey(client, name)
	value := c.get(key)
	if value == nil {
		return nil
	}
	t := new(tombstone)
	c.decodeEntry(key, value, t.fields)
	return t
}

func (c *Channel) setTombstone(client, name string, t *tombstone) {
	if c.findTombstone(client, name) != nil {
		c.tombstoneCount = max(0, c.tombstoneCount-1)
	}
	if t != nil {
		c.tombstoneCount++
	}
	if c.unsaved.tombstones[client] == nil {
		c.unsaved.tombstones[client] = map[string]*tombstone{}
	}
	c.unsaved.tombstones[client][name] = t
	c.unsaved.bytes += len(client) + len(name) + 128
}

// inheritTombstone gives a new durable the loss of the last one with its key.
func (c *Channel) inheritTombstone(d *durable, key durableKey) {
	if t := c.findTombstone(key.tombstoneOwner(), key.name); t != nil {
		d.ownRareState()
		d.dropped, d.absence = t.messages, t.why
		d.causedBy = t.by
		c.setTombstone(key.tombstoneOwner(), key.name, nil)
	}
}

func (c *Channel) dropTombstonesOf(client string) {
	if c.tombstoneCount == 0 {
		return
	}
	names := slices.Collect(maps.Keys(c.unsaved.tombstones[client]))
	names = slices.AppendSeq(names, maps.Keys(c.saving.tombstones[client]))
	from := tombstoneBound(client, 0)
	c.scan(from, tombstoneBound(client, 1), func(key, _ []byte) bool {
		names = append(names, string(key[len(from):]))
		return true
	})
	for _, name := range names {
		c.setTombstone(client, name, nil)
	}
}

// tombstoned follows the deletion of a durable.
type tombstoned struct {
	client, name string
	tombstone
}

func (*tombstoned) kind() recordKind { return kindTombstoned }

func (r *tombstoned) fields(c *codec.Coder) {
	codec.String(c, &r.client)
	codec.String(c, &r.name)
	r.tombstone.fields(c)
}

// A topic session's durable leaves none. Its client learns of the loss by not being resumed.
func (r *tombstoned) apply(c *Channel) {
	if r.name != "" {
		c.setTombstone(r.client, r.name, &r.tombstone)
	}
}
