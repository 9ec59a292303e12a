package budget

import (
	"net"
	"syscall"
	"time"

	"github.com/callsign-mq/callsign/internal/base/fault"
)

const (
	// Patience is how long a peer that makes no progress may keep others waiting.
	Patience = 3 * time.Second
	// lossPatience applies instead for as long after the system was short of memory for
	// sockets. It drops packets then, and TCP can take that long to send them again.
	lossPatience = time.Minute
	// asideAfter is how soon a sender loses its place, if it uses at most mostAsideBytes.
	// That costs it no more than a wait.
	asideAfter     = 500 * time.Millisecond
	mostAsideBytes = 1 << 20
	// inputPeriods sets the least progress of a sender: its request must be on course
	// to arrive within this many times Patience. Any progress will do for a reader.
	inputPeriods = 32
	checkEvery   = 250 * time.Millisecond
)

// The causes of an eviction. A client may connect again after either.
var (
	ErrStalledReader = fault.New(fault.Timeout, "the client read nothing for %v while others waited for the memory that it held", Patience)
	errSlowSender    = fault.New(fault.Timeout, "the client sent too little of a large request for %v while others waited for the memory that it held", Patience)
)

// A Peer is one direction of a connection. Its methods are called from any goroutine,
// and must not block.
type Peer interface {
	Flow() Flow
	// Evict ends the connection, whose owner then releases what it holds. It may be
	// called repeatedly.
	Evict(cause *fault.Error)
}

// A Flow says how one direction of a connection is getting on.
type Flow struct {
	Bytes   int64 // moved so far
	Blocked bool  // we are waiting for the peer
	Unsent  int   // bytes in the socket that have not been sent, if known
	NoRoom  bool  // the peer is known to be there, and to have no room
}

// Outflow returns the Flow to a socket, given what we have written to it and whether
// a write is under way. Where it can it asks the system, because a write to a slow
// reader returns only after megabytes have left.
func Outflow(socket net.Conn, written int64, writing bool) Flow {
	if s, ok := socket.(syscall.Conn); ok {
		if flow, known := tcpOutflow(s); known {
			return flow
		}
	}
	return Flow{Bytes: written, Blocked: writing}
}

// A Stall measures how long a peer has kept us waiting without progress.
type Stall struct {
	// Every is the time between observations, if that is more than a quarter second.
	// No longer gap counts, so a server that was itself held up blames nobody.
	Every time.Duration

	least    int64 // bytes that do not yet count as progress
	bytes    int64 // at the last progress
	observed time.Time
	lasted   time.Duration
}

// Observe takes a sample, and returns the length of the stall so far.
func (s *Stall) Observe(flow Flow) time.Duration {
	now := time.Now()
	switch {
	case s.observed.IsZero() || flow.Bytes-s.bytes > s.least:
		s.bytes, s.lasted = flow.Bytes, 0
	case flow.Blocked:
		s.lasted += min(now.Sub(s.observed), max(s.Every, checkEvery))
	}
	s.observed = now
	return s.lasted
}
