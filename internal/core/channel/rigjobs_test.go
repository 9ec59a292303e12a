package channel

import (
	"slices"
	"time"

	"github.com/callsign-mq/callsign/internal/base/api"
	"github.com/callsign-mq/callsign/internal/base/message"
)

// A rigLog is a rig as its channel's Log. It has lost what is below the rig's floor.
type rigLog struct{ *rig }

func (l rigLog) Read(want message.Ranges, visit func(message.Chunk) bool) error {
	want = want.Without(message.Ranges{{From: 0, To: l.floor}})
	for _, b := range l.log {
		for _, r := range want {
			from, to := max(r.From, b.First), min(r.To, b.Range().To)
			if from >= to {
				continue
			}
			_, rest := b.Cut(int(from - b.First))
			if part, _ := rest.Cut(int(to - from)); !visit(part) {
				return nil
			}
		}
	}
	return nil
}

func (l rigLog) Head() message.Position { return l.log[len(l.log)-1].Range().To }
func (l rigLog) AwaitCommit()           { l.endBatch() }
func (rigLog) AwaitCompaction()         {}

// doJob does a step of what a broker's workers would do now, and reports whether there was any.
func (r *rig) doJob() bool {
	return r.ReadKeys(NeverYield) || r.storeSomeDue() || slices.ContainsFunc(r.awake, isPooled)
}

func isPooled(b *backlog) bool { return b.durable != nil && b.durable.pooled() != nil }

func (r *rig) storeAllDue() {
	for more := true; more; {
		more = r.storeSomeDue()
	}
}

func (r *rig) storeSomeDue() (more bool) {
	due, wait := r.ReadDue(NeverYield)
	if due.Bytes() > 0 {
		return r.StoreDue(due)
	}
	return wait == 0
}

func delayedBy(delay time.Duration, bodies ...string) (b message.Block) {
	for _, body := range bodies {
		b = b.AppendEnveloped(&message.Envelope{Delay: delay}, []byte(body))
	}
	return b
}

// makePoolRecords writes each kind of record that worker pools and delays have, and leaves
// each kind of their entries for the store.
func (r *rig) makePoolRecords() {
	c := r.named("late").subscribe(Call{Durable: "late", Type: api.Shared, Key: "k", From: From{Kind: api.FromStart}}, 2)
	c.do(Reject{1, r.allPositions(), "no good"})
	r.delay(c.session.sender(), delayedBy(24*time.Hour, "{}", "{}"))
	r.CancelDelayed([]DelayID{r.Delayed(DelayID{}, 1, NeverYield)[0].ID}, NeverYield)
	r.recordSync(&delayedCounted{r.delayed})
	c.drop()
}
