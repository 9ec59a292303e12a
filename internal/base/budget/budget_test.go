package budget

import (
	"context"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/callsign-mq/callsign/internal/base/fault"
	"github.com/callsign-mq/callsign/internal/testing/testkit"
)

// A steadyPeer moves bytes at a fixed rate.
type steadyPeer struct {
	bytesPerSecond float64
	waitsForUs     bool
	unsent         int
	began          time.Time

	mu      sync.Mutex
	evicted bool
}

func (p *steadyPeer) Flow() Flow {
	return Flow{Bytes: int64(time.Since(p.began).Seconds() * p.bytesPerSecond), Blocked: !p.waitsForUs, Unsent: p.unsent}
}

func (p *steadyPeer) Evict(*fault.Error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.evicted = true
}

func (p *steadyPeer) wasEvicted() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.evicted
}

type ask func(*Budget, context.Context, int, Peer) (*Grant, error)

func TestOnlyAPeerThatKeepsOthersWaitingIsEvicted(t *testing.T) {
	for name, c := range map[string]struct {
		ask             ask
		peer            *steadyPeer
		wanted, evicted bool
	}{
		"a stalled sender":                    {(*Budget).Input, &steadyPeer{}, true, true},
		"a trickling sender":                  {(*Budget).Input, &steadyPeer{bytesPerSecond: 1000}, true, true},
		"a steady sender":                     {(*Budget).Input, &steadyPeer{bytesPerSecond: 1 << 20}, true, false},
		"a sender that waits for the server":  {(*Budget).Input, &steadyPeer{waitsForUs: true}, true, false},
		"a stalled sender in nobody's way":    {(*Budget).Input, &steadyPeer{}, false, false},
		"a stalled reader":                    {(*Budget).Output, &steadyPeer{}, true, true},
		"a reader that takes a byte a second": {(*Budget).Output, &steadyPeer{bytesPerSecond: 1}, true, false},
	} {
		synctest.Test(t, func(t *testing.T) {
			b := New()
			c.peer.began = time.Now()
			_, err := c.ask(b, t.Context(), largeInBytes, c.peer)
			testkit.Must(t, err)
			if c.wanted {
				go func() { _, _ = c.ask(b, t.Context(), largeInBytes, &steadyPeer{}) }()
			}
			time.Sleep(Patience)
			early := c.peer.wasEvicted()
			time.Sleep(time.Minute)
			if early || c.peer.wasEvicted() != c.evicted {
				t.Errorf("%s: evicted is %v at first, and then %v", name, early, c.peer.wasEvicted())
			}
		})
	}
}

func TestItemsOfOneSizeAreServedInOrderAndDoNotHoldUpSmallerOnes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b, peer := New(), &steadyPeer{waitsForUs: true}
		first, err := b.Input(t.Context(), largeInBytes, peer)
		testkit.Must(t, err)
		served := make(chan int, 4)
		givesUp, cancel := context.WithCancel(t.Context())
		for i, ctx := range []context.Context{t.Context(), givesUp, t.Context()} {
			go func() {
				if grant, err := b.Input(ctx, largeInBytes-i, peer); err == nil {
					served <- i
					grant.Release()
				}
			}()
			synctest.Wait()
		}
		_, err = b.Input(t.Context(), mediumItemBytes, peer)
		testkit.Must(t, err)
		cancel()
		synctest.Wait()
		served <- -1
		first.Release()
		first.Release()
		if got := []int{<-served, <-served, <-served}; !slices.Equal(got, []int{-1, 0, 2}) {
			t.Errorf("the order was %v", got)
		}
		synctest.Wait()
		if b.largeIn.used != 0 {
			t.Errorf("%d bytes are still in use", b.largeIn.used)
		}
	})
}

func TestAReaderGetsNoGrantUntilItHasTakenWhatItsSocketHolds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		peer := &steadyPeer{bytesPerSecond: 100, unsent: 1000, began: time.Now()}
		_, err := New().Output(t.Context(), 1<<20, peer)
		if waited := time.Since(peer.began); err != nil || waited < 10*time.Second || waited > 11*time.Second {
			t.Errorf("got %v after %v", err, waited)
		}
	})
}

func TestASenderThatStallsEarlyLosesOnlyItsPlace(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b, stalled := New(), &steadyPeer{}
		first, err := b.Input(t.Context(), largeInBytes, stalled)
		testkit.Must(t, err)
		testkit.Must(t, first.Use(t.Context(), NextBuffer(Allowance, largeInBytes)))
		second, err := b.Input(t.Context(), largeInBytes, &steadyPeer{waitsForUs: true})
		testkit.Must(t, err)

		began := time.Now()
		time.AfterFunc(time.Minute, second.Release)
		testkit.Must(t, first.Use(t.Context(), largeInBytes))
		if waited := time.Since(began); waited != time.Minute || stalled.wasEvicted() || !b.aside.Has(asideBytes) {
			t.Errorf("it waited %v; evicted is %v; %d bytes are free aside", waited, stalled.wasEvicted(), b.aside.free.Load())
		}
	})
}

func TestASenderIsNotBlamedForPacketsThatTheSystemDrops(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b, stalled := New(), &steadyPeer{}
		b.AllowForLoss(func() bool { return true })
		_, err := b.Input(t.Context(), largeInBytes, stalled)
		testkit.Must(t, err)
		go func() { _, _ = b.Input(t.Context(), largeInBytes, &steadyPeer{}) }()
		time.Sleep(lossPatience - time.Second)
		early := stalled.wasEvicted()
		time.Sleep(2 * time.Second)
		if early || !stalled.wasEvicted() {
			t.Errorf("evicted is %v at first, and then %v", early, stalled.wasEvicted())
		}
	})
}
