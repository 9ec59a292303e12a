package channel

import (
	"cmp"
	"maps"
	"strings"
	"sync/atomic"

	"github.com/callsign-mq/callsign/internal/base/api"
	"github.com/callsign-mq/callsign/internal/base/fault"
	"github.com/callsign-mq/callsign/internal/base/message"
	"github.com/callsign-mq/callsign/internal/core/access"
	"github.com/callsign-mq/callsign/internal/core/match"
)

// This file holds a channel's access rules against what its sessions do.
//
// A message is judged when it is accepted, and again for each reader as it leaves the log
// (Deliver.Select), so new rules apply to all that has not left yet. The checks of a
// subscription only refuse what could not work, and its scope only keeps out of a backlog
// what would not leave it.

// sessionAccess is what a session needs for its credential and its rights to be kept to.
type sessionAccess struct {
	// rights is nil without rules, and until they are first needed. Its writer reads it
	// without the lock.
	rights    atomic.Pointer[access.Rights]
	expiry    *deadline // nil if the credential does not expire
	announced bool      // presence has it as online
}

// rightsFor returns nil on a channel without rules.
func (c *Channel) rightsFor(id Identity, name string) *access.Rights {
	if c.settings.Access == nil {
		return nil
	}
	return c.settings.Access.For(access.Client{User: id.User, Groups: id.Groups, Name: name})
}

// rightsOf is rightsFor a session.
func (c *Channel) rightsOf(s *Session) *access.Rights {
	if c.settings.Access != nil && s.access.rights.Load() == nil {
		s.access.rights.Store(c.rightsFor(s.logon.Identity, s.logon.Name))
	}
	return s.access.rights.Load()
}

// mayLogOn comes before anything is said of the name's holder.
func (c *Channel) mayLogOn(id Identity, name string, assigned bool) *fault.Error {
	if rights := c.rightsFor(id, name); rights != nil {
		return rights.CheckLogon(assigned)
	}
	return nil
}

// acceptable is the part of admit that looks at the publisher's rights to each message. It
// stops after about the given work.
func (c *Channel) acceptable(s *Session, messages message.Block, n, maxWork int) (int, *fault.Error) {
	if c.settings.Access == nil && !c.settings.Presence {
		return n, nil
	}
	const bytesPerUnit = 32 // at worst, a whole body is read
	judge, m := access.NewJudge(c.rightsOf(s)), message.Message{Sender: s.sender()}
	for i, work := 0, 0; i < n; i++ {
		if work >= maxWork {
			return i, nil
		}
		m.Entry, messages, _ = messages.Next()
		name, err := judge.Check(&m)
		if err == nil && c.settings.Presence {
			err = c.checkNotPresence(name)
		}
		switch {
		case err != nil && i == 0:
			return 1, err
		case err != nil:
			return i, nil //nolint:nilerr // it is judged again once those before it are stored
		}
		work += 1 + len(m.Body)/bytesPerUnit
	}
	return n, nil
}

// mayAcceptAll says whether a session has the rights to all of some valid messages.
func (c *Channel) mayAcceptAll(s *Session, messages message.Block) *fault.Error {
	if err := c.mayPublish(s.logon.Identity); err != nil {
		return err
	}
	for ; len(messages) > 0 && (c.settings.Access != nil || c.settings.Presence); _, messages = messages.Cut(1) {
		if _, err := c.acceptable(s, messages, 1, everything); err != nil {
			return err
		}
	}
	return nil
}

// durableFull does not name the durable where that could be another user's secret.
func (c *Channel) durableFull(d *durable) *fault.Error {
	if c.settings.Access != nil {
		return fault.New(fault.Full, "a durable that would take the message holds its limit; drain it or raise max_messages")
	}
	return fault.New(fault.Full, "durable %q holds its limit of %d messages; drain it or raise max_messages", d.fullName(), d.policy.MaxMessages)
}

// mayUseMap says whether a session may read a map, or change it.
func (c *Channel) mayUseMap(s *Session, name string, write bool) *fault.Error {
	switch rights := c.rightsOf(s); {
	case rights != nil:
		return rights.CheckMap(name, write)
	case write:
		return c.mayPublish(s.logon.Identity)
	}
	return c.maySubscribe(s.logon.Identity)
}

// noteQuestion remembers who may answer a request.
func (c *Channel) noteQuestion(s *Session, op Op, m *message.Message) {
	if c.settings.Access == nil {
		return
	}
	if s.questions == nil {
		s.questions = map[Op]*access.Question{}
	}
	const few = 16
	if len(s.questions) > 2*len(s.asking)+few {
		maps.DeleteFunc(s.questions, func(op Op, _ *access.Question) bool { return !s.asking[op] })
	}
	s.questions[op] = c.settings.Access.Question(m)
}

// mayReply keeps a client that has seen one request from answering its asker's others.
func (c *Channel) mayReply(s *Session, to message.Address) *fault.Error {
	rights, asker := c.rightsOf(s), c.inboxes[to.Inbox]
	switch {
	case rights == nil:
		return c.maySubscribe(s.logon.Identity)
	case asker == nil || !asker.asking[Op(to.Op)]:
		return rights.CheckReading(access.Subscribing)
	}
	return rights.CheckReply(asker.questions[Op(to.Op)])
}

// A source is what a subscription reads from.
type source struct {
	typ      api.DurableType // empty for no durable
	static   bool
	selected *match.Matcher
}

// reading is Watching where nothing is taken out of a durable.
func (from source) reading() access.Reading {
	if from.typ == "" || from.typ == api.LastValue {
		return access.Watching
	}
	return access.Subscribing
}

func (from source) check(rights *access.Rights) *fault.Error {
	if from.typ == api.Shared || from.typ == api.Standard && from.static {
		return rights.CheckAll(from.selected)
	}
	return rights.CheckSome(from.reading(), from.selected)
}

func (m *member) source() source {
	switch d := m.durable; {
	case d == nil:
		return source{selected: m.filter}
	case d.typ == api.LastValue:
		return source{d.typ, d.static, match.All(d.matcher, m.backlog.matcher)}
	default:
		return source{d.typ, d.static, d.asked()}
	}
}

// mayResolve says whether a client may subscribe as r has it.
func (c *Channel) mayResolve(id Identity, client string, r Resolution, planned map[durableKey]*durable) *fault.Error {
	rights := c.rightsFor(id, client)
	if rights == nil {
		return nil
	}
	d := cmp.Or(c.durables[r.key], planned[r.key])
	switch {
	case r.Phase == PhaseNone:
		return source{selected: r.matcher}.check(rights)
	case d == nil && r.key.client != "":
		return source{r.Type, false, r.matcher}.check(rights)
	case d == nil:
		collected := r.matcher
		if r.Type == api.LastValue { // the entry for the key is the subscriber's, not the durable's
			collected, _ = r.matcher.Split(r.call.Key)
		}
		return cmp.Or(rights.CheckAll(collected), rights.CheckSome(access.Subscribing, r.matcher), mayNameGroup(rights, r.key.name))
	case d.client != "":
		return source{d.typ, false, cmp.Or(r.matcher, d.asked())}.check(rights)
	case d.typ != api.LastValue:
		return source{d.typ, d.static, d.matcher}.check(rights)
	}
	if r.agree(d, r.call) != nil && rights.CheckAll(d.matcher) != nil { // that refusal would quote the durable's matcher
		return cmp.Or(rights.CheckReading(access.Watching),
			fault.New(fault.Mismatch, "durable %q has another type, key or matcher than the call asks for; leave those out", r.call.Durable))
	}
	return source{d.typ, d.static, match.All(d.matcher, r.matcher, r.where)}.check(rights)
}

// mayNameGroup keeps a client from making the durable of an MQTT shared subscription to
// others' topics, with a matcher of its own, and so locking them out.
func mayNameGroup(rights *access.Rights, durable string) *fault.Error {
	if parts := strings.SplitN(durable, "/", 3); len(parts) == 3 && parts[0] == "$share" {
		return rights.CheckSome(access.Subscribing, match.Topic(parts[2]))
	}
	return nil
}

// maySelect says whether a topic session may have a filter.
func (c *Channel) maySelect(s *Session, selected *match.Matcher) *fault.Error {
	switch rights := c.rightsOf(s); {
	case rights == nil:
		return c.maySubscribe(s.logon.Identity)
	case s.topics != nil && !s.topics.lasting:
		return rights.CheckSome(access.Watching, selected)
	default:
		return rights.CheckSome(access.Subscribing, selected)
	}
}

// readable selects the messages that a session may watch. Nil is all of them.
func (c *Channel) readable(s *Session) *match.Matcher { return watchable(c.rightsOf(s)) }

func watchable(rights *access.Rights) *match.Matcher {
	if rights == nil {
		return nil
	}
	return rights.Readable(access.Watching)
}

// onlyWatches reports whether a session may look at a last-value durable, if at all, only
// as an observer.
func (c *Channel) onlyWatches(s *Session, d *durable) bool {
	rights := c.rightsOf(s)
	return rights != nil && d != nil && d.typ == api.LastValue && rights.CheckSome(access.Subscribing, d.matcher) != nil
}

// administers reports whether m is an administrator's look at a durable, to which no rule applies.
func (m *member) administers() bool { return m.view() != nil && m.view().administers }

// A reader is whose rights a delivery must pass when it leaves the log. The zero reader
// may read everything.
type reader struct {
	rights *atomic.Pointer[access.Rights]
	how    access.Reading
}

func (c *Channel) readerOf(m *member) reader {
	if c.rightsOf(m.session) == nil || m.administers() {
		return reader{}
	}
	var from source
	if m.durable != nil {
		from.typ = m.durable.typ
	}
	return reader{&m.session.access.rights, from.reading()}
}

// limits returns the reader's rights, or nil if they allow everything.
func (r reader) limits() *access.Rights {
	if r.rights == nil {
		return nil
	}
	if rights := r.rights.Load(); rights != nil && !rights.ReadsAll(r.how) {
		return rights
	}
	return nil
}

// passOver deals with messages that a member was handed and may not read. Its own durable
// is done with them. One that others use can hold such a message only from before its
// matcher was changed, and keeps it for them.
func (c *Channel) passOver(m *member, positions message.Ranges) {
	if d := m.durable; d == nil || d.client != "" || d.typ == api.LastValue {
		m.dispatcher.acknowledge(c, m, c.releaseWindow(m, positions), positions)
		return
	}
	m.dispatcher.release(c, m, Release{Positions: positions, Unseen: true})
	c.evict(m, fault.New(fault.Forbidden, "durable %q holds a message that user %q has no right to subscribe to", m.durable.name, m.session.logon.User))
}
