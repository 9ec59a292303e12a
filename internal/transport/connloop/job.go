package connloop

import (
	"sync"
	"time"
)

// A Job is work that the connections of a round share, such as a commit. Equal jobs may
// be done once.
type Job interface {
	// Run does the job, or has it done. It should wait for no more than about a millisecond.
	Run()
	// Start has the job done on another goroutine. It must not wait.
	Start()
}

// jobCheckInterval is how often a job that the loop runs is looked at. One that is seen
// twice loses the loop.
const jobCheckInterval = 4 * time.Millisecond

// finishRound does the round's jobs, and reports whether the caller still runs the loop.
// Several run side by side. A single one is run here, since waking another thread for it,
// and being woken for each message meanwhile, takes longer than the job.
func (p *poller) finishRound() (stillLoop bool) {
	if len(p.jobs) == 1 {
		job := p.jobs[0]
		p.forgetJobs()
		return p.guard.run(job)
	}
	for _, job := range p.jobs {
		job.Start()
	}
	p.forgetJobs()
	return true
}

func (p *poller) forgetJobs() {
	clear(p.jobs)
	p.jobs = p.jobs[:0]
}

// A jobGuard gives the loop to another goroutine if a job takes long. Setting a timer for
// each job would wake a thread each time, so one timer repeats for as long as jobs come.
type jobGuard struct {
	takeOver func()

	mu       sync.Mutex
	begun    uint64 // counts the jobs
	running  uint64 // the job that holds the loop, or zero
	seen     uint64 // begun, at the last check
	checking bool
}

func (g *jobGuard) run(job Job) (stillLoop bool) {
	number := g.begin()
	job.Run()

	g.mu.Lock()
	defer g.mu.Unlock()
	if g.running != number {
		return false
	}
	g.running = 0
	return true
}

func (g *jobGuard) begin() (number uint64) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.begun++
	g.running = g.begun
	if !g.checking {
		g.checking, g.seen = true, g.begun
		time.AfterFunc(jobCheckInterval, g.check)
	}
	return g.begun
}

func (g *jobGuard) check() {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.seen != g.begun {
		g.seen = g.begun
		time.AfterFunc(jobCheckInterval, g.check)
		return
	}
	g.checking = false
	if g.running != 0 {
		g.running = 0
		go g.takeOver()
	}
}
