package limit_test

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/callsign-mq/callsign"
	"github.com/callsign-mq/callsign/internal/base/limit"
	"github.com/callsign-mq/callsign/internal/testing/eftltest"
	"github.com/callsign-mq/callsign/server"
)

func object(bytes int) string { return `{"a":"` + text(bytes-len(`{"a":""}`)) + `"}` }
func text(bytes int) string   { return strings.Repeat("x", bytes) }
func nested(depth int) string {
	return strings.Repeat(`{"a":`, depth) + "1" + strings.Repeat("}", depth)
}

// A caller makes calls over one protocol. The Go client checks some sizes itself;
// the eFTL client leaves them all to the server.
type caller struct {
	logon     func(name string) error
	publish   func(body string) error
	subscribe func(eftltest.Call) error
	set       func(name, key, value string) error
}

func nativeCaller(t *testing.T, url string) caller {
	ctx := t.Context()
	dial := func(name string) (*callsign.Client, error) {
		c, err := callsign.Connect(ctx, url, callsign.Name(name))
		if err == nil {
			t.Cleanup(func() { _ = c.Close(ctx) })
		}
		return c, err
	}
	c, err := dial("c")
	if err != nil {
		t.Fatal(err)
	}
	return caller{
		logon:   func(name string) error { _, err := dial(name); return err },
		publish: func(body string) error { return c.Publish(ctx, []byte(body)) },
		set:     func(name, key, value string) error { return c.Map(name).Set(ctx, key, []byte(value)) },
		subscribe: func(call eftltest.Call) error {
			_, err := c.Subscribe(ctx, callsign.Durable(call.Durable), callsign.Type(callsign.DurableType(call.Type)),
				callsign.Key(call.Key), callsign.Match(call.Matcher))
			return err
		},
	}
}

func eftlCaller(t *testing.T, url string) caller {
	dial := func(name string) (*eftltest.Client, error) {
		c, err := eftltest.Connect(url, eftltest.Options{ClientID: name})
		if err == nil {
			t.Cleanup(c.Drop)
		}
		return c, err
	}
	c, err := dial("c")
	if err != nil {
		t.Fatal(err)
	}
	return caller{
		logon:     func(name string) error { _, err := dial(name); return err },
		publish:   c.Publish,
		set:       c.MapSet,
		subscribe: func(call eftltest.Call) error { _, err := c.Subscribe(call); return err },
	}
}

var sizes = []struct {
	what string
	most int
	call func(c caller, n int) error
}{
	{"message", limit.MessageBytes, func(c caller, n int) error { return c.publish(object(n)) }},
	{"message nesting", limit.Nesting, func(c caller, n int) error { return c.publish(nested(n)) }},
	{"matcher", limit.MatcherBytes, func(c caller, n int) error { return c.subscribe(eftltest.Call{Durable: "m", Matcher: object(n)}) }},
	{"matcher nesting", limit.Nesting, func(c caller, n int) error { return c.subscribe(eftltest.Call{Durable: "n", Matcher: nested(n)}) }},
	{"client name", limit.NameBytes, func(c caller, n int) error { return c.logon(text(n)) }},
	{"full durable name", limit.NameBytes, func(c caller, n int) error { return c.subscribe(eftltest.Call{Durable: text(n - len("c."))}) }},
	{"key field", limit.NameBytes, func(c caller, n int) error {
		return c.subscribe(eftltest.Call{Durable: "k", Type: "last-value", Key: text(n)})
	}},
	{"map name", limit.NameBytes, func(c caller, n int) error { return c.set(text(n), "k", "{}") }},
	{"map key", limit.MapKeyBytes, func(c caller, n int) error { return c.set("m", text(n), "{}") }},
	{"map value", limit.MessageBytes, func(c caller, n int) error { return c.set("m", "k", object(n)) }},
}

func TestPastASizeLimitOnlyTheCallIsRefused(t *testing.T) {
	for protocol, dial := range map[string]func(*testing.T, string) caller{"native": nativeCaller, "eftl": eftlCaller} {
		t.Run(protocol, func(t *testing.T) {
			c := dial(t, server.StartTest(t).URL("channel"))
			for _, size := range sizes {
				for _, n := range []int{size.most + 1, 3 * size.most} {
					mustNameLimit(t, size.what, size.call(c, n), size.most)
				}
				if err := size.call(c, size.most); err != nil {
					t.Errorf("%s at its limit: %.200v", size.what, err)
				}
			}
		})
	}
}

func mustNameLimit(t *testing.T, what string, err error, most int) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), fmt.Sprint(most)) || len(err.Error()) > 300 {
		t.Errorf("%s past its limit of %d gave: %.400v", what, most, err)
	}
}

func TestTheGoClientRefusesAWindowPastTheLimit(t *testing.T) {
	c, err := callsign.Connect(t.Context(), server.StartTest(t).URL("live"))
	if err != nil {
		t.Fatal(err)
	}
	defer c.Close(t.Context())
	_, err = c.Subscribe(t.Context(), callsign.Window(limit.Window+1))
	mustNameLimit(t, "a window", err, limit.Window)
	if !errors.Is(err, callsign.ErrLimit) {
		t.Errorf("%v is not ErrLimit", err)
	}
	if _, err = c.Subscribe(t.Context(), callsign.Window(limit.Window)); err != nil {
		t.Error(err)
	}
}
