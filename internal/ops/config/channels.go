package config

import (
	"cmp"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/callsign-mq/callsign/internal/base/api"
	"github.com/callsign-mq/callsign/internal/base/limit"
	"github.com/callsign-mq/callsign/internal/broker"
	"github.com/callsign-mq/callsign/internal/core/channel"
	"github.com/callsign-mq/callsign/internal/core/match"
)

func defaultChannel(p channel.Persistence) broker.ChannelConfig {
	return broker.ChannelConfig{Rules: channel.DefaultSettings(p), RetainAge: 24 * time.Hour, RetainBytes: 1 << 30}
}

// A channel's name is a step in its URL and the name of its folder, which must
// work on every system that a backup may be restored to.
const maxFolderNameBytes = 128

var (
	folderName  = regexp.MustCompile(`^\w([\w.-]*[\w-])?$`)
	deviceName  = regexp.MustCompile(`^(con|prn|aux|nul|com\d|lpt\d)(\.|$)`)
	serverPaths = []string{"api", "metrics", "healthz", "readyz", "console"}
)

func readChannels(n Node) map[string]broker.ChannelConfig {
	channels := map[string]broker.ChannelConfig{}
	spellings := map[string]string{}
	for name, entry := range n.Entries() {
		folded := strings.ToLower(name)
		switch {
		case !folderName.MatchString(name) || len(name) > maxFolderNameBytes:
			entry.Fail("a channel's name has up to %d of A-Z, a-z, 0-9 and _, with - and . allowed inside", maxFolderNameBytes)
		case deviceName.MatchString(folded):
			entry.Fail("Windows cannot have a folder of this name; choose another")
		case slices.Contains(serverPaths, folded):
			entry.Fail("the server uses the path /%s itself; choose another name", folded)
		case spellings[folded] != "":
			entry.Fail("this name differs from %q only in letter case, so they could share a folder", spellings[folded])
		}
		spellings[folded] = name
		channels[name] = readChannel(entry)
	}
	if len(channels) == 0 {
		n.Fail("name at least one channel, or leave the key out to get the default ones")
	}
	return channels
}

// keysNeeding lists the channel keys that only some kinds of persistence can use.
var keysNeeding = map[string][]channel.Persistence{
	"retain":         {channel.Persistent, channel.EMS},
	"max_size":       {channel.Persistent, channel.EMS},
	"templates":      {channel.Persistent, channel.EMS},
	"durables":       {channel.Persistent},
	"map":            {channel.Persistent},
	"allow_durables": {channel.EMS},
}

func readChannel(n Node) broker.ChannelConfig {
	c := defaultChannel(channel.Persistent)
	rules := &c.Rules
	present := n.Read(Fields{
		"persistence":       func(n Node) { rules.Persistence = OneOf(n, channel.Persistent, channel.EMS, channel.None) },
		"implicit_logon":    func(n Node) { rules.ImplicitLogon = n.Bool() },
		"assigned_name_ttl": func(n Node) { rules.AssignedNameTTL = n.PositiveDuration() },
		"publish":           func(n Node) { rules.Publish = readGroups(n) },
		"subscribe":         func(n Node) { rules.Subscribe = readGroups(n) },
		"access":            func(Node) {}, // below, once the persistence is known
		"presence":          func(n Node) { rules.Presence = n.Bool() },
		"allow_durables":    func(n Node) { rules.AllowDurables = n.Texts() },
		"max_size":          func(n Node) { c.MaxBytes = n.Size() },
		"replicas":          func(n Node) { c.Replicas = readReplicas(n) },
		"durables":          func(n Node) { rules.Durables = readStatics(n) },
		"templates":         func(Node) {}, // below, once the persistence is known
		"map":               func(n Node) { rules.StaticNames = readMap(n) },
		"retain": func(n Node) {
			n.Read(Fields{
				"age":  func(n Node) { c.RetainAge = n.Duration() },
				"size": func(n Node) { c.RetainBytes = n.Size() },
			})
		},
	})
	for key, kinds := range keysNeeding {
		if node, ok := present[key]; ok && rules.Persistence != "" && !slices.Contains(kinds, rules.Persistence) {
			node.Fail("a channel with persistence: %s cannot use this; remove it, or set persistence: %s", rules.Persistence, kinds[0])
		}
	}
	warnOfLooseEnds(present, rules)
	if c.MaxBytes > 0 && c.MaxBytes < limit.MessageBytes {
		present["max_size"].Warn("%d bytes are less than one large message; is the unit missing?", c.MaxBytes)
	}
	if node, ok := present["access"]; ok {
		rules.Access = readAccess(node, rules.Persistence)
	}
	if rules.Access != nil && (rules.Publish != nil || rules.Subscribe != nil) {
		present["access"].Fail("a channel has access, or the lists publish and subscribe, but not both; move the lists' groups into rules")
	}
	if node, ok := present["templates"]; ok {
		rules.Templates = readTemplates(node, rules.Persistence)
	}
	return c
}

// warnOfLooseEnds finds map entries that lead nowhere, and static durables that none leads to.
func warnOfLooseEnds(present map[string]Node, rules *channel.Settings) {
	reached := map[string]bool{}
	if node, ok := present["map"]; ok && node.value.kind == mapKind {
		for name, entry := range node.Entries() {
			target := rules.StaticNames[name]
			reached[target] = true
			if _, exists := rules.Durables[target]; !exists {
				entry.Warn("there is no such static durable, so a call with this name gets a dynamic one")
			}
		}
	}
	if node, ok := present["durables"]; ok && node.value.kind == mapKind {
		for name, entry := range node.Entries() {
			if !reached[name] {
				entry.Warn("no entry of the channel's map leads here, so it collects messages that no subscriber can read")
			}
		}
	}
}

func readReplicas(n Node) int {
	replicas := n.Int(0)
	if replicas < limit.LeastReplicas || replicas > limit.MostReplicas {
		n.Fail("a channel has %d to %d replicas", limit.LeastReplicas, limit.MostReplicas)
	}
	return replicas
}

func readTemplates(n Node, p channel.Persistence) map[string]channel.Template {
	if n.IsNull() {
		n.Fail("write {} for no templates, or leave the key out to get the default ones")
	}
	templates := map[string]channel.Template{}
	fields := Fields{}
	for _, key := range []string{channel.DefaultTemplate, string(api.Standard), string(api.Shared), string(api.LastValue)} {
		fields[key] = func(n Node) { templates[key] = readTemplate(n, key, p) }
	}
	n.Read(fields)
	return templates
}

func readTemplate(n Node, key string, p channel.Persistence) channel.Template {
	t := channel.Template{Type: api.DurableType(key)}
	if key == channel.DefaultTemplate {
		t.Type = api.Standard
	}
	fields := policyFields(&t.Type, &t.Policy)
	fields["idle_ttl"] = func(n Node) { t.IdleTTL = n.Duration() }
	present := n.Read(fields)
	settlePolicy(present, t.Type, &t.Policy)
	switch {
	case t.Type == "": // misspelled, and reported
	case key != channel.DefaultTemplate && string(t.Type) != key:
		present["type"].Fail("only the default template can choose its type")
	case p == channel.EMS && (key != channel.DefaultTemplate || t.Type != api.Standard):
		n.Fail("an ems channel has only the default template, and only standard durables")
	}
	return t
}

func readStatics(n Node) map[string]channel.Static {
	statics := map[string]channel.Static{}
	for name, entry := range n.Entries() {
		checkName(entry, name)
		statics[name] = readStatic(entry)
	}
	return statics
}

func readStatic(n Node) channel.Static {
	s := channel.Static{Type: api.Standard}
	fields := policyFields(&s.Type, &s.Policy)
	fields["key"] = func(n Node) {
		s.Key = n.Text()
		checkName(n, s.Key)
	}
	fields["groups"] = func(n Node) { s.Groups = readGroups(n) }
	fields["match"] = func(n Node) {
		if n.IsNull() {
			n.Warn("the matcher is missing, so this collects every message; if that is meant, write {}")
		}
		var err error
		if s.Match, err = match.Parse(n.MatcherJSON()); err != nil {
			n.Fail("%v", err)
		}
	}
	present := n.Read(fields)
	settlePolicy(present, s.Type, &s.Policy)
	if s.Type == api.LastValue {
		n.Require(present, "key")
	}
	if node, ok := present["key"]; ok && s.Type == api.Standard {
		node.Fail("only a last-value or shared durable can use this, and this one is standard")
	}
	return s
}

// policyFields reads what templates and static durables have in common.
func policyFields(t *api.DurableType, p *channel.Policy) Fields {
	return Fields{
		"type":           func(n Node) { *t = OneOf(n, api.Standard, api.Shared, api.LastValue) },
		"ack_wait":       func(n Node) { p.AckWait = n.PositiveDuration() },
		"max_deliveries": func(n Node) { p.MaxDeliveries = n.Int(0) },
		"retry":          func(n Node) { p.Retry = readRetry(n) },
		"message_ttl":    func(n Node) { p.MessageTTL = n.Duration() },
		"max_messages":   func(n Node) { p.MaxMessages = n.Int(0) },
		"when_full":      func(n Node) { p.DropOldest = OneOf(n, "refuse", "drop_oldest") == "drop_oldest" },
	}
}

// readRetry lets a bound that is left out give way to the one that is given.
func readRetry(n Node) channel.Retry {
	var first, most time.Duration
	n.Read(Fields{
		"first": func(n Node) { first = n.PositiveDuration() },
		"max":   func(n Node) { most = n.PositiveDuration() },
	})
	most = cmp.Or(most, max(first, channel.DefaultRetry.Max))
	first = cmp.Or(first, min(most, channel.DefaultRetry.First))
	if first > most || most > api.MaxRetryDelay {
		n.Fail("first may not be above max, nor max above %d days", api.MaxRetryDelay/(24*time.Hour))
	}
	return channel.Retry{First: first, Max: most}
}

// settlePolicy applies what depends on the type, once all keys have been read.
func settlePolicy(present map[string]Node, t api.DurableType, p *channel.Policy) {
	onlyFor(api.Shared, t, present, "ack_wait", "max_deliveries", "retry")
	if t == api.Shared && p.AckWait == 0 {
		p.AckWait = channel.DefaultAckWait
	}
	_, bounded := present["max_messages"]
	if node, ok := present["when_full"]; ok && !bounded {
		node.Fail("this needs max_messages, to say when the durable is full")
	}
}

func onlyFor(needed, actual api.DurableType, present map[string]Node, keys ...string) {
	for _, key := range keys {
		if node, ok := present[key]; ok && actual != needed && actual != "" {
			node.Fail("only a %s durable can use this, and this one is %s", needed, actual)
		}
	}
}

func readMap(n Node) map[string]string {
	names := map[string]string{}
	for name, entry := range n.Entries() {
		checkName(entry, name)
		names[name] = entry.Text()
	}
	return names
}
