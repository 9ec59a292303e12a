package channel

import (
	"github.com/callsign-mq/callsign/internal/base/codec"
	"github.com/callsign-mq/callsign/internal/base/message"
	"github.com/callsign-mq/callsign/internal/base/posset"
)

// stored marks the place, among a batch's records, of its next messages. Unlike
// other records it is applied only from the log: store routes first, to learn the count.
type stored struct{ count, bytes int }

func (*stored) kind() recordKind { return kindStored }
func (r *stored) fields(c *codec.Coder) {
	codeCount(c, &r.count)
	codec.Uint(c, &r.bytes)
}

// codeCount codes how many messages one command had.
func codeCount(c *codec.Coder, count *int) {
	const most = 1 << 26 // far more than fit in a frame
	codec.Uint(c, count)
	if c.Decoding() && *count > most {
		c.Fail()
	}
}

func (r *stored) apply(c *Channel) {
	messages, rest := c.unrouted, message.Block(nil)
	if r.bytes != len(messages) {
		messages, rest = messages.Cut(r.count)
	}
	c.unrouted = rest
	c.route(r.count, messages, everything)
}

// route routes the next messages of the batch that is being applied.
func (c *Channel) route(count int, messages message.Block, maxWork int) {
	for count > 0 {
		first := c.head
		c.unroutedSenders = c.unroutedSenders.From(first)
		from, end := c.unroutedSenders.RunAt(first)
		n, run := int(min(message.Position(count), end-first)), messages
		if n < count {
			run, messages = messages.Cut(n)
		}
		c.routeRun(from, n, run, maxWork)
		c.noteEnvelopes(first, run)
		count -= n
	}
}

// routeRun gives messages their positions and adds them to the backlogs that select them.
// Backlogs that take everything catch up when they are next looked at. It stops soon
// after it has done maxWork, and returns the messages that it has routed.
func (c *Channel) routeRun(from message.Sender, count int, messages message.Block, maxWork int) (routed int, _ message.Block) {
	routed = count
	if c.selective.Len() > 0 {
		matched := c.selective.MatchAll(messages, from, maxWork, func(i int, m *message.Message, b *backlog) int {
			if i < count {
				c.collect(b, c.head+message.Position(i), m)
			}
			return b.workPerMessage()
		})
		if maxWork < everything && matched < count {
			routed = matched
			messages, _ = messages.Cut(routed)
		}
	}
	c.noteSizes(routed, messages)
	c.distribute()
	c.head += message.Position(routed)
	c.bytes += uint64(len(messages))
	return routed, messages
}

// A matchGroup is the backlogs that have one matcher. The index has only the group's own
// backlog, which gathers a run of messages; each member then takes them in one step.
type matchGroup struct {
	backlog
	backlogs []*backlog
}

func (b *backlog) workPerMessage() int {
	const membersPerUnit = 4
	switch {
	case b.lastValue:
		return b.durable.values.work
	case b.gathers:
		return 1 + len(b.group.backlogs)/membersPerUnit
	}
	return 1
}

func (g *matchGroup) add(b *backlog) {
	b.group, b.placeInGroup = g, len(g.backlogs)
	g.backlogs = append(g.backlogs, b)
}

// addSelective enters a backlog in the index, by itself or in a group. A last-value
// durable looks at each message, so it gains nothing from one.
func (c *Channel) addSelective(b *backlog) {
	var peer *backlog
	if !b.lastValue {
		peer = c.peerOf(b)
	}
	if peer == nil {
		c.selective.Add(b.matcher, b)
		return
	}
	if peer.group == nil {
		g := new(matchGroup)
		g.backlog = backlog{matcher: b.matcher, group: g, gathers: true}
		g.add(peer)
		c.selective.Add(b.matcher, &g.backlog)
		c.selective.Remove(b.matcher, peer)
	}
	peer.group.add(b)
}

func (c *Channel) peerOf(b *backlog) *backlog {
	for other := range c.selective.Equal(b.matcher) {
		if !other.lastValue && !other.filtered {
			return other
		}
	}
	return nil
}

func (c *Channel) removeSelective(b *backlog) {
	g := b.group
	if g == nil {
		c.selective.Remove(b.matcher, b)
		return
	}
	last := len(g.backlogs) - 1
	g.backlogs[last].placeInGroup = b.placeInGroup
	g.backlogs[b.placeInGroup], g.backlogs[last] = g.backlogs[last], nil
	b.group, g.backlogs = nil, g.backlogs[:last]
	if len(g.backlogs) == 0 {
		c.selective.Remove(g.matcher, &g.backlog)
	}
}

// distribute hands what the groups have gathered to their members.
func (c *Channel) distribute() {
	for _, g := range c.gathered {
		count := g.owed.Len()
		for _, b := range g.backlogs {
			c.touch(b)
			c.addGathered(b, g)
			c.noteCollected(b)
			if b.durable != nil {
				c.space.grown += positionBytes * int64(count-1)
			}
		}
		g.owed, g.owedBytes = posset.Set{}, 0
	}
	clear(c.gathered)
	c.gathered = c.gathered[:0]
}
