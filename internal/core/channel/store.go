package channel

import (
	"bytes"
	"fmt"
)

// A storedEntry is a key's value as it was read without the lock. It stays true of the
// store, for a key that has no unsaved change, until the next checkpoint is saved.
type storedEntry struct {
	key, value []byte // no key: nothing was read; no value: the key is absent
	saves      uint64
}

// readEntry may be called while the channel is in use. After an error it returns
// nothing, which leaves the error for get to find.
func (c *Channel) readEntry(key []byte) storedEntry {
	if c.env.Store == nil {
		return storedEntry{}
	}
	saves := c.saves.Load()
	value, _, err := c.env.Store.Get(key)
	if err != nil {
		return storedEntry{}
	}
	return storedEntry{key, value, saves}
}

// readEntries is readEntry for the first keys of a range.
func (c *Channel) readEntries(from, to []byte, most int) (entries []storedEntry) {
	saves := c.saves.Load()
	_ = c.env.Store.Scan(from, to, func(key, value []byte) bool { // whoever needs such an entry meets the error
		entries = append(entries, storedEntry{bytes.Clone(key), bytes.Clone(value), saves})
		return len(entries) < most
	})
	return entries
}

// useEntry has get answer from an entry, until done is called.
func (c *Channel) useEntry(e storedEntry) (done func()) {
	c.entry = e
	return c.dropEntry
}

func (c *Channel) dropEntry() { c.entry = storedEntry{} }

// get reads the store itself only if the key was not read ahead, or a checkpoint has
// come between.
func (c *Channel) get(key []byte) []byte {
	if c.env.Store == nil {
		return nil
	}
	if bytes.Equal(key, c.entry.key) && c.entry.saves == c.saves.Load() {
		return c.entry.value
	}
	value, _, err := c.env.Store.Get(key)
	if err != nil {
		c.fail(fmt.Errorf("read the checkpoint: %w", err))
	}
	return value
}

func (c *Channel) scan(from, to []byte, visit func(key, value []byte) bool) {
	if c.env.Store == nil {
		return
	}
	if err := c.env.Store.Scan(from, to, visit); err != nil {
		c.fail(fmt.Errorf("read the checkpoint: %w", err))
	}
}
