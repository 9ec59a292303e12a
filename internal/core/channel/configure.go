package channel

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/callsign-mq/callsign/internal/base/api"
	"github.com/callsign-mq/callsign/internal/base/fault"
	"github.com/callsign-mq/callsign/internal/base/posset"
)

// CheckSettings refuses settings that could not be applied without a loss.
func (c *Channel) CheckSettings(s Settings) error {
	for name, static := range s.Durables {
		d := c.durables[durableKey{static: true, name: name}]
		if d != nil && (d.lastValue != (static.Type == api.LastValue) || d.keyField != static.Key) && c.backlogLen(d)+d.dead.Len() > 0 {
			return fmt.Errorf("static durable %q holds messages as a %s durable with key %q, which its new type or key cannot keep; purge it while it has its old settings, or give the new one another name",
				name, d.typ, d.keyField)
		}
	}
	return nil
}

// Configure applies settings that CheckSettings has passed. Whether the channel
// has persistence at all must not change.
func (c *Channel) Configure(s Settings) {
	c.BeginConfigure(s)
	c.ApplyTemplates(NeverYield)
}

// BeginConfigure is Configure for all but the dynamic durables that exist, of which
// there may be many. ApplyTemplates must follow.
func (c *Channel) BeginConfigure(s Settings) {
	c.noteActivity()
	c.settings, c.allowed = s, compilePatterns(s.AllowDurables)
	reachable := map[string]bool{}
	for _, name := range slices.Sorted(maps.Keys(s.StaticNames)) {
		reachable[s.StaticNames[name]] = true
		if _, ok := s.Durables[s.StaticNames[name]]; !ok {
			c.env.Logger.Warn("map entry leads to no static durable, so calls with that name use a template", "name", name, "target", s.StaticNames[name])
		}
	}
	for _, name := range slices.Sorted(maps.Keys(s.Durables)) {
		if !reachable[name] {
			c.env.Logger.Warn("no map entry leads to this static durable, so it collects messages that nobody can subscribe to", "durable", name)
		}
		static := s.Durables[name]
		c.define(definition{
			durableKey: durableKey{static: true, name: name},
			typ:        static.Type, keyField: static.Key, matchText: static.Match.String(),
		})
	}
	for _, d := range c.staticDurables() {
		static, configured := s.Durables[d.name]
		if !configured {
			c.retire(d)
		}
		c.setPolicy(d, static.Policy)
	}
	c.enforceGroups()
}

func (c *Channel) staticDurables() (static []*durable) {
	for _, d := range c.inOrder {
		if d.static && !d.deleted {
			static = append(static, d)
		}
	}
	return static
}

// ApplyTemplates gives each dynamic durable the policy of its template, in slices.
func (c *Channel) ApplyTemplates(yield Yield) {
	job := &slicer{yield: yield}
	for _, d := range slices.Clone(c.inOrder) {
		if !d.static && !d.deleted {
			var policy Policy
			if t := c.settings.Templates[d.template]; t.Type == d.typ {
				policy = t.Policy
			}
			c.setPolicy(d, policy)
		}
		if !job.spend(changeWork) {
			return
		}
	}
}

// define creates or changes a static durable. What it holds stays.
func (c *Channel) define(def definition) {
	def.id = c.lastDurable + 1
	if d := c.durables[def.durableKey]; d != nil {
		def.id = d.id
		if def == *d.definition {
			return
		}
		c.evictAll(d, fault.New(fault.Deleted, "static durable %q was changed in the configuration; its backlog is kept", d.name))
		c.setPolicy(d, Policy{})
		d.retry = d.dispatcher.cameBack(everything, posset.End) // its dispatcher is replaced
	}
	c.recordSync(&defined{def, c.uptimeNow()})
}

const whyRetired = "it was missing from the server's configuration for a time"

func (c *Channel) retire(d *durable) {
	def := *d.definition
	def.retired = true
	c.define(def)
	if n := c.backlogLen(d) + d.dead.Len(); n > 0 {
		c.env.Logger.Warn("static durable is no longer configured; it keeps its backlog until it is configured again or deleted",
			"durable", d.name, "messages", n)
	} else {
		c.removeUnannounced(d, LostToDeletion, whyRetired, "")
	}
}

func (c *Channel) setPolicy(d *durable, p Policy) {
	if d.refuses() {
		for _, m := range c.matchersOf(d) {
			c.capped.Remove(m, d)
		}
	}
	p.AckWait = cmp.Or(p.AckWait, DefaultAckWait)
	p.Retry = cmp.Or(p.Retry, DefaultRetry)
	oldTTL := d.policy.MessageTTL
	if c.policies[p] == nil {
		c.policies[p] = new(p)
	}
	d.policy = c.policies[p]
	if d.refuses() {
		for _, m := range c.matchersOf(d) {
			c.capped.Add(m, d)
		}
	}
	c.setWakeOnPublish(&d.backlog)
	c.setMessageTTL(d, oldTTL)
	c.setIdleDeadline(d)
	d.dispatcher.policyChanged(c)
	if d.wakeOnPublish {
		c.wake(&d.backlog)
	}
}
