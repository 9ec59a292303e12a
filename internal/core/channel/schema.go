package channel

import (
	"encoding/binary"

	"github.com/callsign-mq/callsign/internal/base/codec"
	"github.com/callsign-mq/callsign/internal/base/message"
	"github.com/callsign-mq/callsign/internal/base/posset"
)

// The store's keys. Numbers in them are big-endian.
//
//	'c'                           totals
//	'd' id(8)                     a durable: its definition, owed set and progress
//	'e' class(2) page(8)          the positions of messages that have a TTL
//	'h' kind(1) slot(2)           a disconnect
//	'k' id(8) key(16)             the position of a last value
//	'm' length(2) map 0x00 key    a map's value
//	'n' name                      a name
//	'o' logon(8)                  a connection that is open
//	'p' id(8) position(8)         why a dead letter was parked
//	'r' topic                     the position and expiry of a retained message
//	's' position(8)               the sizes of a stretch of messages
//	't' name                      a topic session
//	'w' due(8) number(8)          a delayed message
//	'x' length(2) client 0 name   a tombstone
//
// A later release that adds fields at a value's end must raise checkpointVersion.
const (
	prefixTotals       = 'c'
	prefixDurable      = 'd'
	prefixTTL          = 'e'
	prefixDisconnect   = 'h'
	prefixValue        = 'k'
	prefixMap          = 'm'
	prefixName         = 'n'
	prefixConnection   = 'o'
	prefixParking      = 'p'
	prefixRetained     = 'r'
	prefixSizes        = 's'
	prefixTopicSession = 't'
	prefixDelayed      = 'w'
	prefixTombstone    = 'x'
)

// checkpointVersion is in the totals, which every checkpoint writes. Version 1 has none.
const checkpointVersion = 5

func nameKey(name string) []byte { return append([]byte{prefixName}, name...) }

func idKey(prefix byte, id DurableID) []byte {
	return binary.BigEndian.AppendUint64([]byte{prefix}, uint64(id))
}

// mapBound returns the key before (side 0) or after (side 1) a map's values.
func mapBound(name string, side byte) []byte {
	return append(append(binary.BigEndian.AppendUint16([]byte{prefixMap}, uint16(len(name))), name...), side)
}

func mapKey(name, key string) []byte { return append(mapBound(name, 0), key...) }

func (t *totals) fields(c *codec.Coder) {
	codec.Uint(c, &t.index)
	codec.Uint(c, &t.term)
	codec.Uint(c, &t.head)
	codec.Uint(c, &t.bytes)
	codec.Uint(c, &t.duplicates)
	codec.Uint(c, &t.stamp)
	codec.Uint(c, &t.uptime)
	codec.Uint(c, &t.generation)
	codec.Uint(c, &t.assigned)
	codec.Uint(c, &t.lastDurable)
	codec.List(c, &t.epochs, func(e *epoch) {
		codec.Uint(c, &e.id)
		codec.Uint(c, &e.first)
		codec.Uint(c, &e.generation)
	})
	if c.More() {
		t.version = checkpointVersion
		codec.Uint(c, &t.version)
		codec.Uint(c, &t.tombstoneCount)
	}
	if c.More() {
		t.delayed.fields(c)
	}
	if c.More() {
		codec.Uint(c, &t.sizeTotals.rounded)
		codec.Uint(c, &t.sizeTotals.exactFrom)
	} else {
		t.sizeTotals = sizeTotals{rounded: t.bytes, exactFrom: t.head}
	}
}

func (t *tally) fields(c *codec.Coder) {
	codec.Uint(c, &t.messages)
	codec.Uint(c, &t.bytes)
}

// progressFields codes what follows a durable's definition and owed set.
func (d *durable) progressFields(c *codec.Coder) {
	// Earlier versions have the messages and bytes collected since the backlog was last empty.
	collected := tally{bytes: d.owedBytes}
	collected.fields(c)
	if c.Decoding() {
		d.owedBytes = share(collected.bytes, d.owed.Len(), int(collected.messages))
	}
	d.caughtUpTo.fields(c)
	codec.Bool(c, &d.attended)
	codec.Uint(c, &d.idleSince)
	codec.Uint(c, &d.dropped)
	codec.Uint(c, &d.droppedAcked)
	codec.Uint(c, &d.sent)
	d.dead.Code(c)
	codeByPosition(c, &d.tries)
	if c.More() {
		codec.String(c, &d.creator)
		codec.String(c, &d.absence)
		codeByPosition(c, &d.notBefore)
	}
	if c.More() {
		codec.String(c, &d.scope)
		d.rewindFields(c)
	}
	if c.More() {
		codec.Uint(c, &d.deadBytes)
	}
	if c.More() {
		d.purged.Code(c)
	}
}

// codeByPosition codes a count, and each position with its value.
func codeByPosition[V codec.Integer](c *codec.Coder, table *posset.Table[V]) {
	n := table.Len()
	codec.Len(c, &n)
	entry := func(p message.Position, value V) (message.Position, V) {
		codec.Uint(c, &p)
		codec.Uint(c, &value)
		return p, value
	}
	if c.Decoding() {
		for range n {
			table.Set(entry(0, 0))
		}
	} else if n > 0 {
		for p, value := range table.All() {
			entry(p, value)
		}
	}
}
