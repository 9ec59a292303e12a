package broker

import (
	"maps"
	"slices"
	"sync"

	"github.com/callsign-mq/callsign/internal/base/fault"
	"github.com/callsign-mq/callsign/internal/core/channel"
)

// A sessionSet has an engine's sessions, until the last event of each has been written.
type sessionSet struct {
	mu       sync.Mutex
	sessions map[*Session]bool
	open     sync.WaitGroup
}

func (set *sessionSet) add(s *Session) {
	set.mu.Lock()
	defer set.mu.Unlock()
	if set.sessions == nil {
		set.sessions = map[*Session]bool{}
	}
	set.sessions[s] = true
	set.open.Add(1)
}

func (set *sessionSet) remove(s *Session) {
	set.mu.Lock()
	defer set.mu.Unlock()
	delete(set.sessions, s)
	set.open.Done()
}

// closeAll posts each session its last event.
func (set *sessionSet) closeAll(cause *fault.Error) {
	set.mu.Lock()
	sessions := slices.Collect(maps.Keys(set.sessions))
	set.mu.Unlock()
	for _, s := range sessions {
		s.Post(channel.Closed{Err: cause})
	}
}

// wait returns once the set is empty.
func (set *sessionSet) wait() { set.open.Wait() }
