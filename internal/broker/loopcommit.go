package broker

import (
	"sync/atomic"
	"time"

	"github.com/callsign-mq/callsign/internal/core/channel"
)

// This file decides who commits what a connection loop has read, and when. As a rule the
// loop does, at the end of its round: waking the commit worker costs more than it overlaps.

const (
	// The worker commits for a client that sends pipelinedCommands in one turn. It does not
	// wait for each answer, and gains more if the loop reads on during the sync.
	pipelinedCommands = 3

	// The worker also commits after maxSlowCommits in a row that took slowCommit. A hand-off
	// then adds little.
	slowCommit     = time.Millisecond
	maxSlowCommits = 4

	// A crowd of clients that each call now and then would keep the disk syncing a few messages
	// at a time. So after a commit with crowdAnswers, the next waits until crowdInterval has
	// passed since that began. It does not wait for a client that has called twice within
	// quietTime, or has opened a window that held it back: their rates depend on the delay.
	crowdAnswers  = 8
	crowdInterval = time.Millisecond
	quietTime     = 100 * time.Millisecond
	// longestCrowdWait ends the wait if no later round does.
	longestCrowdWait = crowdInterval + crowdInterval/2
)

// A turn is what a session has done on the loop since its last DeferCommit.
type turn struct {
	lastCall uint16 // the end of the last turn with a call, in milliseconds that wrap around
	commands uint8  // up to pipelinedCommands
	called   bool   // one of them is answered
}

func (t *turn) note(cmd channel.Command) {
	t.commands, t.called = min(t.commands+1, pipelinedCommands), t.called || channel.IsAnswered(cmd)
}

// end reports whether the client pipelines, and whether it calls often.
func (t *turn) end(now time.Duration) (pipelines, frequent bool) {
	pipelines = t.commands >= pipelinedCommands
	if ms := uint16(now.Milliseconds()); t.called {
		frequent, t.lastCall = ms-t.lastCall < uint16(quietTime.Milliseconds()), ms
	}
	t.commands, t.called = 0, false
	return pipelines, frequent
}

// DeferCommit is Commit for a loop that serves many sessions in turn, with DoWithNotice. If it
// reports true, the caller must call the result's Run or Start when it has run out of input.
func (s *Session) DeferCommit() (commit DeferredCommit, deferred bool) {
	if s.engine == nil {
		return DeferredCommit{}, false
	}
	s.uncommitted.Store(false)
	c := s.engine.commits
	pipelines, frequent := s.turn.end(time.Since(c.loop.origin))
	if (frequent || pipelines) && !c.loop.hurried.Load() {
		c.loop.hurried.Store(true)
	}
	if pipelines {
		DeferredCommit{c}.Start()
	}
	return DeferredCommit{c}, !pipelines
}

// A DeferredCommit covers all that a channel's sessions have done so far. Those of one
// channel are equal.
type DeferredCommit struct{ commits *committer }

// Start leaves the work, if there is any, to the channel's commit worker. It does not wait.
func (d DeferredCommit) Start() {
	if d.commits.dueOnLoop() {
		d.commits.request()
	}
}

// Run commits, and writes the short answers, on the calling goroutine. While the channel's
// commits are slow it is Start.
func (d DeferredCommit) Run() {
	if d.commits.dueOnLoop() {
		d.commits.commitOnLoop()
	}
}

// dueOnLoop reports false if there is nothing to commit, or that is sure to be done a little later.
func (c *committer) dueOnLoop() bool {
	var busy, windowOpened bool
	c.core.look(func(core *channel.Channel) { busy, windowOpened = core.Busy(), core.WindowOpened() })
	return busy && (windowOpened || !c.loop.awaitsCrowd())
}

// commitOnLoop waits for a commit that is under way, or else the loop's requests would keep
// the worker committing for ever. Further loops go on reading meanwhile.
func (c *committer) commitOnLoop() {
	if c.loop.slowCommits.Load() >= maxSlowCommits || c.group.isDue() {
		c.request()
		return
	}
	taken := c.loop.taken.Swap(true)
	if taken {
		c.request()
		return
	}
	c.mu.Lock()
	claimed := postAll(c.storeBatch(nil))
	c.mu.Unlock()
	c.loop.taken.Store(false)
	writeDirectly(claimed)
}

// loopCommits is what the loops know of a channel's recent commits.
type loopCommits struct {
	slowCommits atomic.Int64 // in a row
	taken       atomic.Bool  // a loop holds the commit lock, or waits for it
	hurried     atomic.Bool  // the open batch has a call that must not wait for a crowd

	origin     time.Time    // of the times in turns, and of those below
	crowdUntil atomic.Int64 // zero unless the next commit may wait
	timerSetAt atomic.Int64 // the crowdUntil for which timer was last set
	timer      *time.Timer  // requests a commit
}

func (l *loopCommits) init(request func()) {
	l.origin = time.Now().Add(-quietTime) // so that no session's first call is frequent
	l.timer = time.AfterFunc(time.Hour, request)
	l.timer.Stop()
}

// note follows each commit.
func (l *loopCommits) note(began time.Time, stored bool, answers int) {
	if time.Since(began) >= slowCommit {
		l.slowCommits.Add(1)
	} else if stored {
		l.slowCommits.Store(0)
	}
	var until time.Duration
	if answers >= crowdAnswers {
		until = began.Sub(l.origin) + crowdInterval
	}
	l.crowdUntil.Store(int64(until))
}

// awaitsCrowd reports whether the next commit may wait. If so, it has made sure that one follows.
func (l *loopCommits) awaitsCrowd() bool {
	until := l.crowdUntil.Load()
	if until == 0 || l.hurried.Load() || time.Since(l.origin) >= time.Duration(until) {
		return false
	}
	if l.timerSetAt.Swap(until) != until {
		l.timer.Reset(longestCrowdWait)
	}
	return true
}
