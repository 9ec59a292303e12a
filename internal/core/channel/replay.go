package channel

import (
	"slices"
	"time"

	"github.com/callsign-mq/callsign/internal/base/api"
	"github.com/callsign-mq/callsign/internal/base/fault"
	"github.com/callsign-mq/callsign/internal/base/message"
	"github.com/callsign-mq/callsign/internal/base/posset"
	"github.com/callsign-mq/callsign/internal/core/match"
)

// startOf returns the first position of a subscription without a durable.
func (c *Channel) startOf(from From, ahead *subscribeAhead) (message.Position, *fault.Error) {
	if from.Kind == api.FromUnset || from.Kind == api.FromNow {
		return c.head, nil
	}
	floor, completeAfter := c.env.History.Floor()
	switch from.Kind {
	case api.FromTime:
		if floor > 1 && from.Time.UnixMicro() <= completeAfter {
			return 0, fault.New(fault.HistoryGone, "the log is complete only after %s; replay from a later time or from the start",
				time.UnixMicro(completeAfter).UTC().Format(time.RFC3339Nano))
		}
		return max(ahead.start, floor), fault.From(ahead.startErr, fault.Damaged)
	case api.FromBookmark:
		if err := c.checkBookmark(from.Bookmark); err != nil {
			return 0, err
		}
		if from.Bookmark.Position+1 < floor {
			return 0, fault.New(fault.HistoryGone, "%d messages after bookmark %s have left the log; raise the channel's retain, or use a durable",
				floor-from.Bookmark.Position-1, from.Bookmark)
		}
		return from.Bookmark.Position + 1, nil
	}
	return floor, nil
}

// privateDispatcher is what is common to members that have a backlog of their own, in which
// an acknowledgement consumes nothing that is recorded.
type privateDispatcher struct{}

func (privateDispatcher) schedule(*member)                         {}
func (privateDispatcher) dispatch(c *Channel, b *backlog)          { c.serve(b.members[0]) }
func (privateDispatcher) release(c *Channel, m *member, r Release) { c.giveBack(m, r.Positions) }

func (privateDispatcher) acknowledge(_ *Channel, m *member, held, _ message.Ranges) {
	m.backlog.forget(held)
}

func (privateDispatcher) detach(c *Channel, m *member, _ bool) {
	c.releaseWindow(m, slices.Clone(m.held))
	m.backlog.members = nil
	delete(c.private, m.backlog)
}

// A replayDispatcher serves a subscription without a durable.
type replayDispatcher struct{ privateDispatcher }

func (r replayDispatcher) detach(c *Channel, m *member, blame bool) {
	r.privateDispatcher.detach(c, m, blame)
	c.stopCollecting(m.backlog)
}

// attach gives a member a backlog of the history from start on, and then of what
// is stored later. They meet at head, so there is no gap and no repeat.
func (r replayDispatcher) attach(c *Channel, m *member, matcher *match.Matcher, start message.Position) {
	b := &backlog{matcher: matcher, members: []*member{m}}
	if start < c.head {
		b.owed.Add(message.Range{From: start, To: c.head})
	}
	m.backlog, m.filterBelow, m.filter, m.progress = b, c.head, matcher, start-1
	m.dispatcher = r
	c.startCollecting(b)
	c.private[b] = true
}

// endOutrun ends a subscription whose next messages are gone.
func (c *Channel) endOutrun(m *member) {
	if c.persistent() {
		c.evict(m, fault.New(fault.HistoryGone, "the subscription fell behind what the log retains; raise the channel's retain, or use a durable"))
	} else {
		c.Logoff(m.session, fault.New(fault.TooSlow, "a subscription fell too far behind on a channel without persistence"))
	}
}

// sweepPrivateBacklogs deals with those that the log has outrun, and tells selective
// replays how far they have got, so that their bookmarks do not age out of the
// log for want of a match.
func (c *Channel) sweepPrivateBacklogs(job *slicer) (visits int) {
	floor, _ := c.env.History.Floor()
	for b := range c.private {
		m := b.members[0]
		c.catchUp(b)
		switch {
		case m.durable != nil:
			m.skipReplaced(floor)
		case b.owed.Min() < floor && b.waits(floor):
			c.endOutrun(m)
		case c.persistent() && b.matcher != nil && m.progress < c.head-1 && !b.waits(posset.End):
			m.progress = c.head - 1
			c.send(m.session, Progress{m.sub, m.progress})
		}
		if !job.spend(lookWork) {
			break
		}
	}
	return len(c.private)
}
