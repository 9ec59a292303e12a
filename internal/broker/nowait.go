package broker

import "github.com/callsign-mq/callsign/internal/core/channel"

// DoWithNotice is Do for a caller that others depend on. It calls beforeWait before it
// waits for anything but the channel's lock.
func (s *Session) DoWithNotice(cmd channel.Command, beforeWait func()) {
	var rest func() channel.Command
	outcome := mustWait
	if s.engine != nil && !channel.HasBodyForAnswer(cmd) && !s.overdrawn.Load() {
		outcome = s.engine.tryCommand(cmd, func(core *channel.Channel) { rest = core.Do(s.core, cmd) })
		s.uncommitted.Store(true)
	}
	switch {
	case outcome == mustWait:
		beforeWait()
		s.Do(cmd)
	case rest != nil:
		beforeWait()
		s.Do(rest())
	}
}

// NeedsCommit reports whether a commit has anything to do. If so, the caller must call
// Commit or RequestCommit.
func (s *Session) NeedsCommit() (needed bool) {
	if s.engine != nil {
		s.uncommitted.Store(false)
		s.engine.do(func(core *channel.Channel) { needed = core.Busy() })
	}
	return needed
}

// RequestCommit follows NeedsCommit, for a caller that must not wait. It leaves the work
// to the channel's commit worker.
func (s *Session) RequestCommit() { s.engine.requestCommit() }
