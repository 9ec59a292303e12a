package channel

import (
	"slices"

	"github.com/callsign-mq/callsign/internal/base/message"
	"github.com/callsign-mq/callsign/internal/base/posset"
)

// A durable keeps the bytes of its backlog and of its dead letters as running totals. A message
// adds its rounded size as it comes, and takes the same off as it goes, by the sizeTable. One
// that is older than the table's exact part goes at the average size of those beside it, and the
// total is counted again once all such messages have gone.

func roundedSize(m *message.Message) sizeCode { return sizeCodeOf(len(m.Body) + len(m.Envelope)) }

// estimatedBelow returns below which position a durable's own average says more about its
// messages than the table does. The table's sums are right for one that takes every message.
func (c *Channel) estimatedBelow(d *durable) message.Position {
	if d.matcher == nil && !d.lastValue && !d.filtered && len(c.sizes.stretches) > 0 {
		return min(c.sizeTotals.exactFrom, c.sizes.stretches[0].From)
	}
	return c.sizeTotals.exactFrom
}

// removeSized takes positions out of a set and off its total, and returns their bytes.
func (c *Channel) removeSized(set *posset.Set, total *uint64, estimatedBelow message.Position, positions message.Ranges) (bytes uint64) {
	if set.Empty() {
		return 0
	}
	lowest, exactFrom := set.Min(), c.sizeTotals.exactFrom
	if all := len(positions) == 1 && positions[0].From <= lowest && set.Max() < positions[0].To; !all {
		estimated := 0
		for _, r := range positions {
			estimated += set.Count(overlap(r, message.Range{From: lowest, To: estimatedBelow}))
			bytes += c.sizes.sumOf(set, overlap(r, message.Range{From: max(lowest, estimatedBelow), To: c.head}))
		}
		if estimated > 0 {
			bytes += share(*total, estimated, set.Len())
		}
	}
	set.Remove(positions...)
	if set.Empty() || bytes > *total {
		bytes = *total
	}
	*total -= bytes
	if lowest < exactFrom && set.Min() >= exactFrom {
		*total = c.sizes.sumOf(set, message.Range{From: exactFrom, To: c.head})
	}
	return bytes
}

// addOwed adds positions from a durable's history to its backlog. If their bytes have been
// read, those stand in for what the table does not know.
func (c *Channel) addOwed(d *durable, positions message.Ranges, readBytes uint64) {
	estimatedBelow, estimated := c.estimatedBelow(d), 0
	for _, r := range positions {
		if old := overlap(r, message.Range{To: estimatedBelow}); old.From < old.To {
			estimated += old.Len() - d.owed.Count(old)
		}
		if known := overlap(r, message.Range{From: estimatedBelow, To: c.head}); known.From < known.To {
			all := c.sizes.sum(known)
			d.owedBytes += all - min(all, c.sizes.sumOf(&d.owed, known))
		}
	}
	if readBytes > 0 {
		d.owedBytes += share(readBytes, estimated, positions.Len())
	} else {
		d.owedBytes += uint64(estimated) * c.averageBytes()
	}
	d.owed.Add(positions...)
}

func (c *Channel) averageBytes() uint64 { return c.bytes / uint64(max(1, c.head-1)) }

// addGathered adds what a group has gathered to a member's backlog, which may have some of it
// through another of its matchers.
func (c *Channel) addGathered(b *backlog, g *matchGroup) {
	if !b.filtered || b.owed.Max() < g.owed.Min() {
		b.owed.AppendSet(&g.owed)
		b.owedBytes += g.owedBytes
		return
	}
	run := message.Range{From: g.owed.Min(), To: g.owed.Max() + 1}
	before := c.sizes.sumOf(&b.owed, run)
	b.owed.AddSet(&g.owed)
	b.owedBytes += c.sizes.sumOf(&b.owed, run) - before
}

// noteValueSize is for a message that is being routed to a last-value durable. The next may
// replace it before the table has either.
func (c *Channel) noteValueSize(p message.Position, m *message.Message) {
	i := int(p - c.head)
	if i >= len(c.routedSizes) {
		c.routedSizes = slices.Grow(c.routedSizes, i+1)
		c.routedSizes = c.routedSizes[:cap(c.routedSizes)]
	}
	c.routedSizes[i] = roundedSize(m)
}

// removeValue takes a value that is replaced or deleted out of a last-value durable.
func (c *Channel) removeValue(d *durable, p message.Position) {
	wasOwed := d.owed.Delete(p)
	var bytes uint64
	switch {
	case !wasOwed:
	case d.owed.Empty():
		bytes = d.owedBytes
	case p >= c.head:
		bytes = c.routedSizes[p-c.head].bytes()
	case p >= c.sizeTotals.exactFrom:
		bytes = c.sizes.sum(message.Only(p))
	default:
		bytes = share(d.owedBytes, 1, len(d.values.newest))
	}
	d.owedBytes -= min(bytes, d.owedBytes)
}

// sizingWork returns the most that it has cost to take the bytes of a durable's latest drops off
// its total, given its count of drops before them.
func (d *durable) sizingWork(droppedBefore uint64) int {
	const messagesPerUnit = 4
	if d.owed.Empty() {
		return 0
	}
	return int(d.dropped-droppedBefore) / messagesPerUnit
}
