package eftl_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/gobwas/ws"

	"github.com/callsign-mq/callsign/internal/base/limit"
	"github.com/callsign-mq/callsign/internal/testing/eftltest"
)

func publishFrame(seq int) string {
	return fmt.Sprintf(`{"op":8,"seq":%d,"body":%s}`, seq, numbered(seq))
}

func loginFrame(d eftltest.Dialect, name, token string) string {
	return fmt.Sprintf(`{"op":1,"protocol":1,"client_type":%q,"client_id":%q,"id_token":%q}`, d, name, token)
}

func TestPipelinedPublishesAreEachAnsweredAndKeepTheirOrder(t *testing.T) {
	inEachDialect(t, "", func(r *rig, d eftltest.Dialect) {
		desk, _ := r.subscriber(d, call{Durable: "d"})
		c := r.connect(options{Dialect: d})
		var numbers []int
		for n := 1; n <= 300; n++ {
			c.PublishAsync(numbered(n))
			numbers = append(numbers, n)
		}
		for _, seq := range c.Unanswered() {
			_, err := c.Await(seq)
			r.must(err)
		}
		desk.expectOnly(numbers...)
	})
}

func TestPublishThatOvertakesOlderOnesHidesNone(t *testing.T) {
	inEachDialect(t, "", func(r *rig, d eftltest.Dialect) {
		desk, _ := r.subscriber(d, call{Durable: "d"})
		got := r.exchange(r.dial(options{Dialect: d}), 4, loginFrame(d, "p", ""), publishFrame(2), publishFrame(1), publishFrame(2))
		for i, seq := range []int64{2, 1, 2} {
			if f := got[i+1]; f.Op != 9 || f.Seq != seq || f.Err != nil {
				r.Fatalf("answer %d is %s", i, f.Text)
			}
		}
		desk.expectOnly(2, 1)
	}, eftltest.Python, eftltest.C)
}

func TestRestartedProgramIsNotMistakenForResending(t *testing.T) {
	r := start(t, "")
	desk, _ := r.subscriber(eftltest.Go, call{Durable: "d"})
	for n := 1; n <= 3; n++ { // each run calls its message number 1
		r.must(r.connect(options{ClientID: "p"}).Publish(numbered(n)))
	}
	desk.expectOnly(1, 2, 3)
}

func TestResendIsStoredOnceAcrossReconnectsAndRestarts(t *testing.T) {
	inEachDialect(t, "", func(r *rig, d eftltest.Dialect) {
		desk, _ := r.subscriber(d, call{Durable: "d"})
		c := r.connect(options{Dialect: d, ClientID: "p"})
		seq := c.PublishAsync(numbered(1)) // whose answer is never read
		desk.expect(1)
		desk.sync()
		c.reconnect()
		r.restart()
		c.reconnect()
		_, err := c.Await(seq)
		r.must(err)
		desk.reconnect()
		desk.expectOnly()
	})
}

func TestResendIsStoredOnceWithoutPersistence(t *testing.T) {
	r := start(t, "")
	r.channel = "live"
	desk, _ := r.subscriber(eftltest.Go, call{})
	c := r.connect(options{})
	seq := c.PublishAsync(numbered(1))
	desk.expect(1)
	c.reconnect()
	_, err := c.Await(seq)
	r.must(err)
	desk.expectOnly()
}

func TestNumbersMayHaveGapsAndExponents(t *testing.T) {
	r := start(t, "")
	c := r.connect(options{Dialect: eftltest.C})
	for _, seq := range []int64{7, 1e15, 1e15 + 1} {
		c.SkipTo(seq)
		r.must(c.Publish(`{}`))
	}
}

func TestPublishWithoutANumberIsStoredAndNotAnswered(t *testing.T) {
	r := start(t, "")
	desk, _ := r.subscriber(eftltest.Java, call{Durable: "d"})
	got := r.exchange(r.connect(options{}).Socket, 1, `{"op":8,"body":{"n":1}}`, `{"op":8,"body":{"n":2}}`, publishFrame(3))
	if got[0].Seq != 3 {
		t.Fatalf("got %s", got[0].Text)
	}
	desk.expectOnly(1, 2, 3)
}

func TestBadMessageFailsOnlyItsOwnCall(t *testing.T) {
	inEachDialect(t, "", func(r *rig, d eftltest.Dialect) {
		desk, _ := r.subscriber(d, call{Durable: "d"})
		c := r.connect(options{Dialect: d})
		bad := []string{
			`[1]`, `"text"`, "", "{\"s\":\"a\tb\"}", `{"x":{"_d_":1,5}}`,
			`{"s":"` + strings.Repeat("x", limit.MessageBytes) + `"}`,
			strings.Repeat(`{"a":`, 65) + "1" + strings.Repeat("}", 65),
		}
		first := c.PublishAsync(numbered(1))
		for _, body := range bad {
			c.PublishAsync(body)
		}
		r.must(c.Publish(numbered(2)))
		for i := range bad {
			_, err := c.Await(first + 1 + int64(i))
			r.wantCode(err, 11)
		}
		desk.expectOnly(1, 2)
	}, eftltest.Go, eftltest.C)
}

func TestLargestMessageTravelsInFragments(t *testing.T) {
	r := start(t, "")
	c, _ := r.subscriber(eftltest.C, call{Durable: "d"})
	body := `{"n":1,"s":"` + strings.Repeat("x", limit.MessageBytes-14) + `"}`
	r.must(c.Publish(body))
	if got := c.expect(1)[0].Body; string(got) != body || len(body) != limit.MessageBytes {
		t.Fatalf("got %d bytes of %d", len(got), len(body))
	}
}

func TestHeartbeatInsideAFragmentedMessageLetsCReconnect(t *testing.T) {
	r := start(t, "")
	c := r.connect(options{Dialect: eftltest.C})
	_, err := c.Socket.Write(ws.MustCompileFrame(ws.MaskFrame(ws.NewFrame(ws.OpText, false, []byte(`{"op":8,`)))))
	r.must(err)
	r.must(c.Socket.Send(`{"op":0}`))
	r.wantCode(c.closed(), 1012)
}

func TestABreachOfTheWebSocketProtocolHasItsOwnCloseCode(t *testing.T) {
	r := start(t, "")
	for code, frame := range map[int]ws.Frame{
		1002: ws.NewTextFrame([]byte(`{"op":0}`)), // not masked
		1007: ws.MaskFrame(ws.NewTextFrame([]byte("{\"op\":8,\"seq\":1,\"body\":{\"s\":\"\xff\"}}"))),
	} {
		c := r.connect(options{})
		_, err := c.Socket.Write(ws.MustCompileFrame(frame))
		r.must(err)
		r.wantCode(c.closed(), code)
	}
}

func TestFrameFarPastTheLimitClosesForGood(t *testing.T) {
	r := start(t, "")
	c := r.connect(options{})
	c.PublishAsync(`{"s":"` + strings.Repeat("x", 4*limit.MessageBytes) + `"}`)
	r.wantCode(c.closed(), 1009)
}

func TestFullDurableRefusesThePublish(t *testing.T) {
	r := start(t, "channels: {channel: {templates: {default: {max_messages: 1, when_full: refuse}}}}")
	r.subscriber(eftltest.Go, call{Durable: "d", Ack: "client"})
	c := r.connect(options{})
	r.must(c.Publish(`{}`))
	err := c.Publish(`{}`)
	r.wantCode(err, 11)
	if !strings.Contains(err.Error(), "desk.d") {
		t.Fatalf("the reason is %v", err)
	}
}

func TestUnknownOpIsAnsweredAndGarbageCloses(t *testing.T) {
	r := start(t, "")
	c := r.connect(options{Dialect: eftltest.C})
	if f := r.exchange(c.Socket, 1, `{"op":16,"seq":4}`)[0]; f.Seq != 4 || f.Err == nil {
		t.Fatalf("got %s", f.Text)
	}
	r.must(c.Socket.Send("hello"))
	r.wantCode(c.closed(), 1008)
}
