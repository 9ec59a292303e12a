package rest

import (
	"sync"

	"github.com/callsign-mq/callsign/internal/base/fault"
)

// maxLeases bounds the fetches from shared durables that await acknowledgement.
const maxLeases = 10_000

// leases are the sessions that outlive their fetch from a shared durable. While
// such a session is a member, no other worker gets its messages, and the channel
// times it like any member.
type leases struct {
	mu        sync.Mutex
	byReceipt map[string]*session
}

func (l *leases) checkRoom() *fault.Error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if len(l.byReceipt) >= maxLeases {
		return fault.New(fault.Unavailable, "%d fetches from shared durables are waiting to be acknowledged", maxLeases)
	}
	return nil
}

// hold keeps s until it is released, or the channel takes its messages back.
func (l *leases) hold(receipt string, s *session) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.byReceipt == nil {
		l.byReceipt = map[string]*session{}
	}
	l.byReceipt[receipt] = s
	go func() {
		for !s.probed && s.ended == nil {
			s.next(nil)
		}
		s.close()
		l.mu.Lock()
		defer l.mu.Unlock()
		if l.byReceipt[receipt] == s {
			delete(l.byReceipt, receipt)
		}
	}()
}

// release follows the acknowledgement of a receipt's messages.
func (l *leases) release(receipt string) {
	l.mu.Lock()
	s := l.byReceipt[receipt]
	l.mu.Unlock()
	if s != nil {
		s.close()
	}
}
