package channel

import (
	"github.com/callsign-mq/callsign/internal/base/fault"
	"github.com/callsign-mq/callsign/internal/base/message"
	"github.com/callsign-mq/callsign/internal/base/posset"
	"github.com/callsign-mq/callsign/internal/core/match"
)

// viewWindowBytes bounds the changes that a view has not acknowledged, besides its window.
// The log must keep them although they may have been replaced.
const viewWindowBytes = 32 << 20

// A view is the dispatcher of a subscription that has a where, or conflates.
//
// It knows positions only. A key leaves because of a message, or because its value is
// dropped; the view is handed that message or that value, and Select turns it into a notice.
//
// While its window has room, a view is handed every change, in order. Otherwise changes
// wait, and each replaces the one of its key, so what waits is bounded by the view's keys.
// The member's backlog has the snapshot, and all else that the log must keep until it is
// acknowledged.
type view struct {
	privateDispatcher
	member      *member
	set         *viewSet
	filter      *match.Matcher // the where, the call's entry for the key, and the user's rights
	notices     bool           // it has a where
	administers bool           // it is an Observe's
	phase       viewPhase
	rows        int              // the current values that pass
	lastHolding int              // where in a block its newest holding was put
	hadOld      message.Position // the update at hand, if the view has the value that it replaces

	scan          scan
	snapshotBelow message.Position

	steps   []viewStep // what the next EndBatch hands out
	stepped int        // the positions in steps
	bytes   int        // roughly, of the changes in steps and in the window
	// leftInWindow keeps the events of a slow reader alike, so that the driver can merge them.
	leftInWindow bool

	waiting  posset.Set // values, and messages that have taken a key out
	entering posset.Set // those values in waiting whose key the client does not have
	dropped  drops      // values whose key the client has

	conflator *conflator // nil without conflation
}

type viewPhase uint8

const (
	viewScanning viewPhase = iota // waiting gathers the current values that pass
	viewSnapshot                  // those are being handed out
	viewLive
	viewDetached
)

// A change is what a message does to a key.
type change struct {
	key      match.Key
	old      message.Position // of the key's last value; for a view, zero unless that passed
	position message.Position
	bytes    int
	leaves   bool
}

// A viewStep is rising positions that one event can carry.
type viewStep struct {
	positions message.Ranges
	drop      dropKind
	leaves    bool // some of them may take a key out
}

// view returns nil unless m is one.
func (m *member) view() *view {
	v, _ := m.dispatcher.(*view)
	return v
}

// attachView is attach for a call with a where or conflation.
func (v *lastValues) attachView(c *Channel, m *member, r *Resolution) {
	v.startView(c, m, r, c.readable(m.session))
}

func (v *lastValues) startView(c *Channel, m *member, r *Resolution, readable *match.Matcher) *view {
	v.join(c, m)
	if v.views == nil {
		v.views = newViewSet(v)
	}
	w := &view{member: m, set: v.views, notices: r.call.Where != ""}
	w.filter = match.All(r.where, r.keys, readable)
	w.scan = v.newScan(c, r.where, r.keys)
	w.scan.ignoresGaps, m.ignoresGaps = m.ignoresGaps, true
	w.scan.answer.Matcher = v.durable.wholeMatcher(r.keys)
	if r.call.Conflate > 0 {
		w.conflator = newConflator(c, w, r.call.Conflate)
	}
	m.dispatcher = w
	v.views.index.Add(w.filter, w)
	return w
}

func (v *view) detach(c *Channel, m *member, blame bool) {
	if v.phase == viewScanning {
		c.send(m.session, v.scan.answer)
	}
	v.set.values.leave(c, m, blame)
	v.set.remove(c, v)
	if v.conflator != nil {
		c.deadlines.cancel(&v.conflator.due)
	}
	*v = view{phase: viewDetached} // its holdings may keep it for a while
}

// restartView ends a view in a way that has its client subscribe again, and so get a fresh snapshot.
func (c *Channel) restartView(m *member, why string) {
	c.evict(m, fault.New(fault.Unavailable, "the view must start again, because %s", why))
}

// apply takes in a change to a key that is in the view, or enters it.
func (v *view) apply(c *Channel, ch change) {
	known, waited := v.withdraw(ch.old)
	switch {
	case waited && ch.leaves && !known:
		v.conflator.forget(ch.key)
	case waited || v.phase == viewScanning:
		v.wait(ch, known)
	case v.conflator != nil:
		v.conflator.take(c, ch, known)
	default:
		v.pass(c, ch, known)
	}
}

// withdraw takes back a value if it still waits. It also reports whether the client has its key.
func (v *view) withdraw(value message.Position) (known, waited bool) {
	if value == 0 || !v.waiting.Delete(value) {
		return value != 0, false
	}
	return !v.entering.Delete(value), true
}

// pass has a change handed out with the next batch, or else wait.
func (v *view) pass(c *Channel, ch change, known bool) {
	if v.keepsUp() {
		v.step(ch, notDropped)
	} else {
		v.wait(ch, known)
	}
	c.wake(v.member.backlog)
}

func (v *view) wait(ch change, known bool) {
	include(&v.waiting, ch.position)
	if !known {
		include(&v.entering, ch.position)
	}
}

// drop takes in that the durable has dropped a value that is in the view.
func (v *view) drop(c *Channel, value message.Position, kind dropKind) {
	known, waited := v.withdraw(value)
	if !waited {
		known = v.conflator.withdraw(value)
	}
	switch {
	case !known || !v.notices:
		return
	case v.keepsUp():
		v.step(change{position: value, leaves: true}, kind)
	default:
		include(v.dropped.of(kind), value)
	}
	c.wake(v.member.backlog)
}

func (v *view) keepsUp() bool {
	return v.phase == viewLive && v.waiting.Empty() && v.dropped.empty() && v.room() > 0
}

// room returns how many more positions steps may have.
func (v *view) room() int {
	if v.bytes >= viewWindowBytes && v.member.holding+v.stepped > 0 {
		return 0
	}
	return v.member.freeWindow() - v.stepped
}

func (v *view) step(ch change, drop dropKind) {
	p, last := ch.position, len(v.steps)-1
	if last < 0 || v.steps[last].drop != drop || p < v.steps[last].positions.End() {
		v.steps, last = append(v.steps, viewStep{drop: drop}), last+1
	}
	step := &v.steps[last]
	step.positions, step.leaves = step.positions.AddOne(p), step.leaves || ch.leaves
	v.stepped, v.bytes = v.stepped+1, v.bytes+ch.bytes
	include(&v.member.backlog.owed, p)
}

// catchUp moves what waits into steps, as far as there is room. A dropped value is older
// than any change to its key that waits, so those go first.
func (v *view) catchUp() {
	if v.phase != viewLive {
		return
	}
	v.stepFrom(v.dropped.of(droppedAsExpired), droppedAsExpired)
	v.stepFrom(v.dropped.of(droppedAsDeleted), droppedAsDeleted)
	if v.dropped.empty() {
		v.entering.Remove(v.stepFrom(&v.waiting, notDropped)...)
	}
}

func (v *view) stepFrom(from *posset.Set, drop dropKind) (positions message.Ranges) {
	if from.Empty() {
		return nil
	}
	positions = from.First(v.room(), message.Range{To: posset.End})
	if len(positions) == 0 {
		return nil
	}
	span := message.Range{From: positions[0].From, To: positions.End()}
	from.Remove(span)
	v.member.backlog.owed.Add(positions...)
	values, n := v.set.values, positions.Len()
	v.steps, v.stepped = append(v.steps, viewStep{positions, drop, true}), v.stepped+n
	v.bytes += n * int(share(values.durable.owedBytes, 1, len(values.newest)))
	return message.Ranges{span}
}

func (v *view) dispatch(c *Channel, _ *backlog) {
	m := v.member
	before := m.holding
	c.sendGap(m.durable)
	if v.phase == viewSnapshot {
		v.sendSnapshot(c)
	}
	v.catchUp()
	if !m.paused {
		v.sendSteps(c)
	}
	m.queueForWindow(m.holding > before)
}

func (v *view) sendSnapshot(c *Channel) {
	m := v.member
	if values, _ := m.backlog.take(m.freeWindow(), v.snapshotBelow); len(values) > 0 {
		c.give(m, values, 0)
	}
	if !m.backlog.waits(v.snapshotBelow) {
		v.phase = viewLive
		c.send(m.session, SnapshotEnd{m.sub})
	}
}

func (v *view) sendSteps(c *Channel) {
	m := v.member
	v.leftInWindow = v.leftInWindow && m.holding > 0
	for _, step := range v.steps {
		if step.drop != notDropped { // the window may still have the values themselves
			c.releaseWindow(m, step.positions)
		}
		e := c.handOut(m, step.positions, 0)
		if v.notices && (step.leaves || v.leftInWindow) {
			v.leftInWindow = true
			e.Leaving = Leaving{keyField: m.durable.keyField, filter: v.filter, drop: step.drop}
		}
		c.send(m.session, e)
	}
	const fewSteps = 16
	clear(v.steps)
	v.steps, v.stepped = v.steps[:0], 0
	if cap(v.steps) > fewSteps {
		v.steps = nil
	}
}

func (v *view) acknowledge(_ *Channel, m *member, held, _ message.Ranges) {
	m.backlog.forget(held)
	if left := m.holding + v.stepped; len(held) > 0 {
		v.bytes = v.bytes * left / (left + held.Len())
	}
}

// release delivers nothing again, since a value may have been followed by a newer one.
func (v *view) release(c *Channel, m *member, r Release) {
	v.acknowledge(c, m, c.releaseWindow(m, r.Positions), nil)
}

// appendNeeded adds those of the view's sets that the log must keep and that reach below a bound.
func (v *view) appendNeeded(backlogs Backlogs, below message.Position) Backlogs {
	sets := []*posset.Set{&v.member.backlog.owed, &v.waiting, &v.dropped[0], &v.dropped[1]}
	if v.set.needsKeeping(v) {
		sets = append(sets, &v.set.dropped[0], &v.set.dropped[1])
	}
	for _, set := range sets {
		if set.Bottom() < below {
			backlogs = append(backlogs, set.Clone())
		}
	}
	return backlogs
}
