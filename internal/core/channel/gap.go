package channel

import (
	"math"
	"slices"

	"github.com/callsign-mq/callsign/internal/base/codec"
	"github.com/callsign-mq/callsign/internal/base/message"
	"github.com/callsign-mq/callsign/internal/base/posset"
)

// gaps is what a durable has dropped, and how much of that its subscribers know.
type gaps struct {
	dropped      uint64
	droppedAcked uint64 // how much of dropped needs no notice
	// absence says why an earlier durable of this name was deleted, or why this one
	// has not been collecting, until a subscriber has acknowledged that. What an earlier
	// one held counts as dropped.
	absence string
	// purged has the drops that were purges, since the last acknowledgement. A rewind that brings
	// them back takes them out of the notice. What a policy drops is not kept, as that has no end.
	purged posset.Set

	// The rest is not recorded. If all the drops that wait to be reported were one name's
	// doing, causedBy is that name.
	causedBy string
	// One member at a time has Gap events to acknowledge.
	informed *member
	notices  []gapNotice
}

// A gapNotice is a Gap that has been sent and not acknowledged.
type gapNotice struct {
	total uint64
	// The member gets positions from this one on only after the Gap.
	followedFrom message.Position
}

// sendGap tells one subscriber of the drops that none knows of. A last-value durable
// tells only of an absence, since its subscribers are sent all current values.
func (c *Channel) sendGap(d *durable) {
	told, absence := d.droppedAcked, d.absence
	if n := len(d.notices); n > 0 {
		told, absence = d.notices[n-1].total, ""
	}
	if absence == "" && (told == d.dropped || d.values != nil) {
		return
	}
	m := d.memberForGaps()
	if m == nil {
		return
	}
	notice := gapNotice{total: d.dropped}
	if m.holding > 0 {
		notice.followedFrom = m.backlog.cursor
	}
	if n := len(d.notices); n > 0 && d.notices[n-1].followedFrom == notice.followedFrom {
		d.notices = d.notices[:n-1]
	}
	d.informed, d.notices = m, append(d.notices, notice)
	c.send(m.session, Gap{Sub: m.sub, Dropped: d.dropped - told, Deleted: absence, Mark: GapMark{d.id, d.dropped}})
}

// memberForGaps returns the member that is to get the next Gap, or nil.
func (d *durable) memberForGaps() *member {
	candidates := d.subscribers()
	if d.informed != nil {
		candidates = []*member{d.informed}
	}
	for _, m := range candidates {
		if !m.paused && !m.ignoresGaps {
			return m
		}
	}
	return nil
}

// excuseOwnGap spares a name that subscribes again the notice of its own unsubscribing.
func (c *Channel) excuseOwnGap(d *durable, name string) {
	if d.causedBy == "" {
		return
	}
	if d.causedBy == name {
		c.ackGaps(d, d.dropped)
	}
	d.causedBy = ""
}

func (cmd AckGap) handle(c *Channel, s *Session) {
	if m := s.members[cmd.Sub]; m != nil && m.durable != nil && m.durable.id == cmd.Mark.Durable {
		c.ackGaps(m.durable, cmd.Mark.Total)
	}
}

// ackGapsBefore acknowledges the gaps that a member was told of before it was given a
// message that it has now acknowledged.
func (c *Channel) ackGapsBefore(m *member, position message.Position) {
	for _, notice := range slices.Backward(m.durable.notices) {
		if position >= notice.followedFrom {
			c.ackGaps(m.durable, notice.total)
			return
		}
	}
}

func (c *Channel) ackGaps(d *durable, total uint64) {
	if total > d.droppedAcked || d.absence != "" {
		c.recordLazy(&gapAcknowledged{d.id, total})
		c.hasAcks = true
		c.wake(&d.backlog)
	}
}

// rememberPurge precedes the drop of all that is owed below a position.
func (d *durable) rememberPurge(end message.Position) {
	if d.lastValue || d.isStream() { // they cannot be rewound
		return
	}
	purged := d.owed.Clone()
	purged.Remove(message.Range{From: end, To: posset.End})
	d.purged.AddSet(&purged)
}

// undoPurge leaves messages that are owed again out of the next Gap.
func (g *gaps) undoPurge(owedAgain message.Ranges) {
	before := g.purged.Len()
	g.purged.Remove(owedAgain...)
	g.droppedAcked += uint64(before - g.purged.Len())
}

func (g *gaps) acknowledgeGaps(total uint64) {
	if total > g.droppedAcked {
		g.purged = posset.Set{}
	}
	g.droppedAcked, g.absence = max(g.droppedAcked, min(total, g.dropped)), ""
	g.notices = slices.DeleteFunc(g.notices, func(n gapNotice) bool { return n.total <= g.droppedAcked })
	if len(g.notices) == 0 {
		g.informed = nil
	}
}

// gapAcknowledged says that a subscriber knows of the drops up to a total.
type gapAcknowledged struct {
	id    DurableID
	total uint64
}

func (*gapAcknowledged) kind() recordKind { return kindGapAcknowledged }

func (r *gapAcknowledged) fields(c *codec.Coder) {
	codec.Uint(c, &r.id)
	if c.More() {
		codec.Uint(c, &r.total)
	} else {
		r.total = math.MaxUint64 // format 1: all drops so far
	}
}

func (r *gapAcknowledged) apply(c *Channel) {
	if d := c.changeDurable(r.id); d != nil {
		d.acknowledgeGaps(r.total)
	}
}
