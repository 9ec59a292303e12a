package channel

import (
	"github.com/callsign-mq/callsign/internal/base/codec"
	"github.com/callsign-mq/callsign/internal/base/message"
	"github.com/callsign-mq/callsign/internal/base/posset"
	"github.com/callsign-mq/callsign/internal/base/topic"
)

const (
	// retainWork is the cost of a retained message, if its topic is new.
	retainWork = 50
	// retainedLookWork is the cost of holding one against a filter, and queueing it.
	retainedLookWork = 10
	// retainedPerStep is how many a search or a sweep looks at in one step.
	retainedPerStep = 1024
)

// retain makes a message with the Retain trait the last value of its topic. One with an
// empty body, or a delete, removes that.
func (c *Channel) retain(position message.Position, e *message.Entry) {
	name := e.Topic(nil)
	if c.env.Store == nil || !topic.ValidName(name) {
		return
	}
	// A batch gets its time at its end, so a restart may put the expiry a moment later.
	stored := c.stamp
	if !c.started.IsZero() {
		stored = c.now.UnixMicro()
	}
	var v retainedValue
	if len(e.Body) > 0 && e.Traits()&message.Delete == 0 {
		v = retainedValue{position, e.Expires(stored)}
	}
	c.setRetained(name, v)
	if v.expires != 0 && !c.started.IsZero() {
		c.sweepRetainedIfNeeded()
	}
}

func (c *Channel) setRetained(name string, v retainedValue) {
	name, changed := c.topics.retained.put(name, v)
	if !changed {
		return
	}
	unsaved := c.unsaved.topics.retained
	before := len(unsaved)
	unsaved[name] = v
	if len(unsaved) > before {
		c.chargeTopics(entryBytes + len(name))
		c.space.grown += int64(lastValueBytes + len(name))
	}
}

// A retainedScan is a search for the retained messages that a new filter is to be sent.
type retainedScan struct {
	name, filter string
	below        message.Position // later ones reach the session through its backlog
	after        slot
	done         bool
}

// queueRetained takes a scan one step further, and returns the work. What it finds is
// current, and is sent before all in the backlog that has no number yet, so no topic's
// value steps backwards.
func (c *Channel) queueRetained(t *topicSession, scan *retainedScan) (work int) {
	set, now := &c.topics.retained, c.now.UnixMicro()
	slots := set.candidates(scan.filter, scan.after, retainedPerStep)
	var found []message.Range
	for _, i := range slots {
		if e := set.at(i); e.topic != "" && e.position < scan.below && !e.expired(now) && topic.Match(scan.filter, e.topic) {
			found = append(found, message.Range{From: e.position, To: e.position + 1})
		}
		scan.after = i
	}
	m := t.conn.session.members[StreamSub]
	scan.done = len(slots) < retainedPerStep || m == nil
	if len(found) > 0 && m != nil {
		c.recordFor(t, &retainedQueued{t.key, scan.name, message.JoinRanges(found)}, true)
		c.schedule(m)
		if scan.done && uint64(t.open.End()) <= t.conn.sentTo { // else the same filter again would add nothing
			c.numberMore(t, numberAhead)
		}
	}
	return changeWork + retainedLookWork*len(slots)
}

// retainedQueued adds to the retained messages that a filter is still to be sent.
type retainedQueued struct {
	key, name string
	positions message.Ranges
}

func (*retainedQueued) kind() recordKind { return kindRetainedQueued }
func (r *retainedQueued) fields(c *codec.Coder) {
	codec.String(c, &r.key)
	codec.String(c, &r.name)
	r.positions.Code(c)
	if c.Decoding() && r.positions.Len() > retainedPerStep {
		c.Fail()
	}
}

func (r *retainedQueued) apply(c *Channel) {
	t := c.changeTopicSession(r.key)
	if t == nil {
		return
	}
	f := t.filters.find(r.name)
	if f == nil || f.Durable != "" || len(r.positions) == 0 || r.positions.End() > c.head {
		return
	}
	if f.retained == nil {
		f.retained, t.queued = new(posset.Set), t.queued.with(f)
	}
	f.retained.Add(r.positions...)
	c.topics.pinning[t] = true
	if t.lasting {
		c.chargeTopics(positionBytes * r.positions.Len())
	}
}

// sweepRetainedIfNeeded has expired messages looked for while any can expire. That is no
// loss, since nobody is owed them.
func (c *Channel) sweepRetainedIfNeeded() {
	set := &c.topics.retained
	if set.sweeping || set.expiring == 0 {
		return
	}
	set.sweeping = true
	c.repeat(func(job *slicer) int {
		now := c.now.UnixMicro()
		c.dropRetained(job, func(v retainedValue) bool { return v.expired(now) })
		set.sweeping = set.expiring > 0
		if !set.sweeping {
			return -1
		}
		return int(set.lastSlot)
	})
}

// dropRetained returns how many it has dropped.
func (c *Channel) dropRetained(job *slicer, unwanted func(retainedValue) bool) (dropped int) {
	set := &c.topics.retained
	for next := slot(1); next <= set.lastSlot; {
		var topics []string
		for end := min(next+retainedPerStep-1, set.lastSlot); next <= end; next++ {
			if e := set.at(next); e.topic != "" && unwanted(e.retainedValue) {
				topics = append(topics, e.topic)
			}
		}
		if len(topics) > 0 {
			dropped += len(topics)
			c.recordSync(&retainedDropped{topics})
		}
		if !job.spend(retainedPerStep + retainWork*len(topics)) {
			break
		}
	}
	return dropped
}

// recoverRetained drops the retained messages that salvage has lost.
func (c *Channel) recoverRetained(lost message.Ranges) {
	if len(c.topics.retained.positions.Within(lost...)) > 0 {
		dropped := c.dropRetained(&slicer{yield: NeverYield}, func(v retainedValue) bool { return lost.Contains(v.position) })
		c.counters.lost(LostToDamage, dropped)
	}
}

type retainedDropped struct{ topics []string }

func (*retainedDropped) kind() recordKind { return kindRetainedDropped }
func (r *retainedDropped) fields(c *codec.Coder) {
	codec.List(c, &r.topics, func(name *string) { codec.String(c, name) })
}

func (r *retainedDropped) apply(c *Channel) {
	for _, name := range r.topics {
		c.setRetained(name, retainedValue{})
	}
}
