package broker

import (
	"sync"
	"time"
)

// A worker runs one job, never twice at once, when it is woken or at a time. It has a goroutine
// only while the job runs, since a server may have thousands of idle channels.
type worker struct {
	mu      sync.Mutex
	job     func() // nil before start and after stop
	wanted  bool   // the job is to run once more
	running bool
	timer   *time.Timer
	due     time.Time // of the timer; zero if that is not set
	ended   sync.WaitGroup
}

// start runs the job if it has been asked for already.
func (w *worker) start(job func()) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.job = job
	w.runIfWanted()
}

// wake never blocks.
func (w *worker) wake() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.wanted = true
	w.runIfWanted()
}

// wakeIn wakes w after a time, unless it is due sooner.
func (w *worker) wakeIn(wait time.Duration) {
	w.mu.Lock()
	defer w.mu.Unlock()
	due := time.Now().Add(wait)
	if w.job == nil || !w.due.IsZero() && w.due.Before(due) {
		return
	}
	w.due = due
	if w.timer == nil {
		w.timer = time.AfterFunc(wait, w.fire)
	} else {
		w.timer.Reset(wait)
	}
}

func (w *worker) fire() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.due, w.wanted = time.Time{}, true
	w.runIfWanted()
}

// The caller holds mu.
func (w *worker) runIfWanted() {
	if w.wanted && w.job != nil && !w.running {
		w.running = true
		w.ended.Go(w.run)
	}
}

func (w *worker) run() {
	for job := w.next(); job != nil; job = w.next() {
		job()
	}
}

// next returns nil, and ends the run, unless the job is wanted.
func (w *worker) next() func() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.running, w.wanted = w.wanted && w.job != nil, false
	if !w.running {
		return nil
	}
	return w.job
}

// stop waits for a run that is under way. There is no other until the next start.
func (w *worker) stop() {
	w.mu.Lock()
	w.job, w.due = nil, time.Time{}
	if w.timer != nil {
		w.timer.Stop()
	}
	w.mu.Unlock()
	w.ended.Wait()
}
