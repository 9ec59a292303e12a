package channel

import (
	"cmp"
	"slices"

	"github.com/callsign-mq/callsign/internal/base/api"
	"github.com/callsign-mq/callsign/internal/base/fault"
	"github.com/callsign-mq/callsign/internal/base/message"
)

// Kick ends the connections that hold a name. Their clients do not reconnect.
func (c *Channel) Kick(name string) *fault.Error {
	if len(c.sessionsByName[name]) == 0 {
		return fault.New(fault.NotFound, "no client is connected as %q", name)
	}
	c.kick(name, "the connection was ended")
	return nil
}

func (c *Channel) kick(name, why string) {
	for _, s := range slices.Clone(c.sessionsByName[name]) {
		c.Logoff(s, fault.New(fault.Kicked, "%s", why))
	}
}

// storedName returns a name for an administrator to change.
func (c *Channel) storedName(name string) (*name, *fault.Error) {
	if n := c.findName(name); n != nil && c.persistent() {
		return n, nil
	}
	return nil, fault.New(fault.NotFound, "the channel stores no name %q", name)
}

// DeleteName disconnects a name and deletes its highest number and its
// standard durables.
func (c *Channel) DeleteName(name string) *fault.Error { return c.deleteStoredName(name, false) }

const (
	whyNameDeleted = "an administrator deleted its client's name"
	whyKicked      = "the name was deleted"
)

func (c *Channel) deleteStoredName(name string, keepTombstones bool) *fault.Error {
	n, err := c.storedName(name)
	if err != nil {
		return err
	}
	c.kick(name, whyKicked)
	var notices []*tombstoned
	for _, d := range c.durablesOf(name) {
		if c.unreported(d) > 0 && !n.assigned { // an assigned name cannot return
			notices = append(notices, c.tombstoneFor(d, whyNameDeleted, ""))
		}
	}
	c.emptyName(n, LostToDeletion, whyNameDeleted)
	c.recordSync(&nameDeleted{name, keepTombstones && !n.assigned})
	for _, notice := range notices {
		c.recordSync(notice)
	}
	return nil
}

// DeleteNameInSlices is DeleteName for a name that may have many durables.
func (c *Channel) DeleteNameInSlices(name string, yield Yield) *fault.Error {
	if len(c.owned[name]) <= durablesPerSlice {
		return c.DeleteName(name)
	}
	job := &slicer{yield: yield}
	for _, d := range c.durablesOf(name) {
		c.kick(name, whyKicked) // its client may have come back meanwhile
		switch {
		case d.deleted:
		case c.unreported(d) > 0 && !assignedName.MatchString(name):
			c.removeUnannounced(d, LostToDeletion, whyNameDeleted, "")
		default:
			c.remove(d, LostToDeletion, whyNameDeleted)
		}
		if !job.spend(deletionWork) {
			return nil
		}
	}
	return c.deleteStoredName(name, true)
}

// GiveName disconnects a name and hands it, with all its state, to another user.
func (c *Channel) GiveName(name, user string) *fault.Error {
	_, err := c.storedName(name)
	if err == nil {
		c.kick(name, "the name was handed to another user")
		c.recordSync(&nameGiven{name, user})
	}
	return err
}

// withDurable runs act on a durable, if there is one.
func (c *Channel) withDurable(id DurableID, act func(*durable)) *fault.Error {
	d := c.byID[id]
	if d == nil {
		return noSuchDurable(id)
	}
	c.catchUp(&d.backlog)
	act(d)
	return nil
}

func noSuchDurable(id DurableID) *fault.Error {
	return fault.New(fault.NotFound, "there is no durable with the id %d", id)
}

// Purge discards a durable's backlog. Its subscriber is told of the gap.
func (c *Channel) Purge(id DurableID) (purged int, err *fault.Error) {
	return c.PurgeBefore(id, c.head)
}

// PurgeBefore is Purge for the messages before a position.
func (c *Channel) PurgeBefore(id DurableID, end message.Position) (purged int, err *fault.Error) {
	err = c.withDurable(id, func(d *durable) {
		before := d.owed.Len()
		c.drop(d, LostToPurge, message.Ranges{}.Add(message.Range{From: 1, To: min(end, c.head)}))
		purged = before - d.owed.Len()
	})
	return purged, err
}

// DeleteDurable deletes a durable and ends its subscriptions. A static one that
// is configured is emptied instead. A subscriber that is away hears of what it has
// lost when it returns.
func (c *Channel) DeleteDurable(id DurableID) *fault.Error {
	const why = "an administrator deleted it"
	return c.withDurable(id, func(d *durable) {
		switch {
		case d.static && !d.retired:
			d.causedBy = ""
			c.empty(d, LostToDeletion, why)
		case len(d.subscribers()) == 0 && c.unreported(d) > 0:
			c.removeUnannounced(d, LostToDeletion, why, "")
		default:
			c.remove(d, LostToDeletion, why)
		}
	})
}

// Requeue makes the dead letters within some ranges owed again, with no
// deliveries counted, and returns how many there were.
func (c *Channel) Requeue(id DurableID, within message.Ranges) (int, *fault.Error) {
	var letters message.Ranges
	err := c.withDurable(id, func(d *durable) {
		letters = d.dead.Within(within...)
		c.move(d, moveRequeued, letters)
		c.wake(&d.backlog)
	})
	return letters.Len(), err
}

// Discard deletes the dead letters within some ranges, and returns how many
// there were.
func (c *Channel) Discard(id DurableID, within message.Ranges) (int, *fault.Error) {
	var letters message.Ranges
	err := c.withDurable(id, func(d *durable) {
		letters = d.dead.Within(within...)
		c.discard(d, letters)
	})
	return letters.Len(), err
}

// Park makes dead letters of the messages within some ranges of a backlog, so that their keys
// move on, and returns how many there were.
func (c *Channel) Park(id DurableID, within message.Ranges, user string) (parked int, refusal *fault.Error) {
	err := c.withDurable(id, func(d *durable) {
		if d.typ == api.LastValue || d.isStream() {
			refusal = fault.New(fault.BadRequest, "durable %q can have no dead letters", d.fullName())
			return
		}
		positions := d.owed.Within(within...)
		parked = positions.Len()
		c.park(d, positions, Parking{Cause: ParkedByAdministrator, User: user})
		c.wake(&d.backlog)
	})
	return parked, cmp.Or(err, refusal)
}

// RetryNow ends the wait of the messages within some ranges that wait for a retry, and
// returns how many there were.
func (c *Channel) RetryNow(id DurableID, within message.Ranges) (int, *fault.Error) {
	var waiting []message.Position
	err := c.withDurable(id, func(d *durable) {
		for p, at := range d.notBefore.All() {
			if at > c.uptimeNow() && within.Contains(p) {
				waiting = append(waiting, p)
			}
		}
		if pool := d.pooled(); pool != nil && len(waiting) > 0 {
			positions := message.RangesOf(waiting)
			c.recordSync(&retryDelayed{d.id, c.uptimeNow(), 0, positions})
			pool.endWaits(c, positions)
		}
	})
	return len(waiting), err
}

// Peek returns the first n positions after a given one in a durable's backlog
// or, with dead, among its dead letters.
func (c *Channel) Peek(id DurableID, dead bool, after message.Position, n int) (message.Ranges, *fault.Error) {
	var positions message.Ranges
	err := c.withDurable(id, func(d *durable) {
		set := &d.owed
		if dead {
			set = &d.dead
		}
		positions = set.First(n, message.Range{From: after + 1, To: c.head})
	})
	return positions, err
}
