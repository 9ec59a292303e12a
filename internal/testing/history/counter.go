package history

// A Counter is a map entry that one client sets to ever higher numbers.
type Counter struct {
	history           *History
	sent, sure        int
	removing, removed bool
}

// Counter declares an entry that is absent, which reads as zero.
func (h *History) Counter() *Counter { return &Counter{history: h} }

// Next returns the number that the client is about to set.
func (c *Counter) Next() int {
	defer c.history.report()()
	c.sent++
	return c.sent
}

// Holds says that a set of n was acknowledged, or that a get returned n.
func (c *Counter) Holds(n int) {
	defer c.history.report()()
	switch {
	case c.removed && n > 0:
		c.history.breaches.add(AckUndone, "a map entry that was removed holds %d", n)
	case c.removing && n == 0:
	case n < c.sure:
		c.history.breaches.add(SteppedBack, "a map entry went from %d to %d", c.sure, n)
	case n > c.sent:
		c.history.breaches.add(Altered, "a map entry holds %d", n)
	}
	c.sure = n
}

// Removing says that the client is about to remove the entry, and will not set it
// again. Call the result when the server confirms that, as it must in the end.
func (c *Counter) Removing() (removed func()) {
	defer c.history.report()()
	if !c.removing {
		c.removing = true
		c.history.removing++
	}
	return func() {
		defer c.history.report()()
		if !c.removed {
			c.removed = true
			c.history.removing--
		}
	}
}
