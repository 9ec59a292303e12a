package channel

import (
	"cmp"

	"github.com/callsign-mq/callsign/internal/base/api"
	"github.com/callsign-mq/callsign/internal/base/fault"
)

// dryRunProtocol is in the name that a dry run is assigned. It is as long as any real one.
const dryRunProtocol = "native"

// A DryRun tries a client's calls through the code that takes real ones, and
// changes nothing. Each call meets the durables that earlier ones would have made.
type DryRun struct {
	channel *Channel
	id      Identity
	name    string
	planned map[durableKey]*durable
	taken   map[durableKey]bool
}

// StartDryRun starts a dry run for a client. Without a name, it is assigned one.
func (c *Channel) StartDryRun(id Identity, name string) *DryRun {
	if name == "" {
		name = c.assignName(dryRunProtocol)
	}
	return &DryRun{c, id, name, map[durableKey]*durable{}, map[durableKey]bool{}}
}

// Name returns the client's name.
func (r *DryRun) Name() string { return r.name }

// Logon says whether the client could have its name.
func (r *DryRun) Logon() *fault.Error {
	c := r.channel
	assigned := r.name == c.assignName(dryRunProtocol)
	if err := cmp.Or(CheckName(r.name), c.mayLogOn(r.id, r.name, assigned)); err != nil || assigned {
		return err
	}
	n := c.findName(r.name)
	if err := c.checkOwner(r.name, n, r.id.User); err != nil {
		return err
	}
	return c.checkNotExpired(r.name, n)
}

// Publish says whether the client may publish to a topic or, if that is empty, at all.
func (r *DryRun) Publish(topic string) *fault.Error {
	c := r.channel
	err := cmp.Or(c.mayPublish(r.id), c.checkNotPresence(topic))
	if rights := c.rightsFor(r.id, r.name); err == nil && rights != nil {
		return rights.CheckPublishing(topic)
	}
	return err
}

// UseMap says whether the client may read a map, or change it.
func (r *DryRun) UseMap(name string, write bool) *fault.Error {
	s := &Session{logon: Logon{Identity: r.id, Name: r.name}}
	return cmp.Or(r.channel.checkMapCall(name, ""), r.channel.mayUseMap(s, name, write))
}

// Subscribe resolves a call. With displaces, it would end an earlier subscription
// of this dry run, because both want the same standard durable.
func (r *DryRun) Subscribe(call Call) (resolution Resolution, displaces bool, err *fault.Error) {
	resolution, err = r.channel.resolve(r.id, r.name, call, call.parseMatchers(), r.planned)
	if err != nil || resolution.Phase == PhaseNone {
		return resolution, false, err
	}
	key := resolution.key
	if !resolution.Exists && r.planned[key] == nil {
		r.planned[key] = &durable{backlog: backlog{matcher: resolution.matcher}, definition: new(resolution.definition(0)), rareState: noRareState, policy: noPolicy}
	}
	displaces, r.taken[key] = r.taken[key] && resolution.Type == api.Standard, true
	return resolution, displaces, nil
}

// Settings returns the channel's settings, which the caller must not change.
func (c *Channel) Settings() Settings { return c.settings }
