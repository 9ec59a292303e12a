package cluster

import (
	"sync"
	"testing"
	"testing/synctest"
	"time"
)

func TestUploadsTakeTurnsUnlessTheyStall(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		q, began := newUploadQueue(2, 5*time.Second), time.Now()
		var uploads sync.WaitGroup
		for range 20 {
			uploads.Go(func() {
				defer q.await(t.Context())()
				time.Sleep(2 * time.Second)
			})
		}
		uploads.Wait()
		if took := time.Since(began); took != 20*time.Second {
			t.Errorf("20 uploads of 2s took %v, two at a time", took)
		}

		q.await(t.Context())
		q.await(t.Context())
		began = time.Now()
		q.await(t.Context())()
		if took := time.Since(began); took != q.stall || len(q.turns) != 2 {
			t.Errorf("behind two stalled uploads, one waited for %v and left %d turns taken", took, len(q.turns))
		}
	})
}
