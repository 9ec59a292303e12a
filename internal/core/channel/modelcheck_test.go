package channel

import (
	"fmt"
	"maps"
	"slices"
	"time"

	"pgregory.net/rapid"

	"github.com/callsign-mq/callsign/internal/base/api"
	"github.com/callsign-mq/callsign/internal/base/message"
)

// check commits, and holds all that comes out against the reference.
func (m *model) check(t *rapid.T) {
	m.commit()
	for _, p := range m.processes {
		m.checkEvents(t, p)
	}
	for _, s := range m.subs {
		if next := m.next(s, false); len(next) > 0 && (len(s.held) < s.window || next[0] == 0) {
			t.Fatalf("subscription to %s has room, and %v wait", s.name, next)
		}
	}
	m.checkBacklogs(t)
	if len(m.log) > m.batches {
		m.synced, m.batches = m.ref.clone(), len(m.log)
		m.follow()
	}
}

func (m *model) follow() {
	for _, b := range m.log[m.follower.Index():] {
		m.must(m.follower.Apply(b))
	}
}

func (m *model) checkEvents(t *rapid.T, p *process) {
	var answers []string
	for _, event := range p.events {
		switch e := event.(type) {
		case Welcome:
			answers = append(answers, fmt.Sprintf("welcome after %d", e.LastSeq))
		case Deliver:
			for position := range e.Positions.All() {
				m.receive(t, p, e.Sub, position, e.Deliveries)
			}
		case Gap: // the simulation judges these
		case SnapshotEnd:
			m.receive(t, p, e.Sub, 0, 0)
		default:
			answers = append(answers, describeEvent(e))
		}
	}
	if !slices.Equal(answers, p.answers) {
		t.Fatalf("%q was told %q, want %q", p.logon.Name, answers, p.answers)
	}
	p.events, p.answers = nil, nil
}

// next returns what a subscription may be given, in order. With runs, that includes what
// follows the messages of a key that it holds.
func (m *model) next(s *plainSub, runs bool) []message.Position {
	if s.durable.typ == api.LastValue {
		return s.queue
	}
	return slices.DeleteFunc(s.durable.backlog(), func(p message.Position) bool {
		for _, member := range m.membersOf(s.durable) {
			for q := range member.held {
				if q == p || m.ref.sameKey(s.durable, p, q) && (member != s || !runs || q > p) {
					return true
				}
			}
		}
		return s.durable.resting[p] || slices.ContainsFunc(m.ref.before(s.durable, p), func(q message.Position) bool { return !s.held[q] })
	})
}

func (m *model) receive(t *rapid.T, p *process, sub SubID, position message.Position, deliveries int) {
	i := slices.IndexFunc(m.subs, func(s *plainSub) bool { return s.process == p && s.id == sub })
	if i < 0 {
		t.Fatalf("message %d went to a subscription that has ended", position)
	}
	s := m.subs[i]
	next := m.next(s, s.serial)
	if place := slices.Index(next, position); place < 0 || place > 0 && s.durable.typ != api.Shared {
		t.Fatalf("%s delivered %d, but next are %v", s.name, position, next)
	}
	switch s.durable.typ {
	case api.LastValue:
		s.queue = s.queue[1:]
	case api.Shared:
		s.durable.owed[position]++
		equal(t, "a batch has recorded the delivery", len(m.log) > m.batches, true)
		equal(t, fmt.Sprint("deliveries of ", position), deliveries, s.durable.owed[position])
	case api.Standard:
	}
	if position != 0 {
		s.held[position], s.had = true, append(s.had, position)
	}
	if len(s.held) > s.window {
		t.Fatalf("%s delivered %d beyond the window", s.name, position)
	}
}

func (m *model) checkBacklogs(t *rapid.T) {
	got, want := map[string]string{}, map[string]string{}
	for info := range m.Durables() {
		if owed, _ := m.Peek(info.ID, false, 0, everything); info.Name[0] != '~' {
			got[info.Name] = fmt.Sprint(slices.Collect(owed.All()))
		}
	}
	kept := m.kept(m.head)
	for name, d := range m.ref.durables {
		want[name] = fmt.Sprint(d.backlog())
		for p := range d.owed {
			equal(t, "an owed message is kept", kept.Contains(p), true)
		}
	}
	if !maps.Equal(got, want) {
		t.Fatalf("backlogs are %v, want %v", got, want)
	}
}

// disturb does one of the things that happen to a channel without a client's command.
func (m *model) disturb(t *rapid.T) {
	switch oneOf(t, "disturbance", "checkpoint", "checkpoint", "follower's checkpoint", "silence", "crash", "failover") {
	case "checkpoint":
		m.stepCheckpoint(t)
	case "follower's checkpoint":
		wholeCheckpoint(m.follower).Write(m.followerStore)
		m.follower.Saved()
	case "silence":
		m.outwaitWorkers()
	case "crash":
		m.lose(m.rebuild(m.saved))
	case "failover":
		m.follow() // the last start may have stored messages that were due
		successor := m.follower
		m.saved, m.followerStore = m.followerStore, m.saved
		m.follower = m.rebuild(m.followerStore)
		m.lose(successor)
	}
}

// stepCheckpoint captures a checkpoint or writes the captured one, so that commands
// come between the two as they do in a server.
func (m *model) stepCheckpoint(t *rapid.T) {
	if m.unsaved != nil {
		m.Complete(NeverYield)
		m.unsaved.Write(m.saved)
		m.Saved()
		m.unsaved = nil
		return
	}
	m.Flush()
	m.check(t)
	equal(t, "the follower's state", dump(m.follower), dump(m.Channel))
	m.unsaved = m.Checkpoint()
}

// outwaitWorkers lets time pass until every member of a shared durable has lost what it holds, and
// every earlier retry is due.
func (m *model) outwaitWorkers() {
	m.time = m.time.Add(DefaultAckWait + time.Second)
	m.Advance(m.time)
	m.Tick(NeverYield)
	m.RecordUptime()
	m.storeAllDue()
	m.expectDue()
	for _, d := range m.ref.durables {
		clear(d.resting)
	}
	for _, s := range m.subs {
		if s.durable.typ == api.Shared && len(s.held) > 0 {
			s.abandon()
			s.process.issue(Ready{s.id}, "probe")
		}
	}
}

// lose drops all that is not in the log, and goes on with another channel.
func (m *model) lose(successor *Channel) {
	for _, p := range m.processes {
		p.online, p.answers, p.rig = false, nil, nil
	}
	m.ref, m.subs, m.unsaved = m.synced.clone(), nil, nil
	m.start(successor)
	m.expectDue()
}
