package channel

import (
	"maps"
	"slices"

	"github.com/callsign-mq/callsign/internal/base/api"
	"github.com/callsign-mq/callsign/internal/base/fault"
)

// What things take in a checkpoint, besides their texts and sets.
const (
	entryBytes     = 64 // a name, a durable or a map's key
	lastValueBytes = 48
	positionBytes  = 2
	triesBytes     = 12
)

// stateCopies is how often the disk may hold a change to the recorded state at
// once: in the log, in the store, and in the output of the store's compaction.
const stateCopies = 3

// An Account is the driver's account of the disk. The channel asks it only for
// a logon, a new durable or a refusal, and it answers without I/O.
type Account interface {
	// StateRoom returns how many more bytes new names and durables may take, and
	// why no more. It is more than messages get, so that a new client can drain.
	StateRoom(*Channel) (bytes int64, why string)
	// MoveRoom returns how many more bytes may be stored in place of others, which are then
	// freed. It is more than new messages get.
	MoveRoom(*Channel) int64
	// SpaceUsers returns what a refusal adds to the given reason, to say what takes the space.
	SpaceUsers(why string) string
}

// space is how much more may be stored, and how much the store will need.
type space struct {
	room    int64
	why     string
	account Account // nil: there is always room for names and durables

	measured int64     // what the durables would take in a checkpoint, at the last MeasureCheckpoint
	counted  DurableID // the newest durable in measured or grown
	grown    int64     // what the durables have added since
	granted  int64     // grown at the last SetRoom

	// temporary has the names that were assigned while there was no room for one.
	temporary map[string]bool
}

// SetAccount makes new names and durables depend on there being room.
func (c *Channel) SetAccount(a Account) { c.space.account = a }

// SetRoom says how many more bytes of messages and map values may be stored,
// and why no more than that. Reading, acknowledging and deleting need no room.
func (c *Channel) SetRoom(bytes int64, why string) {
	c.space.room, c.space.why, c.space.granted = bytes, why, c.space.grown
}

// Room returns what is left of the last SetRoom.
func (c *Channel) Room() int64 {
	return c.space.room - (stateCopies-1)*max(0, c.space.grown-c.space.granted)
}

// RoomFor returns how much room the driver should make for a command.
func RoomFor(cmd Command) int64 {
	const largeMatcherBytes = 1 << 10
	switch cmd := cmd.(type) {
	case publishing:
		return int64(cmd.blockBytes())
	case Transaction:
		return cmd.room()
	case Request:
		return int64(len(cmd.Body) + len(cmd.Envelope))
	case MapCall:
		if cmd.Verb == api.MapSet {
			return stateCopies * int64(len(cmd.Map)+len(cmd.Key)+len(cmd.Value))
		}
	case Subscribe:
		// Small durables fit in StateRoom until the driver has made room by itself.
		if cmd.Durable != "" && len(cmd.Matcher) > largeMatcherBytes {
			return stateCopies * int64(len(cmd.Matcher))
		}
	}
	return 0
}

// MayAddDurable reports whether cmd can be refused for lack of StateRoom.
func MayAddDurable(cmd Command) bool {
	switch cmd := cmd.(type) {
	case Subscribe:
		return cmd.Durable != ""
	case AddFilters:
		return true
	}
	return false
}

// lacksStateRoom reports whether an entry with this much text does not fit, and why.
func (c *Channel) lacksStateRoom(textBytes int) (lacks bool, why string) {
	if c.space.account == nil {
		return false, ""
	}
	room, why := c.space.account.StateRoom(c)
	return room < stateCopies*int64(entryBytes+textBytes), why
}

// hasRoomToMove is for what frees space in the end: a transaction that consumes, or delayed
// messages that are due. Their sources may be all that fills the channel.
func (c *Channel) hasRoomToMove(bytes int64) bool {
	return bytes <= c.space.room || c.space.account != nil && bytes <= c.space.account.MoveRoom(c)
}

// RoomForLogon returns how much room the driver should make for a logon. That is
// none unless it would be refused without.
func (c *Channel) RoomForLogon(l Logon) int64 {
	defer c.useEntry(l.storedName())()
	if lacks, _ := c.lacksStateRoom(len(l.Name)); !lacks || l.Name == "" || CheckName(l.Name) != nil || c.findName(l.Name) != nil {
		return 0
	}
	return stateCopies * int64(entryBytes+len(l.Name))
}

// roomForName refuses a logon that would store a name for which there is no room.
// An assigned name is never refused, so that anyone can come and delete things.
// It is deleted when its client leaves instead.
func (c *Channel) roomForName(key string, assigning bool) *fault.Error {
	lacks, why := c.lacksStateRoom(len(key))
	switch {
	case !lacks || c.findName(key) != nil:
		return nil
	case !assigning:
		return fault.New(fault.Full, "there is no room for the new name %q: %s", key, c.full(why).Reason)
	case c.space.temporary == nil:
		c.space.temporary = map[string]bool{}
	}
	c.space.temporary[key] = true
	return nil
}

// DeleteTemporaryNames deletes the names that were assigned without room, once their
// clients have left. Those that are still connected when there is room again stay.
func (c *Channel) DeleteTemporaryNames() {
	if len(c.space.temporary) == 0 {
		return
	}
	if lacks, _ := c.lacksStateRoom(0); !lacks {
		c.space.temporary = nil
	}
	for _, key := range slices.Sorted(maps.Keys(c.space.temporary)) {
		if c.online[key] != nil {
			continue
		}
		delete(c.space.temporary, key)
		if n := c.findName(key); n != nil && n.lastSeq == 0 && len(c.owned[key]) == 0 {
			c.deleteName(n, LostToNameExpiry, "its client has left")
		}
	}
}

// roomForDurable refuses a call that would create a durable for which there is no room.
func (c *Channel) roomForDurable(r Resolution) *fault.Error {
	if r.Exists || r.Phase == PhaseNone {
		return nil
	}
	definition := r.definition(0)
	if lacks, why := c.lacksStateRoom(definition.textBytes()); lacks {
		return fault.New(fault.Full, "there is no room for the new durable %q: %s", r.Durable, c.full(why).Reason)
	}
	return nil
}

// chargeCollected counts what a message that a backlog has taken adds to the store.
func (c *Channel) chargeCollected(b *backlog) {
	if b.lastValue {
		c.space.grown += lastValueBytes
	} else if b.durable != nil {
		c.space.grown += positionBytes
	}
}

func (d *definition) textBytes() int {
	return len(d.client) + len(d.name) + len(d.keyField) + len(d.matchText) + len(d.scope) + len(d.template)
}

// checkpointBytes returns what a checkpoint writes for d if it has changed.
func (d *durable) checkpointBytes() int64 {
	if d.deleted {
		return entryBytes
	}
	size := int64(entryBytes+d.textBytes()+triesBytes*(d.tries.Len()+d.notBefore.Len())+len(d.creator)+len(d.absence)) + d.owed.CodedBytes() + d.dead.CodedBytes() + d.purged.CodedBytes()
	if d.values != nil {
		size += lastValueBytes * int64(d.values.unsavedKeys())
	}
	return size
}

// MeasureCheckpoint returns about how much a checkpoint would write now, and brings
// PendingBytes up to date. It looks at every durable and every unsaved name, in slices.
// No checkpoint may be captured meanwhile.
func (c *Channel) MeasureCheckpoint(yield Yield) (size int64) {
	c.PendingBytes() // so that grown has every durable that is measured
	s, job := &c.space, &slicer{yield: yield}
	grown, measured := s.grown, int64(0)
	for _, d := range c.inOrder {
		bytes := d.checkpointBytes()
		measured += bytes
		if d.changedIn != 0 {
			size += bytes
		}
		// A set's size is found from its parts.
		if !job.spend(lookWork + int(bytes/entryBytes)) {
			return 0
		}
	}
	s.measured, s.grown, s.granted = measured, s.grown-grown, s.granted-grown
	size += c.ttls.unsavedBytes() + c.sizes.unsavedBytes() + int64(c.unsaved.historyBytes)
	size += int64(c.unsaved.topics.bytes)
	for key, n := range c.unsaved.names {
		size += int64(entryBytes+len(key)+len(n.user)+len(n.address)) + n.doneOps().CodedBytes()
		if !job.spend(lookWork) {
			return 0
		}
	}
	for client, byName := range c.unsaved.tombstones {
		for name := range byName {
			size += int64(entryBytes + len(client) + len(name))
			if !job.spend(lookWork) {
				return 0
			}
		}
	}
	for _, delta := range c.unsaved.maps {
		size += int64(delta.bytes)
		if !job.spend(lookWork) {
			return 0
		}
	}
	for _, delta := range c.unsaved.parkings {
		size += int64(delta.bytes)
	}
	return size + c.unsaved.delayed.size()
}

// PendingBytes quickly returns by how much the store will grow, and how much more
// a checkpoint may write: any durable that changes is written again in full.
func (c *Channel) PendingBytes() (growth, rewritten int64) {
	s := &c.space
	for _, d := range slices.Backward(c.inOrder) {
		if d.id <= s.counted {
			break
		}
		s.grown += int64(entryBytes + d.textBytes())
	}
	s.counted = c.lastDurable
	return int64(c.unsaved.bytes+c.saving.bytes) + s.grown, s.measured
}
