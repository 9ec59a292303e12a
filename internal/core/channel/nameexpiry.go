package channel

import (
	"slices"
	"time"
)

const (
	// passingNameTTL is how long a channel without persistence remembers a client
	// that may reconnect.
	passingNameTTL = 10 * time.Minute
	// namesPerSweep bounds the stored names that one sweep reads.
	namesPerSweep = 1000
)

// sweepNames expires the names in memory and some of those in the store, and
// returns how many it looked at.
func (c *Channel) sweepNames(job *slicer) int {
	if c.persistent() && c.assigned == 0 {
		return 0
	}
	var due []string
	for key, n := range c.unsaved.names {
		if c.mayExpire(n) {
			due = append(due, key)
		}
		if !job.spend(lookWork) {
			return 0
		}
	}
	slices.Sort(due)
	for _, key := range due {
		if n := c.cachedName(key); n != nil && !n.deleted {
			c.expireName(n)
		}
		if !job.spend(changeWork) {
			return 0
		}
	}
	const storedNameCost = 10
	return len(c.unsaved.names) + storedNameCost*c.sweepStoredNames(job)
}

func (c *Channel) sweepStoredNames(job *slicer) int {
	var entries []storedEntry
	from := nameKey(max(c.sweptTo, "callsign-"))
	if !c.persistent() || !job.unlocked(func() { entries = c.readEntries(from, nameKey("callsign."), namesPerSweep) }) {
		return 0
	}
	c.sweptTo = ""
	if len(entries) == namesPerSweep {
		c.sweptTo = string(entries[namesPerSweep-1].key[1:])
	}
	for _, entry := range entries {
		done := c.useEntry(entry)
		if n := c.findName(string(entry.key[1:])); n != nil && c.mayExpire(n) {
			c.expireName(n)
		}
		done()
		if !job.spend(changeWork) {
			break
		}
	}
	return len(entries)
}

func (c *Channel) mayExpire(n *name) bool {
	return !n.deleted && c.online[n.key] == nil && (n.connected || c.overdue(n))
}

func (c *Channel) overdue(n *name) bool {
	away := c.uptimeNow() - n.leftAt
	if !c.persistent() {
		return away >= passingNameTTL
	}
	return n.assigned && away >= c.settings.AssignedNameTTL
}

// expireName deletes a name that has been away for too long, and reports whether it did.
func (c *Channel) expireName(n *name) bool {
	if c.online[n.key] != nil {
		return false
	}
	if n.connected { // when the server went down
		c.recordLazy(&loggedOff{n.key, c.uptimeAtStart})
		n = c.findName(n.key)
	}
	if !c.overdue(n) {
		return false
	}
	c.deleteName(n, LostToNameExpiry, "its client's assigned name expired")
	return true
}
