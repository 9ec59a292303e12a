package broker

import "github.com/callsign-mq/callsign/internal/core/channel"

// DoWithNotice is Do for a caller that others depend on. It calls beforeWait before it
// waits for anything but the channel's lock.
func (s *Session) DoWithNotice(cmd channel.Command, beforeWait func()) {
	var rest func() channel.Command
	outcome := mustWait
	s.turn.note(cmd)
	if s.engine != nil && !channel.HasBodyForAnswer(cmd) && !s.overdrawn.Load() {
		outcome, _ = s.engine.tryCommand(s, cmd, func(core *channel.Channel) { rest = core.Do(s.core, cmd) })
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
