package broker

import "github.com/callsign-mq/callsign/internal/channel"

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

// RequestCommit is Commit for a caller that must not wait. It leaves the work to the
// channel's commit worker.
func (s *Session) RequestCommit() {
	e := s.engine
	if e == nil {
		return
	}
	s.uncommitted.Store(false)
	busy := false
	e.do(func(core *channel.Channel) { busy = core.Busy() })
	if busy {
		e.requestCommit()
	}
}
