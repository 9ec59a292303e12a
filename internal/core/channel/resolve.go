package channel

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/callsign-mq/callsign/internal/base/api"
	"github.com/callsign-mq/callsign/internal/base/fault"
	"github.com/callsign-mq/callsign/internal/base/limit"
	"github.com/callsign-mq/callsign/internal/base/message"
	"github.com/callsign-mq/callsign/internal/core/match"
)

const (
	destField   = "_dest"
	queuePrefix = "QUEUE:"
	topicPrefix = "TOPIC:"
)

// A Phase is the way in which a call was resolved.
type Phase string

// The phases.
const (
	PhaseStatic  Phase = "static"  // through the map, to a configured durable
	PhaseDynamic Phase = "dynamic" // through a template
	PhaseEMS     Phase = "ems"
	PhaseNone    Phase = "none" // a replay or a live subscription
)

// A Resolution says what a subscribe call leads to.
type Resolution struct {
	Phase    Phase
	Durable  string // the full name
	Type     api.DurableType
	Template string
	Exists   bool
	Warning  string // why this may not be what the caller meant

	key      durableKey
	keyField string
	matcher  *match.Matcher // the durable's own, or a replay's
	keys     *match.Matcher // the call's entry for a last-value key
	where    *match.Matcher
	call     Call
}

// Resolve says what a call by the named client would attach to, or why it would
// be refused. It changes nothing, and Subscribe goes through it.
func (c *Channel) Resolve(id Identity, client string, call Call) (Resolution, *fault.Error) {
	return c.resolve(id, client, call, call.parseMatchers(), nil)
}

type parsedMatcher struct {
	*match.Matcher
	where *match.Matcher
	err   *fault.Error
}

func parseMatcher(text string) parsedMatcher {
	matcher, err := match.Parse(text)
	return parsedMatcher{Matcher: matcher, err: fault.From(err, fault.BadMatcher)}
}

// resolve is Resolve on a channel that also has the planned durables.
func (c *Channel) resolve(id Identity, client string, call Call, matcher parsedMatcher, planned map[durableKey]*durable) (Resolution, *fault.Error) {
	if err := c.maySubscribe(id); err != nil {
		return Resolution{}, err
	}
	if matcher.err != nil {
		return Resolution{}, matcher.err
	}
	call, err := call.asView()
	if err != nil {
		return Resolution{}, err
	}
	r, err := c.locate(client, call, matcher.Matcher)
	r.call, r.where = call, matcher.where
	if err == nil {
		err = c.mayResolve(id, client, r, planned)
	}
	if err != nil || r.Phase == PhaseNone {
		return r, err
	}
	if err := c.mayAttach(id, r.key); err != nil {
		return r, err
	}
	d := cmp.Or(c.durables[r.key], planned[r.key])
	r.Durable, r.Exists, r.keyField = r.key.fullName(), c.durables[r.key] != nil, call.Key
	if len(r.Durable) > limit.NameBytes {
		return r, fault.New(fault.Limit, "the durable's full name has %d bytes and the limit is %d; shorten the client's name or the durable's",
			len(r.Durable), limit.NameBytes)
	}
	if d != nil {
		return r, r.agree(d, call)
	}
	switch {
	case r.Type == api.LastValue && call.Key == "":
		return r, fault.New(fault.BadRequest, "last-value durable %q does not exist, and to create it the call needs a key: the field whose values it keeps apart", r.Durable)
	case r.Type == api.Standard && call.Key != "":
		return r, fault.New(fault.BadRequest, "a key is for shared and last-value durables, and %q would be %s; name such a type or leave the key out", r.Durable, r.Type)
	case r.Type == api.Standard && call.Durable == streamName:
		return r, fault.New(fault.BadRequest, "%q stands for the name's session, which only its own client can read; look into it with `callsign durables peek`", streamName)
	case len(c.byID) >= limit.Durables:
		return r, fault.New(fault.Limit, "the channel has its limit of %d durables; delete some", limit.Durables)
	case r.Type == api.LastValue:
		r.matcher, r.keys = r.matcher.Split(call.Key)
		if strings.HasPrefix(call.Key, "/") {
			r.Warning = fmt.Sprintf("the key of %q is a field whose name starts with a slash; a key is a top-level field's plain name, not a path", r.Durable)
		}
	}
	if namesake := c.durables[durableKey{name: call.Durable}]; namesake != nil {
		r.Warning = fmt.Sprintf("%q is a new standard durable of this client's own, beside the %s durable %q; to join that one, give its type",
			r.Durable, namesake.typ, namesake.name)
	}
	return r, nil
}

// definition returns the durable that r would create.
func (r *Resolution) definition(id DurableID) definition {
	return definition{durableKey: r.key, id: id, typ: r.Type, keyField: r.keyField, matchText: r.matcher.String(), template: r.Template}
}

// locate finds the durable that a call names, without comparing it with the call.
func (c *Channel) locate(client string, call Call, matcher *match.Matcher) (Resolution, *fault.Error) {
	r := Resolution{Phase: PhaseNone, matcher: matcher}
	switch {
	case !utf8.ValidString(call.Durable) || !utf8.ValidString(call.Key):
		return r, fault.New(fault.BadRequest, "a durable's name and key must be UTF-8")
	case max(len(call.Durable), len(call.Key), len(call.Type)) > limit.NameBytes:
		return r, fault.New(fault.Limit, "a durable's name, type and key may each have %d bytes", limit.NameBytes)
	case call.From.Kind > api.FromBookmark:
		return r, fault.New(fault.BadRequest, "unknown kind of starting point %d", call.From.Kind)
	case !c.persistent() && call.Durable != "":
		return r, fault.New(fault.NotPersistent, "durable %q needs a persistent channel; subscribe without a durable name, or set the channel's persistence to durable", call.Durable)
	case !c.persistent() && call.From.Kind > api.FromNow:
		return r, fault.New(fault.NotPersistent, "this channel keeps no history to replay; start now, or set the channel's persistence to durable")
	case call.Durable == "" && (!c.persistent() || call.From.Kind != api.FromUnset):
		if call.Type != "" || call.Key != "" {
			return r, fault.New(fault.BadRequest, "a type or a key needs a durable name")
		}
		return r, nil
	case c.settings.Persistence == EMS:
		return c.locateEMS(client, call, matcher)
	case call.Durable == "":
		return r, fault.New(fault.DurableRequired, "this channel is persistent; name a durable, say where to start, or use a channel whose persistence is none")
	}
	if target, mapped := c.settings.StaticNames[call.Durable]; mapped {
		if static, ok := c.settings.Durables[target]; ok {
			r.Phase, r.Type, r.key = PhaseStatic, static.Type, durableKey{static: true, name: target}
			return r, nil
		}
	}
	r.Phase = PhaseDynamic
	var err *fault.Error
	r.Template, r.Type, err = c.settings.template(call)
	r.key = durableKey{name: call.Durable}
	if r.Type == api.Standard {
		r.key.client = client
	}
	switch {
	case r.Type == api.Standard && client == "":
		return r, fault.New(fault.BadRequest, "standard durable %q belongs to a client's name; give one", call.Durable)
	case c.durables[r.key] != nil && (err == nil || c.durables[r.key].typ == r.Type):
		// A durable outlives its template, so that its backlog can be drained.
		return r, nil
	}
	return r, err
}

// template picks the template for a call. The type is valid even on failure.
func (s Settings) template(call Call) (string, api.DurableType, *fault.Error) {
	fallback, hasDefault := s.Templates[DefaultTemplate]
	if call.Type == "" {
		if !hasDefault {
			return "", api.Standard, fault.New(fault.UnknownDurable,
				"%q leads to no static durable and the channel has no default template; add it to the channel's map, or add templates.default", call.Durable)
		}
		return DefaultTemplate, fallback.Type, nil
	}
	if t, ok := s.Templates[string(call.Type)]; ok && t.Type == call.Type {
		return string(call.Type), t.Type, nil
	}
	switch {
	case call.Type == api.Standard && hasDefault && fallback.Type == api.Standard:
		return DefaultTemplate, api.Standard, nil
	case call.Type != api.Standard && call.Type != api.Shared && call.Type != api.LastValue:
		return "", call.Type, fault.New(fault.NoTemplate, "there is no type %q; use standard, shared or last-value", call.Type)
	}
	return "", call.Type, fault.New(fault.NoTemplate, "the channel has no template for %s durables; add templates.%[1]s, or map %[2]q to a static durable", call.Type, call.Durable)
}

// agree checks that a call matches the durable that exists.
func (r *Resolution) agree(d *durable, call Call) *fault.Error {
	asked, own := r.matcher, d.asked()
	if d.typ == api.LastValue {
		asked, r.keys = asked.Split(d.keyField)
		own, _ = own.Split(d.keyField)
	}
	if call.Type != "" {
		r.Type = call.Type
	}
	var what, has, wants string
	switch {
	case r.Type != d.typ:
		what, has, wants = "type", string(d.typ), string(r.Type)
	case call.Key != "" && call.Key != d.keyField:
		what, has, wants = "key", d.keyField, call.Key
	case asked != nil && asked.String() != own.String():
		return r.mismatch(d, "matcher", printable(own), printable(asked))
	default:
		return nil
	}
	return r.mismatch(d, what, fmt.Sprintf("%q", has), fmt.Sprintf("%q", wants))
}

func printable(m *match.Matcher) string { return string(message.AppendPrintable(nil, m.String())) }

func (r *Resolution) mismatch(d *durable, what, has, wants string) *fault.Error {
	remedy := "use another durable name, or unsubscribe first"
	if d.static {
		remedy = "or change the static durable in the configuration"
	}
	return fault.New(fault.Mismatch, "durable %q has the %s %.2000s, and the call asks for %.2000s; ask for the same, %s", r.Durable, what, has, wants, remedy)
}

func (c *Channel) locateEMS(client string, call Call, matcher *match.Matcher) (Resolution, *fault.Error) {
	r := Resolution{Phase: PhaseEMS, Type: api.Standard, Template: DefaultTemplate, matcher: matcher}
	if call.Type != "" && call.Type != api.Standard {
		return r, fault.New(fault.Unsupported, "an ems channel has only standard durables, not %q; shared durables and last values need a channel whose persistence is durable", call.Type)
	}
	// A topic is the same with and without its prefix.
	var topics []string
	for _, dest := range matcher.Strings(destField) {
		if strings.HasPrefix(dest, queuePrefix) {
			return r, queueRefusal(dest)
		}
		bare := strings.TrimPrefix(dest, topicPrefix)
		topics = append(topics, bare, topicPrefix+bare)
	}
	if len(topics) > 0 {
		r.matcher = matcher.WithStrings(destField, topics)
	}
	r.key = durableKey{client: client, name: call.Durable}
	if call.Durable == "" {
		r.key.name = fmt.Sprintf("_%.8x", sha256.Sum256([]byte(r.matcher.String())))
	}
	r.Durable = r.key.fullName()
	switch {
	case client == "":
		return r, fault.New(fault.BadRequest, "durables on an ems channel belong to a client's name; give one")
	case !slices.ContainsFunc(c.allowed, func(pattern *regexp.Regexp) bool { return pattern.MatchString(r.Durable) }):
		return r, fault.New(fault.UnknownDurable, "no pattern in the channel's allow_durables admits %q; add one that does", r.Durable)
	}
	return r, nil
}

func compilePatterns(patterns []string) (compiled []*regexp.Regexp) {
	for _, p := range patterns {
		quoted := regexp.QuoteMeta(strings.ToValidUTF8(p, "\uFFFD"))
		compiled = append(compiled, regexp.MustCompile(`(?s)^`+strings.ReplaceAll(quoted, `\*`, `.*`)+`$`))
	}
	return compiled
}

func queueRefusal(dest string) *fault.Error {
	return fault.New(fault.Unsupported, "%.300q is a queue, and an ems channel has only topics; use a shared durable on a channel whose persistence is durable", dest)
}
