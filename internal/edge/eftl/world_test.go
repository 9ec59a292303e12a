package eftl_test

import (
	"context"
	"errors"
	"strings"
	"testing"

	"github.com/callsign-mq/callsign"
	"github.com/callsign-mq/callsign/internal/testing/eftltest"
	"github.com/callsign-mq/callsign/server"
)

func (r *rig) native(name string) *callsign.Client {
	r.Helper()
	c, err := callsign.Connect(r.Context(), r.url(), callsign.Name(name))
	r.must(err)
	r.Cleanup(func() { _ = c.Close(context.Background()) })
	return c
}

func TestNativeJSONReachesAnSDKInItsOwnTypes(t *testing.T) {
	const published, want = `{"n":1,"ok":true,"px":1.5,"none":null,"n":2}`, `{"n":1,"ok":1,"px":{"_d_":1.5}}`
	inEachDialect(t, "", func(r *rig, d eftltest.Dialect) {
		desk, _ := r.subscriber(d, call{Durable: "d"})
		c := r.native("native")
		r.must(c.Publish(r.Context(), []byte(published)))
		r.must(c.Map("m").Set(r.Context(), "k", []byte(published)))
		if got := desk.expect(1)[0].Body; string(got) != want {
			r.Fatalf("got %s", got)
		}
		desk.wantValue("k", want)
	})
}

func TestNativeClientTakesOverAnSDKsNameAndBacklog(t *testing.T) {
	r := start(t, "")
	desk, _ := r.subscriber(eftltest.Go, call{Durable: "d", Ack: "client"})
	const published = `{"d":{"_d_":2},"nilarr":null}`
	r.publishText(published)
	sub, err := r.native("desk").Subscribe(r.Context(), callsign.Durable("d"))
	r.must(err)
	r.wantCode(desk.closed(), 4000)
	for m, err := range sub.Messages(r.Context()) {
		if err != nil || string(m.Body) != published {
			t.Fatalf("got %s (%v)", m.Body, err)
		}
		break
	}
}

func TestAGapWaitsForASubscriberThatCanBeTold(t *testing.T) {
	r := start(t, "channels: {channel: {templates: {default: {max_messages: 1, when_full: drop_oldest}}}}")
	desk, sub := r.subscriber(eftltest.Go, call{Durable: "d", Ack: "client"})
	r.must(sub.Close())
	desk.sync()
	r.publish(1, 2, 3)
	desk.subscribe(call{Durable: "d", Ack: "client"})
	r.must(desk.Ack(desk.expect(3)[0]))
	desk.sync()

	native, err := r.native("desk").Subscribe(r.Context(), callsign.Durable("d"))
	r.must(err)
	r.publish(4)
	for _, err := range native.Messages(r.Context()) {
		if gap, ok := errors.AsType[*callsign.GapError](err); !ok || gap.Dropped != 2 {
			t.Fatalf("got the error %v", err)
		}
		break
	}
}

// FuzzConnection sends any frames after a login. Whatever they are, the server's
// answers must be whole, and it must reach the end of them and close.
func FuzzConnection(f *testing.F) {
	f.Add(`{"op":3,"id":"1","durable":"d","ack":"client"}
{"op":8,"seq":1,"body":{"a":[1.5,null]}}
{"op":28,"id":"1","seq":0}
{"op":30,"id":"1"}
{"op":9,"seq":1,"id":"1"}
{"op":5,"id":"1","del":"false"}`, true)
	f.Add(`{"op":3,"id":"2","durable":"v","type":"last-value","key":"k","matcher":"{\"k\":\"x\"}","stopped":1}
{"op":13,"seq":2,"body":{"k":"x"}}
{"op":15,"seq":3,"to":"z","req":2,"body":{}}
{"op":20,"seq":4,"map":"m","key":"k","value":{"v":true}}
{"op":22,"seq":5,"map":"m","key":"k"}
{"op":18,"map":"m"}
{"op":0,"probe":1}`, true)
	f.Add(`{"op":3,"id":"1","ack":"none"}
{"op":8,"seq":1e+15,"body":{}}
{"op":8,"body":{}}`, false)
	srv := server.StartTest(f)
	f.Fuzz(func(t *testing.T, frames string, persistent bool) {
		channel := "live"
		if persistent {
			channel = "channel"
		}
		c, err := eftltest.Connect(srv.URL(channel), options{Dialect: eftltest.Java, ClientID: "fuzz"})
		if err != nil {
			t.Fatal(err)
		}
		defer c.Drop()
		err = c.Socket.Send(append(strings.Split(frames, "\n"), `{"op":11}`)...)
		for err == nil {
			_, err = c.Socket.Receive()
		}
		if _, closed := errors.AsType[*eftltest.CloseError](err); !closed {
			t.Fatal(err)
		}
	})
}
