package channel

import (
	"slices"

	"github.com/callsign-mq/callsign/internal/base/fault"
)

// An Identity is who a client authenticated as. The zero Identity is everyone
// on a server without users.
type Identity struct {
	User   string
	Groups []string
}

// Groups lists who may do something. Nil admits every user; empty admits none.
type Groups []string

// Administrators may use the admin API, and delete any durable.
var Administrators = Groups{"admin"}

// Admit reports whether id may. Without users, everyone may do everything.
func (g Groups) Admit(id Identity) bool {
	return g == nil || id.User == "" ||
		slices.ContainsFunc(id.Groups, func(group string) bool { return slices.Contains(g, group) })
}

func (c *Channel) mayPublish(id Identity) *fault.Error {
	return permit(c.settings.Publish, id, "publish")
}

func (c *Channel) maySubscribe(id Identity) *fault.Error {
	return permit(c.settings.Subscribe, id, "subscribe")
}

func permit(groups Groups, id Identity, verb string) *fault.Error {
	if groups.Admit(id) {
		return nil
	}
	return fault.New(fault.Forbidden, "user %q is in none of the groups in the channel's %s list", id.User, verb)
}

// mayAttach says whether a user who may subscribe may do so to one durable.
func (c *Channel) mayAttach(id Identity, key durableKey) *fault.Error {
	if !key.static || c.settings.Durables[key.name].Groups.Admit(id) {
		return nil
	}
	return fault.New(fault.Forbidden, "user %q is in none of the groups of static durable %q", id.User, key.name)
}

// mayDelete says whether a user may delete a durable, or empty a static one. A
// standard one that is dynamic is reached only through its name, which has an owner.
func (c *Channel) mayDelete(id Identity, d *durable) *fault.Error {
	groups := c.settings.Durables[d.name].Groups
	switch {
	case Administrators.Admit(id) || d.client != "":
	case d.static && (groups == nil || !groups.Admit(id)):
		return fault.New(fault.Forbidden, "static durable %q keeps what it holds: only an administrator, or a group that it names in groups, may empty it", d.name)
	case !d.static && d.creator != id.User:
		return fault.New(fault.Forbidden, "durable %q stays, with what it holds: only the user who created it, or an administrator, may delete it", d.name)
	}
	return nil
}

// enforceGroups ends the subscriptions that their users may no longer have.
func (c *Channel) enforceGroups() {
	for _, s := range c.sortedSessions() {
		for _, m := range s.sortedMembers() {
			err := c.maySubscribe(s.logon.Identity)
			if err == nil && m.durable != nil {
				err = c.mayAttach(s.logon.Identity, m.durable.durableKey)
			}
			if err != nil {
				c.evict(m, err)
			}
		}
	}
}
