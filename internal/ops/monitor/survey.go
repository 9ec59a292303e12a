package monitor

import (
	"sync"
	"time"

	"github.com/callsign-mq/callsign/internal/base/api"
	"github.com/callsign-mq/callsign/internal/base/message"
	"github.com/callsign-mq/callsign/internal/broker"
	"github.com/callsign-mq/callsign/internal/core/channel"
)

// A survey of many durables is used again for a time that grows with their
// number, so that surveys take a small, fixed share of one processor.
const (
	manyDurables = 2000
	askedReuse   = 20 * time.Microsecond  // for each durable
	unaskedReuse = 200 * time.Microsecond // when only the samples need it
)

// A Backlog is what one durable holds, or several.
type Backlog struct {
	Messages  int
	Bytes     uint64
	Oldest    time.Duration
	Dead      int
	Retrying  int
	StuckKeys int
}

// Backlogs sum up a channel's durables.
type Backlogs struct {
	// Total and Largest leave out last-value durables, which never drain.
	Total   Backlog
	Largest int
	Dropped uint64             // by the durables that still exist
	Static  map[string]Backlog // of the durables in the configuration; read-only
}

type survey struct {
	mu     sync.Mutex // callers wait for the survey under way, and then reuse it
	result Backlogs
	made   time.Time
}

func (s *survey) backlogs(ch *broker.Channel, durables int, reuse time.Duration) (Backlogs, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if durables < manyDurables || time.Since(s.made) >= time.Duration(durables)*reuse {
		result, err := sumUp(ch)
		if err != nil {
			return Backlogs{}, err
		}
		s.result, s.made = result, time.Now()
	}
	return s.result, nil
}

func sumUp(ch *broker.Channel) (Backlogs, error) {
	sum := Backlogs{Static: map[string]Backlog{}}
	var static []channel.DurableInfo
	oldest := []message.Position{0} // the channel's, and then those of static
	err := Walk(ch, (*channel.Channel).Durables, func(d channel.DurableInfo) bool {
		sum.Dropped += d.Dropped
		if d.Static && !d.Retired {
			static, oldest = append(static, d), append(oldest, d.Oldest)
		}
		if d.Type == api.LastValue {
			return true
		}
		sum.Total.Messages += d.Backlog
		sum.Total.Bytes += d.Bytes
		sum.Total.Dead += d.Dead
		sum.Total.Retrying += d.Retrying
		sum.Total.StuckKeys += d.StuckKeys
		sum.Largest = max(sum.Largest, d.Backlog)
		if d.Backlog > 0 && (oldest[0] == 0 || d.Oldest < oldest[0]) {
			oldest[0] = d.Oldest
		}
		return true
	})
	if err != nil {
		return sum, err
	}
	ages := Ages(ch, oldest)
	sum.Total.Oldest = ages[0]
	for i, d := range static {
		sum.Static[d.Name] = Backlog{d.Backlog, d.Bytes, ages[i+1], d.Dead, d.Retrying, d.StuckKeys}
	}
	return sum, nil
}
