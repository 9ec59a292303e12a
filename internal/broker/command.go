package broker

import (
	"github.com/callsign-mq/callsign/internal/base/message"
	"github.com/callsign-mq/callsign/internal/core/channel"
)

// This file has all that a session asks of its engine. Each act runs under the core's
// lock, and must not block or keep the core.

const (
	// maxOpenBytes makes commands that store something wait for the commit under way.
	maxOpenBytes = 2 << 20
	// sharedOpenBytes applies to pipelines instead, for sharedBatches after a call from a client
	// that sends no bulk. Such a call waits for two batches to be written, and a full one takes
	// a disk milliseconds.
	sharedOpenBytes = 512 << 10
	sharedBatches   = 8
	// A session counts as a pipeline for bulkCalls after a command of over inlineBytes.
	bulkCalls = 64
	// maxOpenEvents makes commands that are answered wait for it. Refusals add nothing
	// to a batch, so its size does not bound them.
	maxOpenEvents = 16 << 10
)

// An admission is the outcome of tryCommand.
type admission uint8

const (
	admitted      admission = iota
	mustWait                // nothing was done: use runCommand, where it may block
	engineStopped           // nothing was done, and the session is being told why
)

// A demand is what a command or a logon may take.
type demand struct {
	bytes    int64 // of storage
	entry    bool  // it may add a name or a durable
	answered bool
	light    bool // it is a small call, and the client sends no bulk
}

func demandOf(cmd channel.Command) demand {
	return demand{bytes: channel.RoomFor(cmd), entry: channel.MayAddDurable(cmd), answered: channel.IsAnswered(cmd)}
}

// isLight counts a command, and reports whether it is a light one. It needs the core's lock.
func (s *Session) isLight(cmd channel.Command, d demand) bool {
	_, routine := cmd.(channel.Sync) // every subscriber sends these, and does not wait
	switch {
	case d.bytes > inlineBytes:
		s.bulk = bulkCalls
	case !d.answered || routine:
	case s.bulk == 0:
		return true
	default:
		s.bulk--
	}
	return false
}

// fitsBatch reports whether the open batch can take a demand. If not, it asks for the
// commit that will change that.
func (e *engine) fitsBatch(core *channel.Channel, d demand) bool {
	most := maxOpenBytes
	if d.light {
		e.sharedUntil = core.Index() + sharedBatches
	} else if core.Index() < e.sharedUntil {
		most = sharedOpenBytes
	}
	full := d.bytes > 0 && core.OpenBytes() >= most || d.answered && core.OpenEvents() >= maxOpenEvents
	if full {
		e.commits.request()
	}
	return !full
}

// do runs act, which stores no message or value, unless the engine has stopped.
func (e *engine) do(act func(*channel.Channel)) (ran bool) { return e.core.do(act) }

// tryCommand runs act, which hands the core cmd, if that means waiting for nothing but
// the core's lock.
func (e *engine) tryCommand(s *Session, cmd channel.Command, act func(*channel.Channel)) (admission, demand) {
	d, outcome := demandOf(cmd), engineStopped
	e.core.do(func(core *channel.Channel) {
		d.light = s.isLight(cmd, d)
		if core.OpenBytes() < maxOpenBytes {
			running := core.GrowBuffers(cmd, e.core.yield)
			if !running {
				return
			}
		}
		outcome = mustWait
		if e.fitsBatch(core, d) && e.storage.hasRoom(core, d) {
			outcome = admitted
			act(core)
			e.commitIfLarge(core)
		}
	})
	return outcome, d
}

// runCommand waits until the core may take cmd, and runs act, which hands it over. That
// can take a commit, a checkpoint or a compaction. It reports false if the engine has stopped.
func (e *engine) runCommand(s *Session, cmd channel.Command, act func(*channel.Channel)) (ran bool) {
	outcome, d := e.tryCommand(s, cmd, act)
	if outcome != mustWait {
		return outcome == admitted
	}
	if d.entry {
		e.storage.prepareForEntry()
	}
	return e.runWhenAdmitted(d, act)
}

// runWhenAdmitted runs act once the core has room for a demand, or knows why it has none.
func (e *engine) runWhenAdmitted(d demand, act func(*channel.Channel)) (ran bool) {
	ready := func(core *channel.Channel) bool { return e.fitsBatch(core, d) }
	return e.storage.runWithRoom(d.bytes, ready, func(core *channel.Channel) {
		act(core)
		e.commitIfLarge(core)
	})
}

func (e *engine) commitIfLarge(core *channel.Channel) {
	if core.OpenBytes() >= earlyCommitBytes {
		e.commits.request()
	}
}

// requestCommit has the commit worker commit soon. It never blocks.
func (e *engine) requestCommit() { e.commits.request() }

// commitOrRequest commits on the calling goroutine if the batch is small, and no other
// connection is committing or likely to: it then calls before first, and has posted the
// events when it returns. Otherwise it is requestCommit, if there is anything to commit.
func (e *engine) commitOrRequest(before func()) { e.commits.commitOrRequest(before) }

// read yields the messages at the wanted positions that the log has. It may read the disk.
func (e *engine) read(want message.Ranges, visit func(message.Chunk) bool) error {
	return e.storage.Read(want, visit)
}

// logon joins a session to the core, or posts it Closed. It may block like runCommand.
func (e *engine) logon(s *Session, l channel.Logon) {
	if refusal := e.role.get().refusal(); refusal != nil {
		s.Post(channel.Closed{Err: refusal})
		return
	}
	l = e.core.readAhead(l)
	if l.Name != "" || !l.Protocol.PerRequest { // or it adds no name
		e.storage.prepareForEntry()
	}
	join := func(core *channel.Channel) {
		s.engine = e
		e.sessions.add(s)
		s.core = core.Logon(l, s)
	}
	var lacking int64
	ran := e.core.do(func(core *channel.Channel) {
		lacking = core.RoomForLogon(l)
		if lacking == 0 {
			join(core)
		}
	})
	if lacking > 0 {
		e.runWhenAdmitted(demand{bytes: lacking}, func(*channel.Channel) {})
		l = e.core.readAhead(l) // making room saves a checkpoint, which outdates what was read
		ran = e.core.do(join)
	}
	if !ran {
		s.Post(channel.Closed{Err: e.core.failure.Load()})
	}
}

// forget is called once a session's last event has been written.
func (e *engine) forget(s *Session) { e.sessions.remove(s) }
