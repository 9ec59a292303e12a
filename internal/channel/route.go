package channel

import (
	"github.com/callsign-mq/callsign/internal/codec"
	"github.com/callsign-mq/callsign/internal/message"
	"github.com/callsign-mq/callsign/internal/posset"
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
	if codec.Uint(c, count); c.Decoding() && *count > most {
		c.Fail()
	}
}

func (r *stored) apply(c *Channel) {
	messages, rest := c.unrouted, message.Block(nil)
	if r.bytes != len(messages) {
		messages, rest = messages.Cut(r.count)
	}
	c.route(r.count, messages, everything)
	c.unrouted = rest
}

// route gives messages their positions and adds them to the feeds that select them.
// Feeds that take everything catch up when they are next looked at. It stops soon
// after it has done maxWork, and returns the messages that it has routed.
func (c *Channel) route(count int, messages message.Block, maxWork int) (routed int, _ message.Block) {
	routed = count
	if c.selective.Len() > 0 {
		matched := c.selective.MatchAll(messages, maxWork, func(i int, body []byte, f *feed) int {
			if i < count {
				c.collect(f, c.head+message.Position(i), body)
			}
			return f.workPerMessage()
		})
		if maxWork < everything && matched < count {
			routed = matched
			messages, _ = messages.Cut(routed)
		}
		c.distribute()
	}
	c.head += message.Position(routed)
	c.bytes += uint64(len(messages))
	return routed, messages
}

// A matchGroup is the feeds that have one matcher. The index has only the group's own
// feed, which gathers a run of messages; each member then takes them in one step.
type matchGroup struct {
	feed
	feeds []*feed
}

func (f *feed) workPerMessage() int {
	const lastValueWork, membersPerUnit = 16, 16
	switch {
	case f.keyed:
		return lastValueWork
	case f.gathers:
		return 1 + len(f.group.feeds)/membersPerUnit
	}
	return 1
}

func (g *matchGroup) add(f *feed) {
	f.group, f.placeInGroup = g, len(g.feeds)
	g.feeds = append(g.feeds, f)
}

// addSelective enters a feed in the index, by itself or in a group. A last-value
// durable looks at each message, so it gains nothing from one.
func (c *Channel) addSelective(f *feed) {
	var peer *feed
	if !f.keyed {
		peer = c.peerOf(f)
	}
	if peer == nil {
		c.selective.Add(f.matcher, f)
		return
	}
	if peer.group == nil {
		g := new(matchGroup)
		g.feed = feed{matcher: f.matcher, group: g, gathers: true}
		g.add(peer)
		c.selective.Add(f.matcher, &g.feed)
		c.selective.Remove(f.matcher, peer)
	}
	peer.group.add(f)
}

func (c *Channel) peerOf(f *feed) *feed {
	for other := range c.selective.Equal(f.matcher) {
		if !other.keyed {
			return other
		}
	}
	return nil
}

func (c *Channel) removeSelective(f *feed) {
	g := f.group
	if g == nil {
		c.selective.Remove(f.matcher, f)
		return
	}
	last := len(g.feeds) - 1
	g.feeds[last].placeInGroup = f.placeInGroup
	g.feeds[f.placeInGroup], g.feeds[last] = g.feeds[last], nil
	f.group, g.feeds = nil, g.feeds[:last]
	if len(g.feeds) == 0 {
		c.selective.Remove(g.matcher, &g.feed)
	}
}

// distribute hands what the groups have gathered to their members.
func (c *Channel) distribute() {
	for _, g := range c.gathered {
		for _, f := range g.feeds {
			c.touch(f)
			f.owed.AppendSet(&g.owed)
			f.collected.messages += g.collected.messages
			f.collected.bytes += g.collected.bytes
			c.noteCollected(f)
			if f.durable != nil {
				c.space.grown += positionBytes * int64(g.collected.messages-1)
			}
		}
		g.owed, g.collected = posset.Set{}, tally{}
	}
	clear(c.gathered)
	c.gathered = c.gathered[:0]
}
