package callsign_test

import (
	"context"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/callsign-mq/callsign"
)

func joinJobs(t testing.TB, url string, opts ...callsign.SubscribeOption) *callsign.Subscription {
	t.Helper()
	return subscribe(t, connect(t, url), append(opts, callsign.Durable("jobs"), callsign.Type(callsign.Shared))...)
}

// work has the members handle messages until there have been count, and returns
// the numbers that each got.
func work(t testing.TB, members []*callsign.Subscription, count int, each time.Duration) [][]int {
	ctx, finish := context.WithCancel(patient(t))
	defer finish()
	var mu sync.Mutex
	var workers sync.WaitGroup
	shares := make([][]int, len(members))
	for i, member := range members {
		workers.Go(func() {
			for m, err := range member.Messages(ctx) {
				if err != nil {
					return
				}
				time.Sleep(each)
				mu.Lock()
				shares[i] = append(shares[i], numberOf(m.Body))
				count--
				if count == 0 {
					finish()
				}
				mu.Unlock()
			}
		})
	}
	workers.Wait()
	return shares
}

func TestEachJobGoesToOneMember(t *testing.T) {
	t.Parallel()
	r := startRig(t, "")
	members := []*callsign.Subscription{joinJobs(t, r.url), joinJobs(t, r.url), joinJobs(t, r.url)}
	publish(t, connect(t, r.url), 1, 30_000)
	wantNumbers(t, slices.Sorted(slices.Values(slices.Concat(work(t, members, 30_000, 0)...))), span(1, 30_000))
}

func TestTheFirstMemberDoesNotHoardSlowJobs(t *testing.T) {
	t.Parallel()
	r := startRig(t, "")
	members := []*callsign.Subscription{joinJobs(t, r.url)}
	publish(t, connect(t, r.url), 1, 30)
	members = append(members, joinJobs(t, r.url), joinJobs(t, r.url))
	for i, share := range work(t, members, 30, 30*time.Millisecond) {
		if len(share) < 2 {
			t.Errorf("member %d handled only %v", i, share)
		}
	}
}

func TestAMemberThatLeavesGivesBackWhatItHolds(t *testing.T) {
	t.Parallel()
	r := startRig(t, "")
	first := joinJobs(t, r.url, manual, callsign.Window(10))
	publish(t, connect(t, r.url), 1, 3)
	take(t, first, 2)[0].Ack()
	second := joinJobs(t, r.url, manual)
	wantError(t, first.Unsubscribe(patient(t)), callsign.ErrInUse)

	again := take(t, second, 2)
	wantNumbers(t, numbersOf(again), []int{2, 3})
	// The first member's program saw message 2, but message 3 was only prefetched.
	wantNumbers(t, []int{again[0].Deliveries(), again[1].Deliveries()}, []int{2, 1})
}

func TestAJobThatKeepsFailingIsParkedAlone(t *testing.T) {
	t.Parallel()
	r := startRig(t, "channels: {channel: {templates: {shared: {max_deliveries: 3}}}}")
	member := joinJobs(t, r.url)
	publish(t, connect(t, r.url), 1, 20)
	var done, tries []int
	for m, err := range member.Messages(patient(t)) {
		must(t, err)
		if n := numberOf(m.Body); n == 7 {
			tries = append(tries, m.Deliveries())
			must(t, m.Release())
		} else {
			done = append(done, n)
			m.Ack()
		}
		if len(done)+len(tries) == 22 {
			break
		}
	}
	wantNumbers(t, tries, []int{1, 2, 3})
	wantNumbers(t, slices.Sorted(slices.Values(done)), slices.Concat(span(1, 6), span(8, 20)))
	wantSilence(t, member)
}

func TestAStuckMemberLosesItsJobsAndLaterWorksAgain(t *testing.T) {
	t.Parallel()
	r := startRig(t, "channels: {channel: {templates: {shared: {ack_wait: 200ms}}}}")
	c := connect(t, r.url)
	stuck := joinJobs(t, r.url, manual, callsign.Window(10))
	publish(t, c, 1, 5)
	held := take(t, stuck, 1)[0]
	healthy := joinJobs(t, r.url, callsign.Window(10))
	expect(t, healthy, 1, 2, 3, 4, 5)
	must(t, healthy.Close(patient(t)))

	held.Ack()
	must(t, stuck.Sync(patient(t)))
	publish(t, c, 6, 7)
	expect(t, stuck, 6, 7)
}
