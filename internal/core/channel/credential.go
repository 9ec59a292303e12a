package channel

import (
	"slices"
	"time"

	"github.com/callsign-mq/callsign/internal/base/codec"
	"github.com/callsign-mq/callsign/internal/base/fault"
)

// sessionBegan follows a welcome.
func (c *Channel) sessionBegan(s *Session) {
	c.announce(s, causeLogon)
	c.watchExpiry(s)
}

// sessionEnded follows the end of a session that was welcomed.
func (c *Channel) sessionEnded(s *Session, cause *fault.Error) {
	c.deadlines.cancel(s.access.expiry)
	c.retract(s, cause.Code.Error())
}

// watchExpiry ends a session whose credential has expired, or else looks again in time.
func (c *Channel) watchExpiry(s *Session) {
	// A credential goes by the wall clock, which can be set, and deadlines by uptime.
	const lookEvery = time.Hour
	credential := s.logon.Credential
	if credential == nil || credential.Expires.IsZero() {
		c.deadlines.cancel(s.access.expiry)
		return
	}
	left := credential.Expires.Sub(c.now)
	if left <= 0 {
		c.logoffWithoutBlame(s, fault.New(fault.Unauthenticated, "the %s of user %q has expired", credential.Kind, s.logon.User))
		return
	}
	if s.access.expiry == nil {
		s.access.expiry = &deadline{fire: func(*slicer) { c.watchExpiry(s) }}
	}
	c.deadlines.set(s.access.expiry, c.uptimeNow()+min(left, lookEvery))
}

// logoffWithoutBlame ends a session whose user may no longer have it. The messages that it
// holds go back without counting as failed deliveries.
func (c *Channel) logoffWithoutBlame(s *Session, cause *fault.Error) {
	for _, m := range s.sortedMembers() {
		c.detach(m, false)
	}
	c.Logoff(s, cause)
}

// expel is logoffWithoutBlame for a user who is no longer wanted, and so may leave no will.
func (c *Channel) expel(s *Session, cause *fault.Error) {
	if t := s.topics; t != nil && t.will != nil {
		c.recordSync(&willSet{t.key, nil})
	}
	c.logoffWithoutBlame(s, cause)
}

// Renew gives a session the identity that a newer token has proved. It has no answer.
type Renew struct{ Identity Identity }

func (cmd Renew) handle(c *Channel, s *Session) {
	if cmd.Identity.User != s.logon.User {
		c.logoffWithoutBlame(s, fault.New(fault.Forbidden, "the new token is for user %q, and the connection is of user %q", cmd.Identity.User, s.logon.User))
		return
	}
	c.setIdentity(s, cmd.Identity)
	if !s.ended {
		c.watchExpiry(s)
	}
}

// Review brings every session up to date with what review says of its identity, and
// ends those that it refuses.
func (c *Channel) Review(review func(Identity) (Identity, *fault.Error)) {
	for _, s := range c.sortedSessions() {
		id, err := review(s.logon.Identity)
		if err != nil {
			c.expel(s, err)
			continue
		}
		c.setIdentity(s, id)
	}
	var waiting []string
	for key, t := range c.topics.sessions {
		if t.will != nil && t.conn == nil {
			waiting = append(waiting, key)
		}
	}
	slices.Sort(waiting)
	for _, key := range waiting {
		w := c.topics.sessions[key].will
		id, err := review(Identity{w.user, w.groups, w.credential})
		if err != nil {
			c.recordSync(&willSet{key, nil})
		} else {
			c.setWillGroups(c.topics.sessions[key], id.Groups)
		}
	}
}

// setWillGroups changes what a session's will, if it has one, is judged by when it is due.
func (c *Channel) setWillGroups(t *topicSession, groups []string) {
	if t != nil && t.will != nil && !slices.Equal(t.will.groups, groups) {
		w := *t.will
		w.groups = groups
		c.recordSync(&willSet{t.key, &w})
	}
}

// fields leaves out the expiry, which says nothing against a will.
func (cr *Credential) fields(c *codec.Coder) {
	codec.String(c, &cr.Kind)
	codec.String(c, &cr.Authority)
	codec.String(c, &cr.Serial)
}
