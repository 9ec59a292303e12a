package budget

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/callsign-mq/callsign/internal/base/fault"
	"github.com/callsign-mq/callsign/internal/testing/testkit"
)

// A stalledPeer sends nothing until it is evicted.
type stalledPeer struct{ evict context.CancelFunc }

func (stalledPeer) Flow() Flow           { return Flow{Blocked: true} }
func (p stalledPeer) Evict(*fault.Error) { p.evict() }

const uploadBytes = 2 << 20

// stallUploads returns once n stalled uploads hold or wait for memory.
func stallUploads(t *testing.T, b *Budget, n int) {
	for range n {
		ctx, evict := context.WithCancel(t.Context())
		go func() {
			grant, _ := b.Input(ctx, uploadBytes, stalledPeer{evict})
			<-ctx.Done()
			grant.Release()
		}()
	}
	synctest.Wait()
}

func TestAWaitDoesNotGrowWithTheStalledUploadsAheadOfIt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := New()
		stallUploads(t, b, 1000)
		for range 5 {
			began := time.Now()
			grant, err := b.Input(t.Context(), 300<<10, &steadyPeer{waitsForUs: true})
			testkit.Must(t, err)
			grant.Release()
			if waited := time.Since(began); waited > Patience+time.Second {
				t.Fatalf("it waited %v", waited)
			}
		}
	})
}

func TestLaterStalledUploadsDoNotStarveAnEarlierWaiter(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := New()
		stallUploads(t, b, mediumInBytes/uploadBytes)
		served := make(chan struct{})
		go func() {
			if grant, err := b.Input(t.Context(), uploadBytes, &steadyPeer{waitsForUs: true}); err == nil {
				grant.Release()
				close(served)
			}
		}()
		synctest.Wait()
		stallUploads(t, b, 1000)
		select {
		case <-served:
		case <-time.After(Patience + time.Second):
			t.Error("the first waiter was not served in the first round")
		}
	})
}
