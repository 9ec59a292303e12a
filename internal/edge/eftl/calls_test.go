package eftl_test

import (
	"testing"

	"github.com/callsign-mq/callsign/internal/testing/eftltest"
)

func TestRequestEndsWithTheFirstReplyAndNoAcknowledgement(t *testing.T) {
	inEachDialect(t, "", func(r *rig, d eftltest.Dialect) {
		r.channel = "live"
		responder, _ := r.subscriber(d, call{Matcher: `{"n":1}`})
		asker := r.connect(options{Dialect: d})
		seq := asker.RequestAsync(numbered(1))
		request := responder.expect(1)[0]
		r.must(responder.Reply(request, `{"first":1}`))
		r.must(responder.Reply(request, `{"second":1}`))
		reply, err := asker.Await(seq)
		if err != nil || string(reply.Body) != `{"first":1}` {
			r.Fatalf("got %s (%v)", reply.Text, err)
		}

		_, err = asker.Await(asker.RequestAsync(numbered(2)))
		r.wantCode(err, 41)
		request.ReplyTo = "?"
		r.wantCode(responder.Reply(request, `{}`), 11)
	})
}

func TestRequestRepeatedAfterAReconnectIsHeardOnceAndAnswered(t *testing.T) {
	r := start(t, "")
	responder, _ := r.subscriber(eftltest.Java, call{Durable: "d"})
	asker := r.connect(options{})
	seq := asker.RequestAsync(numbered(1))
	request := responder.expect(1)[0]
	asker.reconnect()
	asker.sync()
	r.must(responder.Reply(request, `{}`))
	_, err := asker.Await(seq)
	r.must(err)
	responder.expectOnly()
}

func (c *client) wantValue(key, want string) {
	c.r.Helper()
	if got, err := c.MapGet("m", key); err != nil || got != want {
		c.r.Fatalf("%s is %q (%v), want %q", key, got, err, want)
	}
}

func TestMapsSetGetRemoveAndDestroy(t *testing.T) {
	inEachDialect(t, "", func(r *rig, d eftltest.Dialect) {
		c := r.connect(options{Dialect: d})
		r.must(c.MapSet("m", "a", numbered(1)))
		r.must(c.MapSet("m", "b", numbered(2)))
		r.must(c.MapRemove("m", "a"))
		r.restart()
		c.reconnect()
		c.wantValue("a", "")
		c.wantValue("b", numbered(2))
		r.must(c.MapDestroy("m")) // C blocks until it is answered
		c.wantValue("b", "")

		r.channel = "live"
		r.wantCode(r.connect(options{Dialect: d}).MapSet("m", "a", `{}`), 30)
	})
}

func TestResentMapSetDoesNotUndoALaterOne(t *testing.T) {
	r := start(t, "")
	c, other := r.connect(options{}), r.connect(options{})
	seq := c.MapSetAsync("m", "k", numbered(1))
	_, err := c.Socket.Receive() // the answer, which the SDK never sees
	r.must(err)
	r.must(other.MapSet("m", "k", numbered(2)))
	c.reconnect()
	_, err = c.Await(seq)
	r.must(err)
	c.wantValue("k", numbered(2))
}

func TestMapCallSentTwiceAroundTheWelcomeIsAnsweredOnce(t *testing.T) {
	r := start(t, "")
	const get = `{"op": 22, "map": "m", "key": "k", "seq": 1}`
	got := r.exchange(r.dial(options{Dialect: eftltest.Python}), 3, loginFrame(eftltest.Python, "p", ""), get, get, publishFrame(2))
	if got[1].Op != 26 || got[2].Op != 9 {
		t.Fatalf("got %s and %s", got[1].Text, got[2].Text)
	}
}
