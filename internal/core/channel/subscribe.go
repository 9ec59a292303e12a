package channel

import (
	"fmt"
	"slices"

	"github.com/callsign-mq/callsign/internal/base/api"
	"github.com/callsign-mq/callsign/internal/base/fault"
	"github.com/callsign-mq/callsign/internal/base/limit"
	"github.com/callsign-mq/callsign/internal/base/message"
)

func (cmd Subscribe) handle(c *Channel, s *Session) {
	if s.members[cmd.Sub] != nil {
		c.Logoff(s, fault.New(fault.Protocol, "subscription number %d is in use", cmd.Sub))
		return
	}
	if cmd.ahead == nil && c.needsReadingAhead(cmd.Call) {
		client, tombstones := s.logon.Name, c.tombstoneCount > 0
		c.unfinished = func() Command {
			cmd.ahead = c.readAheadFor(client, cmd.Call, tombstones)
			return cmd
		}
		return
	}
	answer := Subscribed{Sub: cmd.Sub}
	answer.Err = c.subscribe(s, cmd, &answer)
	if c.unfinished == nil {
		c.answerSubscribe(s, answer)
	}
}

// subscribeAhead is the slow part of a Subscribe, done without the lock.
type subscribeAhead struct {
	matcher    parsedMatcher
	tombstones [2]storedEntry // of the client's own durable, and of a common one
	start      message.Position
	startErr   error

	created, readsHistory bool // see awaitHistory
}

func (c *Channel) needsReadingAhead(call Call) bool {
	return len(call.Matcher)+len(call.Where) > largeBytes || call.From.Kind == api.FromTime || call.Durable != "" && c.tombstoneCount > 0
}

func (c *Channel) readAheadFor(client string, call Call, tombstones bool) *subscribeAhead {
	ahead := &subscribeAhead{matcher: call.parseMatchers()}
	if call.From.Kind == api.FromTime {
		ahead.start, ahead.startErr = c.env.History.PositionAt(call.From.Time.UnixMicro())
	}
	if tombstones && len(call.Durable) <= limit.NameBytes {
		ahead.tombstones = [2]storedEntry{c.readEntry(tombstoneKey(client, call.Durable)), c.readEntry(tombstoneKey("", call.Durable))}
	}
	return ahead
}

func (c *Channel) subscribe(s *Session, cmd Subscribe, answer *Subscribed) *fault.Error {
	if len(s.members) >= limit.Subscriptions {
		return fault.New(fault.Limit, "a connection may have %d subscriptions", limit.Subscriptions)
	}
	ahead := cmd.ahead
	if ahead == nil {
		ahead = &subscribeAhead{matcher: cmd.parseMatchers()}
	}
	r, err := c.resolve(s.logon.Identity, s.logon.Name, cmd.Call, ahead.matcher, nil)
	if err != nil {
		return err
	}
	if cmd.MustExist && !r.Exists {
		return fault.New(fault.Deleted, "durable %q has been deleted", r.Durable)
	}
	if cmd.NotOwned && r.key.client != "" {
		return fault.New(fault.NameRequired, "standard durable %q would belong to an assigned name, so the next run could not find it", cmd.Durable)
	}
	if err := c.roomForDurable(r); err != nil {
		return err
	}
	m := &member{session: s, sub: cmd.Sub, window: clampWindow(cmd.Window), paused: cmd.Paused, ignoresGaps: cmd.IgnoresGaps, acksGaps: cmd.AcksGaps, serial: cmd.Serial}
	if r.Phase == PhaseNone {
		start, err := c.startOf(cmd.From, ahead)
		if err != nil {
			return err
		}
		replayDispatcher{}.attach(c, m, r.matcher, start)
		answer.After = start - 1
	} else {
		tombstone := ahead.tombstones[0]
		if r.key.client == "" {
			tombstone = ahead.tombstones[1]
		}
		defer c.useEntry(tombstone)()
		cmd.ahead = ahead
		waits, err := c.awaitHistory(s, cmd, r)
		if waits || err != nil {
			return err
		}
		if c.onlyWatches(s, c.durables[r.key]) {
			c.attachObserver(m, &r)
		} else {
			c.attach(m, r)
		}
		answer.Durable, answer.Type, answer.Created, answer.Warning = r.Durable, r.Type, !r.Exists || ahead.created, r.Warning
		answer.Key, answer.Rewinds = m.durable.keyField, m.durable.rewinds
	}
	if s.members == nil {
		s.members = map[SubID]*member{}
	}
	s.members[m.sub] = m
	c.rescope(m)
	c.setWakeOnPublish(m.backlog)
	c.schedule(m)
	return nil
}

func (c *Channel) create(s *Session, r Resolution) {
	def := r.definition(c.lastDurable + 1)
	def.creator, def.scope = s.logon.User, c.durableScope(s, r.key, r.matcher)
	c.recordSync(&defined{def, c.uptimeNow()})
	c.setPolicy(c.durables[r.key], c.settings.Templates[r.Template].Policy)
}

// attach joins a member to a durable, which it makes if need be.
func (c *Channel) attach(m *member, r Resolution) {
	if !r.Exists {
		c.create(m.session, r)
	}
	if r.Warning != "" {
		c.env.Logger.Warn("doubtful subscription", "name", m.session.logon.Name, "warning", r.Warning)
	}
	d := c.durables[r.key]
	if d.keptForDeadLetters() {
		c.setRetired(d, false)
	}
	c.excuseOwnGap(d, m.session.logon.Name)
	m.durable, m.dispatcher = d, d.dispatcher
	if r.call.isView() {
		d.values.attachView(c, m, &r)
	} else {
		d.dispatcher.attach(c, m, r.keys)
	}
	if !d.attended {
		c.recordLazy(&attended{d.id, true, c.uptimeNow()})
		c.setIdleDeadline(d)
	}
	c.expireMessages(d)
}

func (cmd Leave) handle(c *Channel, s *Session) {
	answer := Left{Sub: cmd.Sub}
	if m := s.members[cmd.Sub]; m != nil {
		if cmd.Exact {
			unseen, _ := slices.Clone(m.held).Remove(cmd.Seen)
			m.dispatcher.release(c, m, Release{Positions: unseen, Unseen: true})
		}
		c.detach(m, true)
		if cmd.Delete && m.durable != nil {
			answer.Err = c.unsubscribe(s, m.durable, true)
		}
	}
	c.flushAcks()
	c.send(s, answer)
}

// unsubscribe deletes or empties a durable. Others are told what they have lost, unless
// it was the caller's own, or a dynamic one of which the caller was the last subscriber.
func (c *Channel) unsubscribe(s *Session, d *durable, wasAttached bool) *fault.Error {
	l := s.logon
	if err := c.mayDelete(l.Identity, d); err != nil {
		c.env.Logger.Warn("unsubscribe refused; the durable stays", "durable", d.fullName(), "name", l.Name, "user", l.User)
		return err
	}
	if n := len(d.subscribers()); n > 0 {
		return fault.New(fault.InUse, "durable %q stays, with what it holds, because other subscribers are attached (%d)", d.fullName(), n)
	}
	why := fmt.Sprintf("unsubscribed by name %q, user %q", l.Name, l.User)
	switch {
	case d.static && !d.retired:
		if d.droppedAcked == d.dropped && d.absence == "" {
			d.causedBy = l.Name
		} else if d.causedBy != l.Name {
			d.causedBy = ""
		}
		c.empty(d, LostToUnsubscribe, why)
	case d.client == "" && !wasAttached && c.unreported(d) > 0:
		c.removeUnannounced(d, LostToUnsubscribe, why, l.Name)
	default:
		c.remove(d, LostToUnsubscribe, why)
	}
	return nil
}

func (cmd Unsubscribe) handle(c *Channel, s *Session) {
	err := c.once(s, cmd.Op, func() *fault.Error {
		if err := c.maySubscribe(s.logon.Identity); err != nil {
			return err
		}
		call := Call{Durable: cmd.Durable, Type: cmd.Type}
		r, err := c.locate(s.logon.Name, call, nil)
		if err != nil {
			return err
		}
		d := c.durables[r.key]
		r.Durable = r.key.fullName()
		if d == nil {
			return fault.New(fault.NotFound, "there is no %s durable %q", r.Type, r.Durable)
		}
		if err := r.agree(d, call); err != nil {
			return err
		}
		wasAttached := false
		for _, m := range slices.Clone(d.subscribers()) {
			if m.session == s {
				wasAttached = true
				c.evict(m, fault.New(fault.Deleted, "this client has unsubscribed from durable %q", r.Durable))
			}
		}
		return c.unsubscribe(s, d, wasAttached)
	})
	c.send(s, Result{Op: cmd.Op, Kind: OfUnsubscribe, Err: err})
}
