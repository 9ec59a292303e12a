package channel

import (
	"bytes"
	"strings"
	"testing"

	"github.com/callsign-mq/callsign/internal/base/api"
	"github.com/callsign-mq/callsign/internal/base/limit"
	"github.com/callsign-mq/callsign/internal/base/message"
)

func TestAnswerAndDeliveryLeaveOnlyWithTheirBatch(t *testing.T) {
	r := newRig(t, defaults())
	c := r.named("desk").subscribe(mine, 1)
	r.Do(c.session, PublishSeq(1, block(`{"a":1}`)))
	c.expect()
	equal(t, "a batch is stored", r.commit(), true)
	c.expect("stored 1+1", "[1]")
	equal(t, "its messages", string(r.log[len(r.log)-1].Messages), string(block(`{"a":1}`)))
}

func TestNumberAtOrBelowTheHighestIsADuplicate(t *testing.T) {
	r := newRig(t, defaults())
	c := r.named("desk")
	c.do(PublishSeq(1, block(blanks(2)...)), PublishSeq(10, block("{}"))).expect("stored 1+2", "stored 10+1")
	c.do(PublishSeq(5, block("{}")), PublishSeq(9, block(blanks(4)...))).expect("duplicate 5+1", "duplicate 9+2", "stored 11+2")
	equal(t, "stored", r.Stats().Stored, 5)
	equal(t, "duplicates", r.Stats().Duplicates, 3)
	r.named("other").do(PublishSeq(1, block("{}"))).expect("stored 1+1")
}

func TestLogonReturnsTheHighestNumberAndItsWriter(t *testing.T) {
	r := newRig(t, defaults())
	old := r.connect(Logon{Name: "desk", Outbox: 77})
	r.Do(old.session, PublishSeq(4, block("{}"))) // still on its way to the disk
	for _, between := range []func(){func() {}, r.crash, r.restart} {
		between()
		welcome := r.named("desk").welcome
		equal(t, "last number", welcome.LastSeq, 4)
		equal(t, "writer", welcome.Writer, 77)
	}
}

func TestNothingIsStoredAfterARefusalUntilItIsConfirmed(t *testing.T) {
	r := newRig(t, defaults())
	c := r.named("desk")
	c.do(PublishSeq(1, block("{}", "[]", "{}")), PublishSeq(4, block("{}"))).expect("stored 1+1", "refused 2: bad message")
	c = c.redial().skip()
	equal(t, "last number", c.welcome.LastSeq, 1)
	c.do(PublishSeq(2, block("[]", "{}"))).expect("refused 2: bad message")
	c.do(AckRefusal{}, PublishSeq(3, block("{}", "{}"))).expect("stored 3+2")
}

func TestCallNumbersAreRecognisedOneByOnePerProcess(t *testing.T) {
	r := newRig(t, defaults())
	one := block("{}")
	c := r.connect(Logon{Name: "app", Protocol: eftl})
	c.do(PublishOp(2, one), PublishOp(1, one), PublishOp(2, one), PublishOp(4, one)).expect("stored 2+1", "stored 1+1", "duplicate 2+1", "stored 4+1")
	r.crash()
	c.redial().skip().do(PublishOp(2, block(blanks(3)...))).expect("duplicate 2+1", "stored 3+1", "duplicate 4+1")
	r.restart()
	c.redial().skip().do(PublishOp(3, one)).expect("duplicate 3+1")
	r.connect(Logon{Name: "app", Protocol: eftl}).do(PublishOp(1, one)).expect("stored 1+1")
}

func TestRefusedCallStaysRefusedWhenRepeated(t *testing.T) {
	r := newRig(t, defaults())
	c := r.connect(Logon{Name: "app", Protocol: eftl})
	r.SetRoom(0, "the disk is full")
	c.do(PublishOp(1, block("{}"))).expect("refused 1: full")
	r.SetRoom(100, "")
	c.do(PublishOp(1, block("{}", "{}"))).expect("refused 1: full", "stored 2+1")
}

func TestCallTooFarBehindIsRefusedNotGuessed(t *testing.T) {
	r := newRig(t, defaults())
	c := r.named("app").do(PublishOp(1, block("{}")), PublishOp(3*opMemory, block("{}"))).skip()
	c.do(PublishOp(1, block("{}"))).expect("refused 1: limit exceeded")
}

func TestMalformedPublishEndsTheSession(t *testing.T) {
	r := newRig(t, defaults())
	for _, p := range []Publish{
		PublishSeq(0, block("{}")), PublishSeq(1<<63, block("{}")), PublishSeq(1, block("{}")[:2]),
		PublishSeq(1, message.Block{}.AppendRequest([]byte("{}"), message.Address{Inbox: 1})),
	} {
		r.named("desk").do(p).expect("closed: protocol error")
	}
	equal(t, "stored", r.Stats().Stored, 0)
}

func TestMessageLimits(t *testing.T) {
	sized := func(n int) string { return `{"a":"` + strings.Repeat("x", n-8) + `"}` }
	nested := func(n int) string { return strings.Repeat(`{"a":`, n) + "1" + strings.Repeat("}", n) }
	newRig(t, defaults()).named("desk").
		do(PublishOp(1, block(sized(limit.MessageBytes), sized(limit.MessageBytes+1), nested(limit.Nesting), nested(limit.Nesting+1)))).
		expect("stored 1+1", "refused 2: limit exceeded", "stored 3+1", "refused 4: limit exceeded")
}

func TestWithoutRoomPublishesAreRefusedAndAllElseWorks(t *testing.T) {
	r := newRig(t, defaults())
	r.named("hoarder").subscribe(mine, 1).drop()
	r.SetRoom(5, "the disk is full")
	c := r.named("desk").do(PublishSeq(1, block(blanks(3)...)))
	contains(t, c.events[1].(Published).Err.Reason, "the disk is full")
	c.expect("stored 1+2", "refused 3: full")
	r.named("hoarder").subscribe(mine, 5).ack(1, 2).do(Leave{Sub: 1, Delete: true}).expect("[1 2]", "left")
	r.SetRoom(5, "")
	c.do(AckRefusal{}, PublishSeq(4, block("{}"))).expect("stored 4+1")
}

// returnAddress returns that of the last message.
func (r *rig) returnAddress() message.Address {
	entry, _, _ := r.log[len(r.log)-1].Messages.Next()
	return entry.ReplyTo
}

func TestFirstReplyGoesToTheAskerAlone(t *testing.T) {
	r := newRig(t, defaults())
	first, second := r.named("a").subscribe(mine, 1), r.named("b").subscribe(mine, 1)
	asker := r.named("asker").do(Request{Op: 5, Body: []byte("{}")}).expect()
	to := r.returnAddress()
	first.do(Reply{Op: 1, To: to, Body: []byte(`{"n":1}`)}).expect("[1]", "done 1")
	second.do(Reply{Op: 1, To: to, Body: []byte(`{"n":2}`)}).expect("[1]", "done 1")
	asker.expect(`done 5 {"n":1}`)
}

func TestRequestSentAgainIsStoredOnceAndStillAnswered(t *testing.T) {
	r := newRig(t, defaults())
	r.named("a").subscribe(mine, 1)
	asker := r.named("asker").do(Request{Op: 5, Body: []byte("{}")})
	to := r.returnAddress()
	r.crash()
	asker = asker.redial().skip().do(Request{Op: 5, Body: []byte("{}")})
	r.named("a").subscribe(mine, 5).expect("[1]").do(Reply{Op: 1, To: to, Body: []byte("{}")})
	asker.expect("done 5 {}")
}

func TestRequestThatNothingMatchesFailsAtOnce(t *testing.T) {
	r := newRig(t, defaults())
	r.named("a").subscribe(mine.matching(`{"op":"buy"}`), 1).subscribe(prices, 1)
	r.named("asker").do(Request{Op: 1, Body: []byte(`{"op":"sell"}`)}).expect("failed 1: no responder")
	equal(t, "stored", r.Stats().Stored, 0)
}

func TestMapsAreAsDurableAsMessages(t *testing.T) {
	r := newRig(t, defaults())
	do := func(verb api.MapVerb, name, key, value, want string) {
		t.Helper()
		r.connect(Logon{Protocol: http}).do(MapCall{Op: 0, Verb: verb, Map: name, Key: key, Value: []byte(value)}).expect(strings.TrimSpace("done 0 " + want))
	}
	for _, between := range []func(){func() {}, r.crash, r.checkpoint, r.restart} {
		do(api.MapSet, "m", "a", `{"n":1}`, "")
		do(api.MapSet, "m", "b", `{"n":2}`, "")
		do(api.MapSet, "ma", "", `{"n":3}`, "")
		between()
		do(api.MapGet, "m", "a", "", `{"n":1}`)
		do(api.MapRemove, "m", "a", "", "")
		between()
		do(api.MapGet, "m", "a", "", "")
		do(api.MapGet, "m", "b", "", `{"n":2}`)
		do(api.MapDestroy, "m", "", "", "")
		do(api.MapSet, "m", "c", `{"n":4}`, "")
		between()
		do(api.MapGet, "m", "b", "", "")
		do(api.MapGet, "m", "c", "", `{"n":4}`)
		do(api.MapGet, "ma", "", "", `{"n":3}`)
	}
}

func TestMapChangeSentAgainTakesEffectOnce(t *testing.T) {
	r := newRig(t, defaults())
	set := MapCall{Op: 1, Verb: api.MapSet, Map: "m", Key: "k", Value: []byte(`{"n":1}`)}
	first := r.named("a").do(set)
	r.named("b").do(MapCall{Op: 1, Verb: api.MapSet, Map: "m", Key: "k", Value: []byte(`{"n":2}`)})
	first.redial().skip().do(set, MapCall{Op: 2, Verb: api.MapGet, Map: "m", Key: "k"}).expect("done 1", `done 2 {"n":2}`)
}

func TestMapRefusals(t *testing.T) {
	newRig(t, DefaultSettings(None)).named("a").do(MapCall{Op: 1, Verb: api.MapGet, Map: "m"}).expect("failed 1: channel has no persistence")
	newRig(t, defaults()).named("a").do(
		MapCall{Op: 1, Verb: api.MapGet}, MapCall{Op: 2, Verb: 9, Map: "m"}, MapCall{Op: 3, Verb: api.MapSet, Map: "m", Key: "k", Value: []byte("7")},
		MapCall{Op: 4, Verb: api.MapGet, Map: "m", Key: strings.Repeat("k", limit.MapKeyBytes+1)},
	).expect("failed 1: bad request", "failed 2: bad request", "failed 3: bad message", "failed 4: limit exceeded")
}

func TestBatchHasEachRunsSenderOnce(t *testing.T) {
	r := newRig(t, defaults())
	a, b := r.user(alice), r.named("b")
	for i, c := range []*client{a, a, b, a} {
		r.Do(c.session, PublishSeq(Seq(2*i+1), block("{}", "{}")))
	}
	r.commit()
	senders := r.log[len(r.log)-1].Senders
	for p, want := range map[message.Position]message.Sender{4: {Name: "alice", User: "alice"}, 5: {Name: "b"}, 8: {Name: "alice", User: "alice"}, 9: {}} {
		equal(t, "sender", senders.Of(p), want)
	}
	equal(t, "mentions", bytes.Count(senders.Runs, []byte("alice")), 4)
}
