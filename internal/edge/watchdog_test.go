package edge

import (
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/callsign-mq/callsign/internal/base/fault"
)

// A talker is heard all the time until a moment, and never after.
type talker struct {
	until    time.Time
	onBeat   func()
	onExpiry func(*fault.Error)
}

func (p talker) silence() time.Duration    { return max(time.Since(p.until), 0) }
func (p talker) beat() time.Duration       { p.onBeat(); return 5 * time.Second }
func (p talker) expire(cause *fault.Error) { p.onExpiry(cause) }

// watch returns the seconds at which a watchdog beat and expired.
func watch(t *testing.T, talks, stopAfter time.Duration) (beats, expiries []int) {
	synctest.Test(t, func(t *testing.T) {
		var mu sync.Mutex
		start := time.Now()
		note := func(list *[]int) {
			mu.Lock()
			defer mu.Unlock()
			*list = append(*list, int(time.Since(start).Seconds()))
		}
		var w watchdog
		w.start(talker{start.Add(talks),
			func() { note(&beats) },
			func(cause *fault.Error) {
				note(&expiries)
				if cause.Code != fault.Timeout {
					t.Errorf("expired with %v", cause)
				}
			}}, Heartbeat{Interval: 5 * time.Second, Timeout: 12 * time.Second})
		time.Sleep(stopAfter)
		w.stop()
		time.Sleep(time.Hour)
	})
	return beats, expiries
}

func TestAWatchdogBeatsUntilThePeerHasBeenSilentForTheTimeout(t *testing.T) {
	beats, expiries := watch(t, 11*time.Second, time.Hour)
	if !slices.Equal(beats, []int{5, 10, 15, 20}) || !slices.Equal(expiries, []int{23}) {
		t.Errorf("beats at %v and expiries at %v", beats, expiries)
	}
}

func TestAStoppedWatchdogDoesNothing(t *testing.T) {
	if beats, expiries := watch(t, 0, 7*time.Second); !slices.Equal(beats, []int{5}) || expiries != nil {
		t.Errorf("beats at %v and expiries at %v", beats, expiries)
	}
}

func TestAWatchdogThatWasHeldUpGivesThePeerTimeToBeHeard(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const pause = 30 * time.Second
		var w watchdog
		start, expired := time.Now(), make(chan time.Duration)
		w.start(talker{start.Add(-pause), func() {}, func(*fault.Error) { expired <- time.Since(start) }}, DefaultNativeHeartbeat)
		w.mu.Lock()
		w.nextTick -= pause
		w.mu.Unlock()
		if got, want := <-expired, DefaultNativeHeartbeat.Interval+catchUpTime; got != want {
			t.Errorf("expired after %v, want %v", got, want)
		}
	})
}
