package wsconn

import (
	"runtime"
	"sync/atomic"
	"syscall"
	"time"
)

const (
	// maxTurnBytes tells a turn in a conversation from bulk, which gains nothing.
	maxTurnBytes = 4 << 10
	// minTurns is how many quick turns come before a reader starts to poll.
	minTurns = 4
)

// reads counts the reads of all connections, so that each can tell if it is alone.
var reads atomic.Uint64

// A poller decides whether a reader that finds no input tries again or sleeps.
// Waking a thread on an idle CPU can take as long as a fast disk's sync, and one
// exchange needs several such wake-ups. Polling spares them at the cost of CPU
// time, so it is kept to a process's only busy connection, while the input really
// comes within the limit.
type poller struct {
	limit    int64 // in nanoseconds; zero for never
	expected func() bool

	reads   uint64 // as our last read left it
	turns   int    // rises with each quick turn, and falls steeply with any other
	since   int64
	polling bool
	muted   bool // small input does not wake the runtime's own poller
}

// Poll lets Read spin for up to limit before it sleeps, during a quick exchange of
// small messages. If expected is not nil, Read first asks it whether input is due.
// Poll has no effect under TLS or on one CPU, and belongs to Read's goroutine.
func (c *Conn) Poll(limit time.Duration, expected func() bool) {
	if c.in.direct != nil && runtime.GOMAXPROCS(0) > 1 {
		p := &c.in.direct.poller
		p.limit, p.expected = int64(limit), expected
	}
}

func (p *poller) begin() {
	p.since = now()
	p.polling = p.turns >= minTurns && (p.expected == nil || p.expected())
}

// again reports whether to try once more. It first offers the CPU to other
// threads, since the peer may be waiting for this very one.
func (p *poller) again() bool {
	if !p.polling || reads.Load() != p.reads || now()-p.since > p.limit {
		return false
	}
	_, _, _ = syscall.RawSyscall(syscall.SYS_SCHED_YIELD, 0, 0, 0)
	return true
}

func (p *poller) end(bytes int) {
	before, limit := p.reads, p.limit
	if !p.polling {
		limit *= 2 // the wait included the very wake-ups that polling would spare
	}
	if p.reads = reads.Add(1); p.reads == before+1 && bytes <= maxTurnBytes && now()-p.since < limit {
		p.turns = min(p.turns+1, 4*minTurns)
	} else {
		p.turns /= 4
	}
}

// retry reports whether to read a socket again rather than sleep on it. Input would
// still wake the thread that sleeps on all sockets, at the sender's expense, so the
// socket is muted from the first spin until the reader next sleeps.
func (p *poller) retry(fd uintptr) bool {
	spin := p.again()
	if spin == p.muted {
		return spin
	}
	wakeAtBytes := 1
	if p.muted = spin; spin {
		wakeAtBytes = maxTurnBytes + 1
	}
	_ = syscall.SetsockoptInt(int(fd), syscall.SOL_SOCKET, syscall.SO_RCVLOWAT, wakeAtBytes) // both work, or neither
	return true                                                                              // for what came while it was muted
}
