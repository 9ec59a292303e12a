package scenario

import (
	"fmt"
	"strings"

	"github.com/callsign-mq/callsign/internal/base/fault"
	"github.com/callsign-mq/callsign/internal/ops/admin"
	"github.com/callsign-mq/callsign/internal/ops/form"
)

type call = form.Subscription

const (
	statics = "durables: {audit: {match: {_dest: fills}}, jobs: {type: shared}, quotes: {type: last-value, key: k}}, " +
		"map: {auditor: audit, worker: jobs, screen: quotes, lost: nowhere}"
	ems   = "persistence: ems"
	fills = `{"_dest":"fills"}`
)

// resolutions has every way through the resolution of a call by the client "app".
var resolutions = []struct {
	name, channel string
	call          call
	// Either the phase and the durable, or the refusal with a part of its remedy.
	phase, durable string
	refusal        fault.Code
	remedy         string
}{
	{name: "static", channel: statics, call: call{Durable: "auditor"}, phase: "static", durable: "standard audit"},
	{name: "static with its matcher", channel: statics, call: call{Durable: "auditor", Match: fills}, phase: "static", durable: "standard audit"},
	{name: "static decides the type", channel: statics, call: call{Durable: "worker"}, phase: "static", durable: "shared jobs"},
	{name: "static last value", channel: statics, call: call{Durable: "screen", Match: `{"k":"a"}`}, phase: "static", durable: "last-value quotes"},
	{name: "static needs no template", channel: statics + ", templates: {}", call: call{Durable: "worker", Type: "shared"}, phase: "static", durable: "shared jobs"},
	{name: "map entry leads nowhere", channel: statics, call: call{Durable: "lost"}, phase: "dynamic", durable: "standard app.lost"},
	{name: "static is reached only through the map", channel: statics, call: call{Durable: "audit"}, phase: "dynamic", durable: "standard app.audit"},
	{name: "default template", call: call{Durable: "d"}, phase: "dynamic", durable: "standard app.d"},
	{name: "default template with a type", channel: "templates: {default: {type: shared}}", call: call{Durable: "d"}, phase: "dynamic", durable: "shared d"},
	{name: "standard by name", call: call{Durable: "d", Type: "standard"}, phase: "dynamic", durable: "standard app.d"},
	{name: "shared template", call: call{Durable: "d", Type: "shared"}, phase: "dynamic", durable: "shared d"},
	{name: "last-value template", call: call{Durable: "d", Type: "last-value", Key: "k"}, phase: "dynamic", durable: "last-value d"},
	{name: "live", channel: "persistence: none", call: call{Match: fills}, phase: "none"},
	{name: "ems with a name", channel: ems, call: call{Durable: "d", Match: fills}, phase: "ems", durable: "standard app.d"},
	{name: "ems without a name", channel: ems, call: call{Match: fills}, phase: "ems", durable: "standard app._3e6d24d8d2a8e323"},
	{name: "ems admits by pattern", channel: ems + `, allow_durables: [x, "app.*"]`, call: call{Durable: "d"}, phase: "ems", durable: "standard app.d"},

	{name: "durable without persistence", channel: "persistence: none", call: call{Durable: "d"}, refusal: fault.NotPersistent, remedy: "persistence to durable"},
	{name: "no durable name", call: call{Match: fills}, refusal: fault.DurableRequired, remedy: "name a durable"},
	{name: "neither phase", channel: statics + ", templates: {}", call: call{Durable: "d"}, refusal: fault.UnknownDurable, remedy: "templates.default"},
	{name: "neither phase after the map", channel: statics + ", templates: {}", call: call{Durable: "lost"}, refusal: fault.UnknownDurable, remedy: "map"},
	{name: "type without a template", channel: "templates: {default: {}}", call: call{Durable: "d", Type: "shared"}, refusal: fault.NoTemplate, remedy: "templates.shared"},
	{name: "unknown type", call: call{Durable: "d", Type: "queue"}, refusal: fault.NoTemplate, remedy: "use standard, shared or last-value"},
	{name: "static has another matcher", channel: statics, call: call{Durable: "auditor", Match: `{"a":1}`}, refusal: fault.Mismatch, remedy: fills},
	{name: "static has another type", channel: statics, call: call{Durable: "auditor", Type: "shared"}, refusal: fault.Mismatch, remedy: "standard"},
	{name: "static has another key", channel: statics, call: call{Durable: "screen", Type: "last-value", Key: "z"}, refusal: fault.Mismatch, remedy: `"k"`},
	{name: "last value without a key", call: call{Durable: "d", Type: "last-value"}, refusal: fault.BadRequest, remedy: "needs a key"},
	{name: "full name too long", call: call{Durable: strings.Repeat("d", 253)}, refusal: fault.Limit, remedy: "shorten"},
	{name: "unknown operator", call: call{Durable: "d", Match: `{"a":{"$like":1}}`}, refusal: fault.BadMatcher, remedy: "$like"},
	{name: "ems pattern does not admit", channel: ems + ", allow_durables: [d]", call: call{Durable: "d"}, refusal: fault.UnknownDurable, remedy: "allow_durables"},
	{name: "ems has no other types", channel: ems, call: call{Durable: "d", Type: "shared"}, refusal: fault.Unsupported, remedy: "shared durables"},
	{name: "ems has no queues", channel: ems, call: call{Match: `{"_dest":"QUEUE:q"}`}, refusal: fault.Unsupported, remedy: "shared durable"},
}

// resolutionScenarios makes each call, and holds what a coordination form foretold
// against what really happens.
func resolutionScenarios() (scenarios []scenario) {
	for _, r := range resolutions {
		scenarios = append(scenarios, scenario{name: r.name, channel: r.channel, play: func(s *stage) {
			foretold := s.foretell(r.call)
			app := s.logon("app")
			err := app.subscribe(r.call)
			if r.refusal != 0 {
				s.refused(err, r.refusal, r.remedy)
				if foretold.Refusal == "" || !strings.Contains(err.Error(), foretold.Refusal) {
					s.Fatalf("the form foretold %q for %v", foretold.Refusal, err)
				}
				s.must(app.publish("{}")) // the connection is none the worse
				return
			}
			s.must(err)
			const fill = `{"_dest":"fills","k":"a"}`
			s.publish(fill)
			s.sees(app, fill)
			promised, attached := strings.TrimSpace(fmt.Sprintf("%s %s", foretold.Type, foretold.Durable)), s.attachedDurable()
			if string(foretold.Phase) != r.phase || promised != r.durable || attached != r.durable {
				s.Fatalf("attached to %q, foretold as %s %q; want %s %q", attached, foretold.Phase, promised, r.phase, r.durable)
			}
		}})
	}
	return scenarios
}

func (s *stage) foretell(c call) form.Resolution {
	report, err := s.admin().Check(s.Context(), form.Form{Channel: "c", Name: "app", Subscriptions: []call{c}})
	s.must(err)
	return report.Subscriptions[0]
}

// attachedDurable returns the type and full name of the durable that has a member.
func (s *stage) attachedDurable() string {
	page, err := s.admin().Durables(s.Context(), admin.Query{})
	s.must(err)
	for _, d := range page.Items {
		if len(d.Members) > 0 {
			return fmt.Sprintf("%s %s", d.Type, d.Name)
		}
	}
	return ""
}
