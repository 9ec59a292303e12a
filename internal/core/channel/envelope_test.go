package channel

import (
	"fmt"
	"testing"
	"time"

	"github.com/callsign-mq/callsign/internal/base/api"
	"github.com/callsign-mq/callsign/internal/base/message"
)

// Each rig ends by rebuilding from its log, which must route these messages alike.
func TestDurablesSelectByTopicHeadersAndSender(t *testing.T) {
	r := newRig(t, defaults())
	eu := message.Headers{}.Append("region", "eu")
	wants := map[string]string{
		`{"_dest":{"$topic":"s/+"}}`:     "[1 3]",
		`{"_dest":"claimed"}`:            "[4]",
		`{"$headers":{"region":"eu"}}`:   "[2]",
		`{"$sender":{"user":"mia"}}`:     "[3 4]",
		`{"$sender":{"name":"a"},"n":1}`: "[1]",
		`{"$not":{"_dest":true}}`:        "[2]",
	}
	for matcher := range wants {
		r.named(matcher).subscribe(Call{Durable: "d", Matcher: matcher}, 9).drop()
	}
	a, b := r.named("a"), r.connect(Logon{Name: "b", Identity: Identity{User: "mia"}})
	r.doAll(a.session, PublishSeq(1, blockOf(
		enveloped(message.Envelope{Topic: "s/1"}, `{"_dest":"claimed","n":1,"$sender":{"user":"mia"},"$headers":{"region":"eu"}}`),
		enveloped(message.Envelope{Headers: eu}, `{"n":1}x`))))
	b.do(PublishSeq(1, block(`{"_dest":"s/2"}`, `{"_dest":"claimed"}`))) // in the same batch
	r.crash()
	for matcher, want := range wants {
		c := r.named(matcher)
		equal(t, matcher, fmt.Sprint(c.subscribe(Call{Durable: "d"}, 9).readLog()), want)
		equal(t, "replay of "+matcher, fmt.Sprint(c.subscribe(Call{From: From{Kind: api.FromStart}, Matcher: matcher}, 9).readLog()), want)
	}
}

func TestLastValuesByTopicOrHeader(t *testing.T) {
	r := newRig(t, defaults())
	byTopic, byHeader := Call{Durable: "t", Type: api.LastValue, Key: "_dest"}, Call{Durable: "h", Type: api.LastValue, Key: "$headers.id"}
	r.named("app").subscribe(byTopic, 9).skip().subscribe(byHeader, 9).drop()
	one := func(topic, id string) message.Entry {
		return enveloped(message.Envelope{Topic: topic, Headers: message.Headers{}.Append("id", id)}, "\xff")
	}
	r.publishAll(one("a", "1"), one("b", "1"), one("b", "2"), expiring(0, `{"_dest":"a"}`))
	r.crash()
	c := r.named("app")
	equal(t, "by topic", fmt.Sprint(c.subscribe(byTopic, 9).readLog()), "[3 4]")
	equal(t, "by header", fmt.Sprint(c.subscribe(byHeader, 9).readLog()), "[2 3]")
	byHeader.Matcher = `{"$headers":{"id":"1"}}`
	equal(t, "one key", fmt.Sprint(c.subscribe(byHeader, 9).readLog()), "[2]")
}

func TestEachBadEnvelopeIsRefusedByItself(t *testing.T) {
	settings := defaults()
	settings.Persistence = EMS
	falseTrait := message.Entry{Envelope: []byte{byte(message.Opaque)}, Body: []byte("{}")}
	queue, topic := enveloped(message.Envelope{Topic: "QUEUE:q"}, ""), enveloped(message.Envelope{Topic: "t"}, `{"_dest":"QUEUE:q"}`)
	newRig(t, settings).named("app").do(PublishOp(1, blockOf(falseTrait, queue, topic))).
		expect("refused 1: bad message", "refused 2: not supported", "stored 3+1")
}

func TestARequestAndItsReplyHaveEnvelopes(t *testing.T) {
	r := newRig(t, defaults())
	responder := r.named("responder").subscribe(Call{Durable: "d", Matcher: `{"_dest":"ask"}`}, 9)
	question, answer := enveloped(message.Envelope{Topic: "ask"}, "?"), enveloped(message.Envelope{ContentType: "text/plain"}, "!")
	// Sessions that last for one request have an inbox each, also under one name or none.
	var askers []*client
	var addresses []message.Address
	for _, name := range []string{"", "", "web", "web"} {
		askers = append(askers, r.connect(Logon{Name: name, Protocol: http, RunID: perRequestRunID}).do(Request{Body: question.Body, Envelope: question.Envelope}))
		stored, _, _ := r.log[len(r.log)-1].Messages.Next()
		addresses = append(addresses, stored.ReplyTo)
	}
	for i, asker := range askers {
		responder.do(Reply{To: addresses[i], Body: answer.Body, Envelope: answer.Envelope})
		reply := asker.events[0].(Result)
		equal(t, "reply", string(reply.Envelope)+reply.Sender.Name, string(answer.Envelope)+"responder")
		asker.expect("done 0 !").drop()
	}
	equal(t, "inboxes left", len(r.inboxes), 0)
	late := enveloped(message.Envelope{Topic: "ask", Delay: time.Second}, "")
	responder.skip().do(Request{Op: 1, Envelope: late.Envelope}).expect("failed 1: bad request")
}
