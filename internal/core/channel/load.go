package channel

import (
	"github.com/callsign-mq/callsign/internal/base/codec"
	"github.com/callsign-mq/callsign/internal/base/fault"
	"github.com/callsign-mq/callsign/internal/base/message"
)

// Load reads the store into a new channel. Names and maps stay there until needed.
func (c *Channel) Load() error {
	key := []byte{prefixTotals}
	if value := c.get(key); value != nil {
		c.decodeEntry(key, value, c.fields)
		c.require(key, c.head > 0)
	}
	if c.version > checkpointVersion {
		return newerFormat("the checkpoint, of version %d,", c.version)
	}
	c.scan([]byte{prefixDurable}, []byte{prefixDurable + 1}, c.loadDurable)
	c.scan([]byte{prefixTTL}, []byte{prefixTTL + 1}, c.loadTTLPage)
	c.scan([]byte{prefixSizes}, []byte{prefixSizes + 1}, c.loadStretch)
	c.loadDisconnects()
	for _, d := range c.byID {
		if d.values != nil {
			c.loadValues(d)
		}
	}
	c.loadTopics()
	return c.broken
}

// decodeEntry breaks the channel unless fields reads exactly the value, and reports
// whether the channel is still unbroken.
func (c *Channel) decodeEntry(key, value []byte, fields func(*codec.Coder)) bool {
	in := codec.Decoder(value)
	fields(in)
	if len(in.Buffer()) > 0 {
		c.fail(newerFormat("the checkpoint's entry %q", key))
	}
	return c.require(key, in.Err() == nil)
}

// require breaks the channel unless an entry is sound, and reports whether the channel
// is still unbroken.
func (c *Channel) require(key []byte, sound bool) bool {
	if !sound {
		c.fail(malformedEntry(key))
	}
	return c.broken == nil
}

func malformedEntry(key []byte) error {
	return fault.New(fault.Damaged, "the checkpoint's entry %q is malformed", key)
}

func (c *Channel) loadDurable(key, value []byte) bool {
	d := &durable{definition: new(definition), rareState: new(rareState), policy: noPolicy}
	c.decodeEntry(key, value, func(in *codec.Coder) {
		d.fields(in)
		d.owed.Code(in)
		d.progressFields(in)
	})
	highest := max(d.owed.Max(), d.dead.Max(), message.Position(d.caughtUpTo.messages))
	if !c.require(key, highest < c.head && c.byID[d.id] == nil) {
		return false
	}
	if d.hasNoRareState() {
		d.rareState = noRareState
	} else if d.deadBytes == 0 && d.dead.Min() < c.sizeTotals.exactFrom { // an earlier version did not count them
		d.deadBytes = uint64(d.dead.Len()) * c.averageBytes()
	}
	caughtUpTo := d.caughtUpTo
	c.install(d)
	d.caughtUpTo = caughtUpTo
	return true
}

// Head returns the position of the next message.
func (c *Channel) Head() message.Position { return c.head }

// Index returns the index of the last batch that the state reflects.
func (c *Channel) Index() uint64 { return c.index }
