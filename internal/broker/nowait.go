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

// DeferCommit is Commit for a caller that serves many sessions in turn. It must call the
// result's Run or Start when it has run out of input.
func (s *Session) DeferCommit() DeferredCommit {
	if s.engine == nil {
		return DeferredCommit{}
	}
	s.uncommitted.Store(false)
	return DeferredCommit{s.engine.commits}
}

// A DeferredCommit covers all that a channel's sessions have done so far. Those of one
// channel are equal.
type DeferredCommit struct{ commits *committer }

// Start leaves the work, if there is any, to the channel's commit worker. It does not wait.
func (d DeferredCommit) Start() {
	if d.commits != nil && d.commits.busy() {
		d.commits.request()
	}
}

// Run commits, and writes the short answers, on the calling goroutine. While the channel's
// commits are slow it is Start.
func (d DeferredCommit) Run() {
	if d.commits != nil && d.commits.busy() {
		d.commits.commitOnLoop()
	}
}
