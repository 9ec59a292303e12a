package channel

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/callsign-mq/callsign/internal/base/api"
	"github.com/callsign-mq/callsign/internal/base/fault"
	"github.com/callsign-mq/callsign/internal/base/message"
)

// A model drives a channel and its reference with the same random commands.
// Commands pile up until a commit, where every answer and delivery is checked. A
// crash takes the reference back to the last batch that was stored.
type model struct {
	*rig
	ref, synced reference
	batches     int // in the log when synced was made
	processes   []*process
	subs        []*plainSub

	// The follower applies every batch and is never started, unless it takes over.
	follower      *Channel
	followerStore memoryStore
	unsaved       *Checkpoint // captured, but not in the store yet
	lastOp        Op
}

// A process is a connection, with the answers that it must get at the next commit.
type process struct {
	*client
	online  bool
	answers []string

	committed []Transaction // on this connection
}

type plainSub struct {
	process *process
	id      SubID
	name    string
	durable *plainDurable
	window  int
	held    map[message.Position]bool
	had     []message.Position // all that it has been given
	serial  bool
	// For last values: the key (zero for all), and what is still to come, with
	// position zero where the snapshot ends.
	key   int
	queue []message.Position
}

func TestAgreesWithReference(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		m := newModel(t)
		steps := []func(*rapid.T){
			m.logon, m.resume, m.hangUp, m.subscribe, m.subscribe, m.subscribe, m.leave,
			m.send, m.send, m.send, m.send, m.settle, m.settle, m.settle, m.settle,
			m.check, m.check, m.check, m.check, m.check, m.check, m.disturb,
			m.transact, m.transact, m.transact, m.transactLate, m.reject, m.sendDelayed,
		}
		t.Repeat(map[string]func(*rapid.T){"steps": func(t *rapid.T) {
			for range 8 {
				steps[rapid.IntRange(0, 1000).Draw(t, "step")%len(steps)](t)
			}
		}})
		m.check(t)
		m.checkRebuild()
	})
}

func newModel(t *rapid.T) *model {
	settings := withStatic(Static{Type: api.Standard, Match: matcher(`{"_dest":"1"}`)})
	settings.Templates[string(api.Shared)] = Template{api.Shared, Policy{Retry: Retry{time.Second, DefaultAckWait}}}
	// The reference ignores these, but a rebuilt channel must agree on them too.
	settings.Durables["~bounded"] = Static{Type: api.Shared, Policy: Policy{MaxMessages: 3, DropOldest: true}}
	settings.Durables["~fleeting"] = Static{Type: api.LastValue, Key: "k", Policy: Policy{MessageTTL: time.Minute}}
	m := &model{rig: startRig(t, settings), followerStore: memoryStore{}, ref: reference{
		names:    map[string]plainName{},
		durables: map[string]*plainDurable{"audit": {typ: api.Standard, topic: 1, static: true, owed: map[message.Position]int{}}},
	}}
	m.follower = m.rebuild(m.followerStore)
	m.synced, m.batches = m.ref.clone(), len(m.log)
	return m
}

func oneOf[T any](t *rapid.T, label string, choices ...T) T {
	return choices[rapid.IntRange(0, len(choices)-1).Draw(t, label)]
}

func (p *process) issue(cmd Command, answers ...string) {
	p.rig.doAll(p.session, cmd)
	p.answers = append(p.answers, answers...)
}

func (m *model) connected() []*process {
	return slices.DeleteFunc(slices.Clone(m.processes), func(p *process) bool { return !p.online })
}

// withProcess runs act for a connected process, or else makes one.
func (m *model) withProcess(t *rapid.T, act func(*process)) {
	if online := m.connected(); len(online) > 0 {
		act(oneOf(t, "process", online...))
	} else {
		m.logon(t)
	}
}

func (m *model) logon(t *rapid.T) {
	m.runIDs++
	m.open(Logon{Identity: oneOf(t, "user", alice, alice, bob, root), Name: oneOf(t, "name", "a", "b", "c"), Protocol: native, RunID: m.runIDs})
}

func (m *model) resume(t *rapid.T) {
	if len(m.processes) > 0 {
		l := oneOf(t, "process", m.processes...).logon
		l.Resume = true
		m.open(l)
	}
}

func (m *model) open(l Logon) {
	p := &process{client: &client{rig: m.rig, logon: l}}
	known, exists := m.ref.names[l.Name]
	holders := slices.DeleteFunc(m.connected(), func(h *process) bool { return h.logon.Name != l.Name })
	switch {
	case exists && known.user != l.User && (len(holders) > 0 || m.ref.hasState(l.Name)):
		p.answers = []string{"closed: name belongs to another user"}
	case exists && l.Resume && known.runID != l.RunID:
		p.answers = []string{"closed: name taken over"}
	default:
		for _, h := range holders {
			m.close(h, map[bool]string{true: "connection lost", false: "name taken over"}[h.logon.RunID == l.RunID])
		}
		p.online, p.answers = true, []string{fmt.Sprintf("welcome after %d", known.lastSeq)}
		m.ref.names[l.Name] = plainName{l.User, l.RunID, known.lastSeq, known.hasOps && known.runID == l.RunID}
	}
	p.session = m.Logon(l, p.client)
	m.processes = append(m.processes, p)
}

func (m *model) close(p *process, why string) {
	p.online, p.answers = false, append(p.answers, "closed: "+why)
	for _, s := range slices.Clone(m.subs) {
		if s.process == p {
			m.detach(s)
		}
	}
}

// hangUp may pick a process that is long gone, whose commands and clean-up must do nothing.
func (m *model) hangUp(t *rapid.T) {
	if len(m.processes) == 0 {
		return
	}
	p := oneOf(t, "process", m.processes...)
	if p.rig != m.rig { // from before a crash
		return
	}
	m.Logoff(p.session, fault.New(fault.Disconnected, "hung up"))
	if p.online {
		m.close(p, "connection lost")
	}
	p.issue(PublishSeq(1<<20, block("{}")))
}

func (m *model) send(t *rapid.T) {
	m.withProcess(t, func(p *process) {
		name := m.ref.names[p.logon.Name]
		first := Seq(max(1, int(name.lastSeq)+oneOf(t, "skip", 1, 1, 1, 3, 0, -1)))
		var messages message.Block
		var answers []string
		repeats, count := 0, rapid.IntRange(1, 4).Draw(t, "count")
		for seq := first; seq < first+Seq(count); seq++ {
			msg := plainMessage{oneOf(t, "topic", 1, 2), oneOf(t, "key", 1, 2, 3, 0)}
			messages = messages.AppendEntry(msg.entry(seq))
			if seq <= name.lastSeq {
				repeats++
				continue
			}
			name.lastSeq = seq
			m.store(msg)
		}
		m.ref.names[p.logon.Name] = name
		if repeats > 0 {
			answers = append(answers, fmt.Sprintf("duplicate %d+%d", first, repeats))
		}
		if repeats < count {
			answers = append(answers, fmt.Sprintf("stored %d+%d", int(first)+repeats, count-repeats))
		}
		p.issue(PublishSeq(first, messages), answers...)
	})
}

func (m *model) store(msg plainMessage) {
	position := m.ref.store(msg)
	for _, s := range m.subs {
		if s.durable.typ == api.LastValue && s.durable.selects(msg) && cmp.Or(s.key, msg.key) == msg.key {
			s.queue = append(s.queue, position)
		}
	}
}

func (m *model) subscribe(t *rapid.T) {
	m.withProcess(t, func(p *process) {
		p.lastSub++
		call, topic := oneOf(t, "call", mine, work, work, perKey, perKey, perKey, prices, Call{Durable: "auditor"}), oneOf(t, "topic", 0, 0, 1, 2)
		s := &plainSub{process: p, id: p.lastSub, name: call.Durable, window: rapid.IntRange(1, 4).Draw(t, "window"), held: map[message.Position]bool{}}
		fresh := &plainDurable{typ: cmp.Or(call.Type, api.Standard), topic: topic, owed: map[message.Position]int{},
			creator: p.logon.User, resting: map[message.Position]bool{}}
		switch call {
		case mine:
			s.name, fresh.client = p.logon.Name+".d", p.logon.Name
		case perKey:
			fresh.keyed, s.serial = true, rapid.Bool().Draw(t, "serial")
		case prices:
			s.key = oneOf(t, "key", 0, 1, 2)
		case Call{Durable: "auditor"}:
			s.name = "audit"
		}
		call.Matcher = (plainMessage{topic, s.key}).String()
		if topic == 0 {
			call.Matcher = map[bool]string{false: fmt.Sprintf(`{"k":%d}`, s.key)}[s.key == 0]
		}
		cmd := Subscribe{Sub: s.id, Call: call, Window: s.window, Serial: s.serial}
		s.durable = cmp.Or(m.ref.durables[s.name], fresh)
		if topic != 0 && topic != s.durable.topic {
			p.issue(cmd, "refused: durable differs")
			return
		}
		m.attach(s)
		p.issue(cmd, "subscribed "+s.name)
	})
}

func (m *model) attach(s *plainSub) {
	m.ref.durables[s.name] = s.durable
	switch s.durable.typ {
	case api.Standard:
		for _, old := range m.membersOf(s.durable) {
			old.process.answers = append(old.process.answers, "ended: displaced")
			m.detach(old)
		}
	case api.LastValue:
		s.queue = append(slices.DeleteFunc(s.durable.backlog(), func(p message.Position) bool {
			return s.key != 0 && m.ref.messages[p-1].key != s.key
		}), 0)
	case api.Shared:
	}
	m.subs = append(m.subs, s)
}

// abandon makes what a member of a shared durable holds wait, but for first deliveries.
func (s *plainSub) abandon() {
	for p := range s.held {
		if s.durable.typ == api.Shared && s.durable.owed[p] > 1 {
			s.durable.resting[p] = true
		}
	}
	clear(s.held)
}

func (m *model) detach(s *plainSub) {
	s.abandon()
	m.subs = slices.DeleteFunc(m.subs, func(other *plainSub) bool { return other == s })
}

func (m *model) membersOf(d *plainDurable) []*plainSub {
	return slices.DeleteFunc(slices.Clone(m.subs), func(s *plainSub) bool { return s.durable != d })
}

func (m *model) leave(t *rapid.T) {
	if len(m.subs) == 0 {
		return
	}
	s, deletes, answer := oneOf(t, "subscription", m.subs...), rapid.Bool().Draw(t, "delete"), "left"
	m.detach(s)
	switch {
	case !deletes:
	case s.process.logon.User != root.User && s.durable.client == "" && s.durable.creator != s.process.logon.User:
		answer = "left: forbidden"
	case len(m.membersOf(s.durable)) > 0:
		answer = "left: durable in use"
	case s.durable.static:
		clear(s.durable.owed)
	default:
		delete(m.ref.durables, s.name)
	}
	s.process.issue(Leave{Sub: s.id, Delete: deletes}, answer)
}

// settle acknowledges or gives back some of what a subscription holds.
func (m *model) settle(t *rapid.T) {
	s := m.holder(t)
	if s == nil {
		return
	}
	consumes := s.durable.typ != api.LastValue
	release := consumes && oneOf(t, "release", false, false, false, true)
	var positions message.Ranges
	for _, p := range slices.Sorted(maps.Keys(s.held)) {
		if oneOf(t, "settle", true, true, false) {
			positions = positions.AddOne(p)
			delete(s.held, p)
			if consumes && !release {
				delete(s.durable.owed, p)
			} else if s.durable.typ == api.Shared {
				s.durable.resting[p] = true
			}
		}
	}
	switch {
	case !release:
		s.process.issue(Ack{s.id, positions})
	case s.serial:
		s.process.issue(Release{Sub: s.id, Positions: positions}, fmt.Sprint("blocked ", m.heldBehind(s, positions)))
	default:
		s.process.issue(Release{Sub: s.id, Positions: positions})
	}
}

// holder returns a subscription that holds something, or nil.
func (m *model) holder(t *rapid.T) *plainSub {
	holders := slices.DeleteFunc(slices.Clone(m.subs), func(s *plainSub) bool { return len(s.held) == 0 })
	if len(holders) == 0 {
		return nil
	}
	return oneOf(t, "subscription", holders...)
}
