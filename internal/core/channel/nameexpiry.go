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

// A namePass is the sweeps that together look at every name.
type namePass struct {
	begun   bool
	sweptTo string // where in the stored names the next sweep goes on; empty between passes
	// firstLeft is the uptime before which no name that can expire has left. The next pass waits for it.
	firstLeft time.Duration
}

// sweepNames expires the names in memory and some of those in the store, and
// returns how many it looked at.
func (c *Channel) sweepNames(job *slicer) int {
	pass := &c.namePass
	if c.persistent() && c.assigned == 0 {
		return 0
	}
	if pass.sweptTo == "" {
		if pass.begun && c.uptimeNow()-pass.firstLeft < c.nameTTL() {
			return 0
		}
		pass.begun, pass.firstLeft = true, c.uptimeNow()
	}
	var due []string
	for _, names := range [...]map[string]*name{c.unsaved.names, c.saving.names} {
		for key, n := range names {
			if c.mayExpire(n) {
				due = append(due, key)
			} else {
				c.noteSurvivor(n)
			}
			if !job.spend(lookWork) {
				return 0
			}
		}
	}
	slices.Sort(due)
	for _, key := range due {
		if n := c.cachedName(key); n != nil && !n.deleted {
			c.sweepName(n, job)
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
	from := nameKey(max(c.namePass.sweptTo, "callsign-"))
	if !c.persistent() || !job.unlocked(func() { entries = c.readEntries(from, nameKey("callsign."), namesPerSweep) }) {
		return 0
	}
	c.namePass.sweptTo = ""
	if len(entries) == namesPerSweep {
		c.namePass.sweptTo = string(entries[namesPerSweep-1].key[1:])
	}
	for _, entry := range entries {
		done := c.useEntry(entry)
		if n := c.findName(string(entry.key[1:])); n != nil {
			c.sweepName(n, job)
		}
		done()
		if !job.spend(changeWork) {
			break
		}
	}
	return len(entries)
}

// sweepName is expireName in slices.
func (c *Channel) sweepName(n *name, job *slicer) {
	key := n.key
	if c.mayExpire(n) && !n.connected && len(c.owned[key]) > durablesPerSlice {
		generation := c.generation
		for _, d := range c.durablesOf(key) {
			if !d.deleted {
				c.remove(d, LostToNameExpiry, whyNameExpired)
			}
			if !job.spend(deletionWork) {
				return
			}
			// A logon meanwhile has finished the work, unless the name has been given longer.
			if c.generation != generation {
				n, generation = c.findName(key), c.generation
			}
			if n == nil || !c.mayExpire(n) {
				break
			}
		}
		n = c.findName(key)
	}
	if n != nil && c.mayExpire(n) {
		c.expireName(n)
		n = c.findName(key)
	}
	if n != nil {
		c.noteSurvivor(n)
	}
}

func (c *Channel) noteSurvivor(n *name) {
	if !n.deleted && !n.connected && (n.assigned || !c.persistent()) {
		c.namePass.firstLeft = min(c.namePass.firstLeft, n.leftAt)
	}
}

func (c *Channel) mayExpire(n *name) bool {
	return !n.deleted && c.online[n.key] == nil && (n.connected || c.overdue(n))
}

func (c *Channel) nameTTL() time.Duration {
	if !c.persistent() {
		return passingNameTTL
	}
	return c.settings.AssignedNameTTL
}

func (c *Channel) overdue(n *name) bool {
	return (n.assigned || !c.persistent()) && c.uptimeNow()-n.leftAt >= c.nameTTL()
}

const whyNameExpired = "its client's assigned name expired"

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
	c.deleteName(n, LostToNameExpiry, whyNameExpired)
	return true
}
