package channel

import (
	"slices"

	"github.com/callsign-mq/callsign/internal/base/api"
	"github.com/callsign-mq/callsign/internal/base/fault"
	"github.com/callsign-mq/callsign/internal/base/limit"
	"github.com/callsign-mq/callsign/internal/core/match"
)

const (
	// filterWork is the cost of adding or removing a filter, besides that of its text.
	filterWork = 10 * changeWork
	// joinedWindow is the window for a filter's Durable. It leaves most of a shared durable's
	// backlog to whichever member is ready.
	joinedWindow = 256
)

// filterProgress is how far an AddFilters has got.
type filterProgress struct {
	prepared []preparedFilter
	results  []FilterResult
	scan     *retainedScan // for the last filter that has a result
	history  *historyStep  // has been read for the first filter that has none
}

// A preparedFilter is the slow part of adding a filter, done without the lock.
type preparedFilter struct {
	FilterRequest
	matcher *match.Matcher
	ahead   *subscribeAhead // with a Durable
	err     *fault.Error
}

func (cmd AddFilters) handle(c *Channel, s *Session) {
	t := c.topicSessionOf(s)
	if t == nil {
		return
	}
	if cmd.progress == nil {
		client, tombstones := s.logon.Name, c.tombstoneCount > 0
		c.unfinished = func() Command {
			cmd.progress = &filterProgress{prepared: c.prepareFilters(cmd.Filters, client, tombstones)}
			return cmd
		}
		return
	}
	p := cmd.progress
	if p.history != nil {
		p.prepared[len(p.results)].err, p.history = c.addHistory(p.history), nil
	}
	for work := 0; p.scan != nil || len(p.results) < len(p.prepared); {
		if work >= sliceWork {
			c.unfinished = func() Command { return cmd }
			return
		}
		if p.scan != nil {
			work += c.queueRetained(t, p.scan)
			if p.scan.done {
				p.scan = nil
			}
			continue
		}
		next := &p.prepared[len(p.results)]
		isNew := t.filters.find(next.Name) == nil
		read, err := c.addFilter(t, next)
		if read != nil {
			c.unfinished = func() Command {
				p.history = read()
				return cmd
			}
			return
		}
		p.results, work = append(p.results, FilterResult{next.Guarantee, err}), work+filterWork+next.bytes()
		if err == nil && next.Durable == "" && (next.Retained == RetainedAlways || next.Retained == RetainedIfNew && isNew) {
			p.scan = &retainedScan{name: next.Name, filter: next.Topic, below: c.head}
		}
	}
	c.send(s, FiltersAdded{cmd.Op, p.results})
}

// prepareFilters may be called while the channel is in use.
func (c *Channel) prepareFilters(requests []FilterRequest, client string, tombstones bool) []preparedFilter {
	prepared := make([]preparedFilter, len(requests))
	for i, request := range requests {
		p := &prepared[i]
		p.FilterRequest = FilterRequest{request.clone(), request.Retained}
		p.matcher, p.err = p.compile()
		if p.Durable != "" && p.err == nil {
			p.Guarantee = min(p.Guarantee, AtLeastOnce)
			p.ahead = c.readAheadFor(client, p.call(p.matcher), tombstones)
		}
	}
	return prepared
}

func (f *Filter) call(m *match.Matcher) Call {
	call := Call{Durable: f.Durable, Type: f.Type, Key: f.Key}
	if m != nil {
		call.Matcher = m.String()
	}
	return call
}

func (c *Channel) addFilter(t *topicSession, p *preparedFilter) (read historyRead, err *fault.Error) {
	old := t.filters.find(p.Name)
	p.Temporary = p.Temporary && !c.isPermanent(p.Durable)
	if err := c.checkFilter(t, p, old); err != nil {
		return nil, err
	}
	f := c.scopedFilter(t, p.Filter, p.matcher)
	changes := old == nil || old.Filter != f.Filter || old.scope != f.scope
	if lacks, why := c.lacksStateRoom(f.bytes()); lacks && changes && t.lasting {
		return nil, fault.New(fault.Full, "there is no room for the filter %.300q: %s", p.Name, c.full(why).Reason)
	}
	if f.Durable != "" {
		read, err = c.joinAnew(t, f, old, p.ahead)
	} else {
		err = c.attachStream(t)
	}
	if read != nil || err != nil || !changes {
		return read, err
	}
	c.recordFilter(t, f, &filterSet{t.key, f})
	if f.Durable == "" {
		c.updateTable(t, f, old)
		c.releaseAllIDs(t)
	}
	return nil, nil
}

func (c *Channel) checkFilter(t *topicSession, p *preparedFilter, old *filter) *fault.Error {
	switch {
	case p.err != nil:
		return p.err
	case t.broken:
		return fault.New(fault.Deleted, "the session's durable has been deleted; connect again")
	case old != nil && old.Durable != p.Durable:
		return fault.New(fault.Mismatch, "the filter %.300q leads to another durable; remove it first", p.Name)
	case old == nil && len(t.filters) >= limit.Filters:
		return fault.New(fault.Limit, "a session may have %d filters", limit.Filters)
	case old == nil && p.Durable != "" && t.joining >= limit.JoinedFilters:
		return fault.New(fault.Limit, "a session may have %d filters that lead to other durables", limit.JoinedFilters)
	case (old == nil || old.Filter != p.Filter) && t.textBytes+p.bytes() > limit.FilterBytes:
		return fault.New(fault.Limit, "a session's filters may have %d bytes, with removed ones whose messages are not acknowledged", limit.FilterBytes)
	case p.Durable != "":
		return nil
	}
	return c.maySelect(t.conn.session, p.matcher)
}

func (c *Channel) leaveJoined(t *topicSession, name string) {
	s := t.conn.session
	if m := s.members[t.conn.joined[name]]; m != nil {
		c.detach(m, false)
		c.send(s, Left{Sub: m.sub})
	}
	delete(t.conn.joined, name)
}

// isPermanent reports whether a common durable exists and is not a temporary one.
func (c *Channel) isPermanent(name string) bool {
	d := c.durables[durableKey{name: name}]
	return d != nil && c.topics.joins[name] == 0 && !d.keptForDeadLetters()
}

// keptForDeadLetters reports whether d is a temporary durable that no filter has any more.
func (d *durable) keptForDeadLetters() bool { return d.retired && !d.static }

// setRetired makes a temporary durable stop collecting, or collect again.
func (c *Channel) setRetired(d *durable, retired bool) {
	def, policy := *d.definition, *d.policy
	def.retired = retired
	c.define(def)
	c.setPolicy(d, policy)
}

// removeIfUnjoined deletes the temporary durable of a filter that is gone, unless it has another use.
func (c *Channel) removeIfUnjoined(f *filter) {
	if !f.Temporary || c.topics.joins[f.Durable] > 0 {
		return
	}
	switch d := c.durables[durableKey{name: f.Durable}]; {
	case d == nil || len(d.subscribers()) > 0:
	case d.dead.Empty():
		c.remove(d, LostToSessionEnd, "no session has a filter for it any more")
	default:
		c.catchUp(&d.backlog)
		c.drop(d, LostToSessionEnd, c.allPositions())
		c.setRetired(d, true)
		c.env.Logger.Warn("no session has a filter for the durable any more; it collects nothing, and stays for its dead letters",
			"durable", d.fullName(), "dead_letters", d.dead.Len())
	}
}

func (cmd RemoveFilters) handle(c *Channel, s *Session) {
	t := c.topicSessionOf(s)
	if t == nil {
		return
	}
	for work := 0; len(cmd.found) < len(cmd.Names); work += filterWork {
		if work >= sliceWork {
			c.unfinished = func() Command { return cmd }
			return
		}
		f := t.filters.find(cmd.Names[len(cmd.found)])
		cmd.found = append(cmd.found, f != nil)
		if f == nil {
			continue
		}
		c.recordFilter(t, f, &filterRemoved{t.key, f.Name})
		if f.Durable == "" {
			c.updateTable(t, nil, f)
		} else {
			c.leaveJoined(t, f.Name)
			c.removeIfUnjoined(f)
		}
	}
	c.flushAcks()
	c.send(s, FiltersRemoved{cmd.Op, cmd.found})
}

// attachStream gives the connection its subscription to the session's backlog, which it
// makes if need be.
func (c *Channel) attachStream(t *topicSession) *fault.Error {
	s := t.conn.session
	if s.members[StreamSub] != nil {
		return nil
	}
	m := &member{session: s, sub: StreamSub, window: StreamIDs, ignoresGaps: true}
	if t.lasting {
		r, err := c.resolveStream(s)
		if err != nil {
			return err
		}
		c.attach(m, r)
	} else {
		if t.backlog == nil {
			t.backlog = &backlog{filtered: true}
		}
		m.backlog, m.dispatcher, t.backlog.members = t.backlog, streamDispatcher{}, []*member{m}
		c.private[t.backlog] = true
	}
	if s.members == nil {
		s.members = map[SubID]*member{}
	}
	s.members[StreamSub] = m
	c.setWakeOnPublish(m.backlog)
	c.schedule(m)

	start := TableUpdate{name: s.logon.Name}
	for _, f := range slices.Concat(t.past, t.filters) {
		if f.Durable == "" {
			start.changes = append(start.changes, filterSpan{f, f.until, true})
		}
	}
	t.conn.mode = streamMode{}
	c.send(s, start)
	return nil
}

// resolveStream makes a session's durable depend on the settings as any standard one does.
func (c *Channel) resolveStream(s *Session) (Resolution, *fault.Error) {
	key := streamKey(s.logon.Name)
	if c.durables[key] != nil {
		return Resolution{Exists: true, key: key}, c.maySelect(s, nil)
	}
	call := Call{Durable: streamName}
	if c.settings.Templates[DefaultTemplate].Type != api.Standard {
		call.Type = api.Standard
	}
	r, err := c.locate(s.logon.Name, call, nil)
	r.key, r.Type, r.Durable = key, api.Standard, key.fullName()
	switch {
	case err != nil:
		return r, err
	case len(c.byID) >= limit.Durables:
		return r, fault.New(fault.Limit, "the channel has its limit of %d durables; delete some", limit.Durables)
	}
	return r, c.roomForDurable(r)
}

// updateTable tells the connection's FilterTable of a change. Either filter may be nil.
func (c *Channel) updateTable(t *topicSession, added, retired *filter) {
	var update TableUpdate
	if retired != nil {
		update.changes = append(update.changes, filterSpan{retired, retired.until, retired.until != 0})
	}
	if added != nil {
		update.changes = append(update.changes, filterSpan{added, 0, true})
	}
	if s := t.conn.session; s.members[StreamSub] != nil {
		c.send(s, update)
	}
}
