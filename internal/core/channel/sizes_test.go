package channel

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/callsign-mq/callsign/internal/base/api"
	"github.com/callsign-mq/callsign/internal/base/fault"
	"github.com/callsign-mq/callsign/internal/base/limit"
	"github.com/callsign-mq/callsign/internal/base/message"
	"github.com/callsign-mq/callsign/internal/base/posset"
)

// sized returns a message of at least 20 bytes.
func sized(key, size int) string {
	start := fmt.Sprintf(`{"k":%d,"p":"`, key)
	return start + strings.Repeat("x", size-len(start)-2) + `"}`
}

func span(from, to int) message.Ranges {
	return message.Ranges{{From: message.Position(from), To: message.Position(to + 1)}}
}

func about(t tester, what string, got uint64, want int) {
	t.Helper()
	if math.Abs(float64(got)-float64(want)) > 0.05*float64(want) {
		t.Fatalf("%s: got %d bytes, want about %d", what, got, want)
	}
}

// changed takes the outcome of an administrator's change, which must have affected something.
func (r *rig) changed(messages int, err *fault.Error) {
	r.t.Helper()
	r.must(asError(err))
	equal(r.t, "messages were affected", messages > 0, true)
}

// checkSizes holds each durable's totals against the log. Every test that checks a rebuild does.
func (r *rig) checkSizes() {
	r.t.Helper()
	if r.sizeTotals.exactFrom > 1 {
		return
	}
	sizes := make([]uint64, r.head)
	for _, b := range r.log {
		for p, m := range b.All() {
			sizes[p] = roundedSize(m).bytes()
		}
	}
	sum := func(set *posset.Set) (bytes uint64) {
		for p := range set.Within(r.allPositions()...).All() {
			bytes += sizes[p]
		}
		return bytes
	}
	for _, d := range r.sortedDurables() {
		info := r.describe(d)
		equal(r.t, "the bytes owed to "+info.Name, d.owedBytes, sum(&d.owed))
		equal(r.t, "the bytes of the dead letters of "+info.Name, d.deadBytes, sum(&d.dead))
	}
}

func TestEverySizeIsRoundedByLessThanATwentieth(t *testing.T) {
	for size := 0; size <= 2*limit.MessageBytes; size += 1 + size/1000 {
		rounded := sizeCodeOf(size).bytes()
		about(t, fmt.Sprint(size), rounded, size)
		equal(t, "rounded again", sizeCodeOf(int(rounded)), sizeCodeOf(size))
	}
}

func TestBacklogOfLargeMessagesAfterTinyOnes(t *testing.T) {
	const tiny, large, largeBytes = 5000, 8, 500_000
	r := newRig(t, defaults())
	calls := []Call{mine, work, {Durable: "selective", Matcher: `{"k":1}`}, {Durable: "grouped", Matcher: `{"k":1}`}}
	c := r.named("app")
	for _, call := range calls {
		c.skip().subscribe(call, tiny)
	}
	bodies := slices.Concat(slices.Repeat([]string{sized(1, 20)}, tiny), slices.Repeat([]string{sized(1, largeBytes)}, large))
	for part := range slices.Chunk(bodies, 300) {
		r.publish(part...)
	}
	c.skip().subscribe(Call{Durable: "late", From: From{Kind: api.FromStart}}, tiny)
	for sub := range c.lastSub {
		c.do(Ack{sub + 1, span(1, tiny)})
	}
	r.flush()
	for _, next := range []func(){func() {}, r.crash, r.restart} {
		next()
		for info := range r.Durables() {
			about(t, info.Name, info.Bytes, large*largeBytes)
		}
	}
}

func TestDeadLettersHaveTheirOwnSizes(t *testing.T) {
	r := newRig(t, defaults())
	c := r.named("app").subscribe(work, 100)
	r.publish(slices.Repeat([]string{sized(1, 30), sized(1, 100_000), sized(1, 50)}, 3)...)
	c.do(Reject{Sub: 1, Positions: at(2, 5, 8)}, Ack{1, at(1, 4, 7)})
	r.restart()
	id := r.durable("work").ID
	check := func(owed, dead int) {
		t.Helper()
		about(t, "backlog", r.durable("work").Bytes, owed)
		about(t, "dead letters", r.durable("work").DeadBytes, dead)
	}
	check(150, 300_000)
	r.changed(r.Requeue(id, at(2)))
	check(100_150, 200_000)
	r.changed(r.Discard(id, at(5)))
	r.changed(r.PurgeBefore(id, 4))
	check(100, 100_000)
}

func TestSizesFollowValuesFiltersAndExpiry(t *testing.T) {
	r := newRig(t, withPolicy(Policy{MessageTTL: time.Minute}))
	r.named("app").subscribe(prices, 1).skip().subscribe(mine.matching(`{"k":[1,2,3]}`), 1).drop()
	for _, name := range []string{"a", "b", "c"} {
		r.lasting(name).add(on("t/#", AtLeastOnce), on("+/1", AtLeastOnce)).drop()
	}
	random := rand.New(rand.NewPCG(1, 2))
	for round := range 40 {
		var bodies, texts []string
		for range 1 + random.IntN(300) {
			bodies = append(bodies, sized(random.IntN(20), 20+random.IntN(1<<random.IntN(11))))
			texts = append(texts, fmt.Sprintf("%c/%d=%s", "tu"[random.IntN(2)], random.IntN(2), strings.Repeat("x", 1+random.IntN(200))))
		}
		r.publish(bodies...)
		r.post(texts...)
		r.wait(7 * time.Second)
		if round%9 == 0 {
			r.restart()
		}
		r.checkSizes()
	}
}

// storeUnlogged stores many messages, and spares the rig's log them.
func (r *rig) storeUnlogged(count int, messages message.Block) {
	for count > 0 {
		taken := r.store(message.Sender{}, count, messages)
		_, messages = messages.Cut(taken)
		count -= taken
	}
	_, err := r.EndBatch()
	r.must(err)
}

func TestSizesOfAnyBacklogTakeBoundedMemory(t *testing.T) {
	const run, rounds = fewEqual + 1, 3 * exactStretches / 2
	r := startRig(t, defaults())
	r.named("app").subscribe(mine, 1).drop()
	d := r.byID[1]
	// Each run is a stretch. The second half has larger messages.
	runs := func(small, large int) message.Block {
		return block(slices.Concat(slices.Repeat([]string{sized(1, small)}, run), slices.Repeat([]string{sized(1, large)}, run))...)
	}
	for _, messages := range []message.Block{runs(20, 24), runs(64, 96)} {
		for range rounds / 2 {
			r.storeUnlogged(2*run, messages)
		}
	}
	equal(t, "stretches", len(r.sizes.stretches), exactStretches+roughStretches)
	half := rounds * run
	r.changed(r.PurgeBefore(d.id, message.Position(half)))
	about(t, "the second half", r.describe(d).Bytes, half*80)
	r.changed(r.PurgeBefore(d.id, r.head-3))
	about(t, "the last three", r.describe(d).Bytes, 3*96)

	r.flush()
	r.ForgetSizes(r.head, r.kept(r.head))
	r.checkpoint()
	equal(t, "stretches after a compaction", len(r.sizes.stretches), 1)
	equal(t, "stored stretches", len(r.readEntries([]byte{prefixSizes}, []byte{prefixSizes + 1}, 10)), 1)
}
