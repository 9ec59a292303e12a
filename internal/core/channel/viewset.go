package channel

import (
	"github.com/callsign-mq/callsign/internal/base/message"
	"github.com/callsign-mq/callsign/internal/base/posset"
	"github.com/callsign-mq/callsign/internal/core/match"
)

// viewWork is what a change costs each view that it reaches, in the unit of sliceWork.
const viewWork = 16

// A viewSet is the views of one durable. An update finds those that it enters or changes by
// their filters, and those that it leaves by the position of the value that it replaces.
type viewSet struct {
	values  *lastValues
	index   match.Index[*view]
	holders holders
	// dropped has the values that the durable has dropped, until their holders are told.
	dropped  drops
	telling  bool
	keeper   *view
	previous []*view // the holders of the value that is being replaced
}

// A dropKind says what a view is told of a value that its durable has dropped.
type dropKind uint8

const (
	notDropped dropKind = iota
	droppedAsExpired
	droppedAsDeleted
)

func dropKindOf(cause LossCause) dropKind {
	if cause == LostToPurge || cause == LostToDeletion || cause == LostToUnsubscribe {
		return droppedAsDeleted
	}
	return droppedAsExpired
}

// drops is the positions of dropped values, by their kind.
type drops [2]posset.Set

func (d *drops) of(kind dropKind) *posset.Set { return &d[kind-droppedAsExpired] }
func (d *drops) empty() bool                  { return d[0].Empty() && d[1].Empty() }

func newViewSet(values *lastValues) *viewSet { return &viewSet{values: values} }

func (s *viewSet) remove(c *Channel, v *view) {
	s.index.Remove(v.filter, v)
	if s.index.Len() > 0 {
		s.holders.abandon(c, v.rows)
		return
	}
	s.values.views, s.holders.blocks, s.dropped = nil, nil, drops{}
	s.values.dropped(c)
}

// update passes a message on to the views that it concerns, and returns the work done.
func (s *viewSet) update(c *Channel, ch change, m *message.Message) (work int) {
	if s.awaitsDrop(ch.old) {
		work = s.tellOfOne(c, ch.old)
	}
	ch.bytes = len(m.Body) + len(m.Envelope)
	s.previous = s.holders.take(ch.old, s.previous[:0])
	for _, v := range s.previous {
		v.hadOld = ch.position
	}
	if !isDelete(m) {
		s.index.Match(m, func(v *view) {
			own := ch
			if v.hadOld != ch.position {
				own.old = 0
			}
			v.hadOld = 0
			s.holders.add(ch.position, v)
			v.apply(c, own)
			work += viewWork
		})
	}
	ch.leaves = true
	for _, v := range s.previous {
		if v.hadOld == ch.position {
			v.apply(c, ch)
			work += viewWork
		}
	}
	return work + viewWork
}

// dropping must precede a record that drops what a durable is owed within some ranges. The
// views are told later, in slices. A nil v is a durable of another type.
func (v *lastValues) dropping(c *Channel, cause LossCause, within message.Ranges) {
	if v == nil || v.views == nil {
		return
	}
	const few = 4096
	s, owed := v.views, &v.durable.owed
	dropped := s.dropped.of(dropKindOf(cause))
	for _, r := range within {
		if r.Len() < few {
			dropped.Add(owed.Within(r)...)
			continue
		}
		if first := owed.First(few, r); first.Len() < few {
			dropped.Add(first...)
			continue
		}
		many := owed.Clone()
		many.Remove(message.Range{To: r.From}, message.Range{From: r.To, To: max(r.To, c.head)})
		dropped.AddSet(&many)
	}
	if !s.telling {
		s.telling = true
		c.deadlines.set(&deadline{fire: func(job *slicer) { s.tellOfDrops(c, job) }}, 0)
	}
}

// hasDrops reports whether some views have yet to hear of a drop. A nil s has no views.
func (s *viewSet) hasDrops() bool { return s != nil && !s.dropped.empty() }

// awaitsDrop is hasDrops for one value.
func (s *viewSet) awaitsDrop(value message.Position) bool {
	return s.hasDrops() && (s.dropped[0].Contains(value) || s.dropped[1].Contains(value))
}

// needsKeeping reports whether v is the one view that has the log keep s.dropped.
func (s *viewSet) needsKeeping(v *view) bool {
	if s.keeper == nil || s.keeper.phase == viewDetached {
		s.keeper = v
	}
	return s.keeper == v
}

func (s *viewSet) tellOfDrops(c *Channel, job *slicer) {
	for !s.dropped.empty() {
		open := job.spend(s.tellOfOne(c, min(s.dropped[0].Min(), s.dropped[1].Min())))
		if !open {
			return
		}
	}
	s.telling = false
	s.values.dropped(c)
}

func (s *viewSet) tellOfOne(c *Channel, value message.Position) (work int) {
	kind := droppedAsExpired
	if !s.dropped.of(kind).Delete(value) {
		kind = droppedAsDeleted
		s.dropped.of(kind).Remove(message.Only(value))
	}
	s.previous = s.holders.take(value, s.previous[:0])
	for _, v := range s.previous {
		v.drop(c, value, kind)
	}
	return viewWork * (1 + len(s.previous))
}
