package broker

import (
	"github.com/callsign-mq/callsign/internal/channel"
	"github.com/callsign-mq/callsign/internal/message"
)

// This file has all that a session asks of its engine, besides logon and forget. Each
// act runs under the core's lock, and must not block or keep the core.

// An admission is the outcome of tryCommand.
type admission uint8

const (
	admitted      admission = iota
	mustWait                // nothing was done: use runCommand, where it may block
	engineStopped           // nothing was done, and the session has been told why
)

// do runs act, which stores no message or value, unless the engine has stopped.
func (e *engine) do(act func(*channel.Channel)) (ran bool) {
	if !e.lock() {
		return false
	}
	defer e.mu.Unlock()
	act(e.core)
	return true
}

// runCommand waits until the core may take cmd, and runs act, which hands it over. That
// can take a commit, a checkpoint or a compaction. It reports false if the engine has stopped.
func (e *engine) runCommand(cmd channel.Command, act func(*channel.Channel)) (ran bool) {
	if !e.lock() {
		return false
	}
	for e.core.OpenMail() >= 16<<10 && channel.IsAnswered(cmd) {
		e.kick()
		e.cutMade.Wait()
		if e.failure.Load() != nil {
			e.mu.Unlock()
			return false
		}
	}
	if need := channel.RoomFor(cmd); need > 0 && !e.awaitRoom(need) {
		return false
	}
	defer e.mu.Unlock()
	act(e.core)
	if e.core.OpenBytes() >= kickBytes {
		e.kick()
	}
	return true
}

// tryCommand is runCommand for a caller that may wait for nothing but the core's lock.
func (e *engine) tryCommand(cmd channel.Command, act func(*channel.Channel)) admission {
	if !e.lock() {
		return engineStopped
	}
	defer e.mu.Unlock()
	if e.core.OpenMail() >= 16<<10 && channel.IsAnswered(cmd) {
		return mustWait
	}
	if need := channel.RoomFor(cmd); need > 0 {
		if e.core.OpenBytes() >= maxOpenBytes {
			return mustWait
		}
		if f := e.files; f != nil && (f.squeezing || e.core.UnsavedBytes() > 4*unsavedBytes || need > e.core.Room() || e.channel.broker.disk.tight.Load()) {
			return mustWait
		}
	}
	act(e.core)
	if e.core.OpenBytes() >= kickBytes {
		e.kick()
	}
	return admitted
}

// requestCommit has the commit worker commit soon. It never blocks.
func (e *engine) requestCommit() { e.kick() }

// commitOrRequest commits on the calling goroutine if the batch is small, and no other
// connection is committing or likely to: it then calls before first, and has posted the
// events when it returns. Otherwise it is requestCommit, if there is anything to commit.
func (e *engine) commitOrRequest(before func()) {
	e.mu.Lock()
	busy, small := e.failure.Load() == nil && e.core.Busy(), e.core.OpenBytes() <= inlineBytes
	e.mu.Unlock()
	if !busy {
		return
	}
	if e.crowd.join() || !small || !e.committing.TryLock() {
		e.kick()
		return
	}
	defer e.committing.Unlock()
	before()
	e.crowd.gather()
	e.commit(nil)
}

// read yields the messages at the wanted positions that the log has. It may read the disk.
func (e *engine) read(want message.Ranges, visit func(message.Chunk) bool) error {
	return e.log.Read(want, visit)
}
