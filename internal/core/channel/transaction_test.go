package channel

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/callsign-mq/callsign/internal/base/api"
	"github.com/callsign-mq/callsign/internal/base/limit"
	"github.com/callsign-mq/callsign/internal/base/message"
)

var inputs = work.matching(`{"in":1}`)

const input = `{"in":1}`

// stage returns a transaction that turns messages of the first subscription into one result.
func stage(op Op, positions ...message.Position) Transaction {
	return Transaction{
		Op: op, Acks: []TransactionAck{{Sub: 1, Positions: at(positions...)}}, Messages: block(`{"out":1}`),
		Changes: []MapChange{{api.MapSet, "totals", "n", []byte(`{"n":1}`)}},
	}
}

func (r *rig) total() string {
	return string(r.named("reader").do(MapCall{Op: 1, Verb: api.MapGet, Map: "totals", Key: "n"}).events[0].(Result).Body)
}

func TestTransactionTakesEffectInOneBatchAndOnce(t *testing.T) {
	r := newRig(t, defaults())
	c := r.named("a").subscribe(inputs, 9)
	r.publish(input)
	batches := len(r.log)
	c.skip().do(stage(1, 1)).expect("committed 1")
	equal(t, "batches", len(r.log), batches+1)
	r.crash()
	c.redial().skip().do(stage(1, 1)).expect("repeated 1").subscribe(inputs, 9).do(stage(2, 1)).expect("refused 2: conflict")
	equal(t, "stored", r.Stats().Stored, 2)
	equal(t, "backlog", r.durable("work").Backlog, 0)
	equal(t, "in the map", r.total(), `{"n":1}`)
}

func TestRefusedTransactionChangesNothing(t *testing.T) {
	for want, spoil := range map[string]func(*Transaction){
		"conflict":       func(tx *Transaction) { tx.Acks[0].Positions = at(1, 2) },
		"bad message":    func(tx *Transaction) { tx.Messages = block("{}", "[") },
		"full":           func(tx *Transaction) { tx.Messages = block(input, input) },
		"bad request":    func(tx *Transaction) { tx.Changes = append(tx.Changes, MapChange{Verb: api.MapGet, Map: "m"}) },
		"limit exceeded": func(tx *Transaction) { tx.Messages = block(blanks(limit.TransactionItems)...) },
	} {
		t.Run(want, func(t *testing.T) {
			r := newRig(t, withPolicy(Policy{MaxMessages: 3}))
			c := r.named("a").subscribe(inputs, 1)
			r.publish(input, input)
			tx := stage(1, 1)
			spoil(&tx)
			c.skip().do(tx).expect("refused 1: " + want)
			equal(t, "stored", r.Stats().Stored, 2)
			equal(t, "in the map", r.total(), "")
			c.do(stage(2, 1)).expect("committed 2", "[2]")
		})
	}
}

func TestTransactionNeedsRoomForAllOfIt(t *testing.T) {
	r := newRig(t, defaults())
	c := r.named("a").subscribe(inputs, 1)
	r.publish(input)
	r.SetRoom(RoomFor(stage(1, 1))-1, "no room")
	c.skip().do(stage(1, 1)).expect("refused 1: full")
	r.SetRoom(0, "no room")
	c.do(Transaction{Op: 2, Acks: stage(2, 1).Acks}).expect("committed 2")
}

func TestLargeTransactionIsCheckedWithoutTheLock(t *testing.T) {
	r := newRig(t, defaults())
	c := r.named("a")
	large := `{"a":"` + strings.Repeat("x", limit.MessageBytes-8) + `"}`
	equal(t, "it is left unfinished", r.Do(c.session, Transaction{Op: 1, Messages: block(large)}) != nil, true)
	c.do(Transaction{Op: 1, Messages: block(large)}, Transaction{Op: 2, Messages: block(slices.Repeat([]string{large}, 4)...)})
	c.expect("committed 1", "refused 2: limit exceeded")
}

func TestTransactionIsRefusedOnceAnotherMemberHasItsMessage(t *testing.T) {
	for _, call := range []Call{work, perKey} {
		r := newRig(t, defaults())
		slow := r.named("slow").subscribe(call.matching(input), 9)
		r.publish(input, input)
		other := r.named("other").subscribe(call.matching(input), 1)
		r.wait(DefaultAckWait)
		other.expect("[1] try 2")
		slow.skip().do(stage(1, 1), stage(2, 2)).expect("refused 1: conflict", "committed 2")
		other.do(stage(1, 1)).expect("committed 1")
	}
}

func TestTransactionCannotSettleWhatItsNameWasNeverGiven(t *testing.T) {
	for _, call := range []Call{mine, work, perKey} {
		r := newRig(t, defaults())
		c := r.named("a").subscribe(call.matching(input), 1)
		r.publish(input, input)
		c.skip().do(stage(1, 2)).expect("refused 1: conflict")
	}
}

func TestNoTransactionOvertakesARefusedOneThatItFollows(t *testing.T) {
	r := newRig(t, defaults())
	c := r.named("a").subscribe(mine.matching(input), 9)
	r.publish(input, input)
	first, second := stage(1, 1), stage(2, 2)
	first.Messages, second.After = block("["), 1
	c.skip().do(first, second).expect("refused 1: bad message", "refused 2: conflict")
	first, second = stage(3, 1), stage(4, 2)
	second.After = 3
	c.do(first)
	r.crash()
	c.redial().skip().subscribe(mine.matching(input), 9).skip().do(first, second).expect("repeated 3", "committed 4")
}

func TestTransactionKeepsTheOrderOfAKey(t *testing.T) {
	r := newRig(t, defaults())
	c := r.named("a").serial(perKey.matching(`{"k":1}`), 8)
	r.publish(keyed(1, 1, 1, 1)...)
	c.expect("[1 2 3 4]").do(stage(1, 2), stage(2, 1, 2), release(3), stage(3, 4))
	c.expect("refused 1: conflict", "committed 2", "blocked [4]", "refused 3: conflict")
}

func TestPerRequestTransactionIsFencedByTheDeliveryCount(t *testing.T) {
	r := newRig(t, defaults())
	lease := r.connect(Logon{Protocol: http}).subscribe(inputs, 1)
	r.publish(input)
	lease.do(Release{Sub: 1, Positions: at(1), Delay: new(time.Duration(0))}).expect("[1]", "[1] try 2")
	commit := func(deliveries int) *client {
		tx := stage(0, 1)
		tx.Acks[0].Deliveries = deliveries
		return r.connect(Logon{Protocol: http}).do(Subscribe{Sub: 1, Call: inputs, Paused: true}).skip().do(tx)
	}
	commit(1).expect("refused 0: conflict")
	commit(2).expect("committed 0")
	commit(2).expect("refused 0: conflict")
}

func TestTransactionNumberedByItsNameIsStoredOnce(t *testing.T) {
	r := newRig(t, defaults())
	tx := Transaction{Seq: 5, Messages: append(block("{}"), delayedBy(time.Hour, "{}")...)}
	r.named("a").do(tx).expect("committed 0")
	c := r.named("a").do(tx).expect("repeated 0")
	equal(t, "last number", c.welcome.LastSeq, 6)
	equal(t, "stored and delayed", [2]int{int(r.Stats().Stored), r.Stats().Delayed}, [2]int{1, 1})
}
