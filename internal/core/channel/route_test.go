package channel

import (
	"fmt"
	"slices"
	"testing"

	"github.com/callsign-mq/callsign/internal/base/message"
)

// fanOut returns a channel with offline durables that all select {"n":1e9}.
func fanOut(t *testing.T, settings Settings, durables int, matcherOf func(i int) string) *rig {
	r := newRig(t, settings)
	c := r.named("desk")
	for i := range durables {
		r.Do(c.session, Subscribe{Sub: SubID(i), Call: Call{Durable: fmt.Sprint(i), Matcher: matcherOf(i)}})
	}
	c.drop()
	return r
}

func TestLargeFanOutIsDoneInSlices(t *testing.T) {
	const durables, messages = 1000, 1000
	distinct := func(i int) string { return fmt.Sprintf(`{"n":{"$gt":%d}}`, i) }
	for name, test := range map[string]struct {
		settings     Settings
		matcherOf    func(int) string
		fewest, most int
	}{
		"equal matchers":    {defaults(), func(int) string { return `{"n":1e9}` }, 2, 4},
		"distinct matchers": {defaults(), distinct, 10, 20},
		"bounded durables":  {withPolicy(Policy{MaxMessages: 1e6}), func(int) string { return `{"n":1e9}` }, 10, 100},
	} {
		t.Run(name, func(t *testing.T) {
			r := fanOut(t, test.settings, durables, test.matcherOf)
			c, turns := r.named("publisher"), 1
			bodies := slices.Repeat([]string{`{"n":1e9}`, "{}"}, messages/2)
			for rest := r.Do(c.session, PublishSeq(1, block(bodies...))); rest != nil; turns++ {
				r.commit()
				rest = r.Do(c.session, rest())
			}
			if turns < test.fewest || turns > test.most {
				t.Fatalf("it took %d slices", turns)
			}
			equal(t, "last number", r.named("publisher").welcome.LastSeq, messages)
			for info := range r.Durables() {
				equal(t, "backlog", info.Backlog, messages/2)
				equal(t, "bytes", info.Bytes, uint64(len(bodies[0])*messages/2))
			}
		})
	}
}

func TestDurablesWithOneMatcherComeAndGoApart(t *testing.T) {
	r := fanOut(t, defaults(), 3, func(int) string { return `{"n":1}` })
	r.publish(`{"n":1}`, "{}")
	c := r.named("desk").do(Unsubscribe{Op: 1, Durable: "0"}).expect("done 1").subscribe(Call{Durable: "late", Matcher: `{"n":1}`}, 9)
	r.publish(`{"n":1}`)
	c.expect("[3]").subscribe(Call{Durable: "2"}, 9).expect("[1 3]")
	for i, name := range []string{"1", "2", "late"} {
		c.do(Unsubscribe{Op: Op(i + 2), Durable: name})
	}
	equal(t, "feeds in the index", r.selective.Len(), 0)
}

func TestRunOfBadMessagesIsRefusedCheaply(t *testing.T) {
	c, empty := newRig(t, defaults()).named("app"), make(message.Block, 100_000)
	if n := testing.AllocsPerRun(1, func() { c.skip().do(AckRefusal{}, PublishSeq(1, empty)) }); n > 1000 {
		t.Fatalf("%v allocations", n)
	}
	c.expect("refused 1: bad message")
}

func TestEachOfManyBadMessagesHasItsOwnOutcome(t *testing.T) {
	var bodies, want []string
	for i := 1; i < 6*maxFlaws; i += 3 {
		bodies, want = append(bodies, "bad", "{}", "{}"), append(want, fmt.Sprintf("refused %d: bad message", i), fmt.Sprintf("stored %d+2", i+1))
	}
	newRig(t, defaults()).named("app").do(PublishOp(1, block(bodies...))).expect(want...)
}
