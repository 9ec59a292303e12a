package channel

import (
	"encoding/binary"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/callsign-mq/callsign/internal/base/codec"
	"github.com/callsign-mq/callsign/internal/base/limit"
	"github.com/callsign-mq/callsign/internal/base/message"
)

// MaxReasonBytes is how much of a worker's reason is kept.
const MaxReasonBytes = limit.ReasonBytes

// Reject parks messages as dead letters at once. It may name what Ack may, and has no
// answer. Without a standard or shared durable, it is an Ack.
type Reject struct {
	Sub       SubID
	Positions message.Ranges
	Reason    string
}

// A ParkCause says what made a message a dead letter.
type ParkCause string

// The causes. All but the first two apply on a message's last try. Their texts are on disk.
const (
	ParkedRejected        ParkCause = "rejected"
	ParkedByAdministrator ParkCause = "administrator"
	ParkedReleased        ParkCause = "released"  // its holder gave it back
	ParkedAbandoned       ParkCause = "abandoned" // its holder left
	ParkedTimedOut        ParkCause = "timed_out" // its holder fell silent, or passed it over
)

// A Parking says why, when and by whom a message was parked. It is zero for one that
// was parked by a release that kept none, or while the disk had no room for one.
type Parking struct {
	Cause      ParkCause
	Reason     string // the worker's, if it gave one
	Time       time.Time
	Name, User string // of its holder, or the administrator
	Deliveries int    // zero on a standard durable
}

func (p *Parking) fields(c *codec.Coder) {
	at := max(0, p.Time.UnixMicro())
	codec.String(c, &p.Cause)
	codec.String(c, &p.Reason)
	codec.Uint(c, &at)
	codec.String(c, &p.Name)
	codec.String(c, &p.User)
	codec.Uint(c, &p.Deliveries)
	if c.Decoding() {
		p.Time = time.UnixMicro(at).UTC()
	}
}

func (cmd Reject) handle(c *Channel, s *Session) {
	m := s.members[cmd.Sub]
	if m == nil || m.onStream() {
		return
	}
	var part message.Ranges
	part, cmd.Positions = m.cutFailures(cmd.Positions)
	c.reject(m, part, cmd.Reason)
	if len(cmd.Positions) > 0 {
		c.unfinished = func() Command { return cmd }
	}
}

func (c *Channel) reject(m *member, positions message.Ranges, reason string) {
	d := m.backlog.durable
	if d == nil {
		c.acknowledge(m, positions)
		return
	}
	held := c.leaveWindow(m, positions, finished)
	if held.Len() < positions.Len() {
		held = held.Union(c.deliveredEarlier(m, positions))
	}
	c.park(d, d.owed.Within(held...), m.parking(ParkedRejected, reason))
	c.wake(m.backlog)
}

func (m *member) parking(cause ParkCause, reason string) Parking {
	return Parking{Cause: cause, Reason: reason, Name: m.session.logon.Name, User: m.session.logon.User}
}

func cutReason(reason string, bytes int) string {
	return strings.ToValidUTF8(reason[:min(len(reason), bytes)], "")
}

// park makes dead letters of owed messages. It adds the time and their deliveries to why.
func (c *Channel) park(d *durable, positions message.Ranges, why Parking) {
	if len(positions) == 0 {
		return
	}
	n := positions.Len()
	why.Reason, why.Time = cutReason(why.Reason, MaxReasonBytes), c.now
	c.counters.Parked += uint64(n)
	c.env.Logger.Warn("message parked as a dead letter", "durable", d.fullName(), "position", positions[0].From,
		"deliveries", d.deliveries(positions[0].From), "messages", n, "cause", why.Cause, "reason", why.Reason, "name", why.Name)
	byCount := map[int]message.Ranges{}
	for p := range positions.All() {
		count := d.deliveries(p)
		byCount[count] = byCount[count].AddOne(p)
	}
	c.move(d, moveParked, positions)
	if lacks, _ := c.lacksStateRoom(n * (entryBytes + len(why.Reason) + len(why.Name) + len(why.User))); lacks {
		return // workers must be able to drain a full disk
	}
	for _, count := range slices.Sorted(maps.Keys(byCount)) {
		why.Deliveries = count
		out := codec.Encoder(nil)
		why.fields(out)
		c.recordSync(&parkingNoted{d.id, byCount[count], out.Buffer()})
	}
}

// keptLetters returns those of some positions that are dead letters which no acknowledgement
// clears. One does only if it is the late answer of a holder that had given none.
func (d *durable) keptLetters(positions message.Ranges) message.Ranges {
	letters := d.dead.Within(positions...)
	if pool := d.pooled(); pool != nil {
		letters, _ = letters.Remove(pool.unanswered.Within(letters...))
	}
	return letters
}

// parkingNoted gives dead letters their Parking. Dead letters have no bound, so those
// are kept in the store, and only the ones since the last checkpoint in memory.
type parkingNoted struct {
	id        DurableID
	positions message.Ranges
	parking   []byte // encoded
}

func (*parkingNoted) kind() recordKind { return kindParkingNoted }
func (r *parkingNoted) fields(c *codec.Coder) {
	codec.Uint(c, &r.id)
	r.positions.Code(c)
	codec.Bytes(c, &r.parking)
}

func (r *parkingNoted) apply(c *Channel) {
	if d := c.byID[r.id]; d != nil && len(r.parking) > 0 {
		c.changeParkings(d.id, parkingChange{d.dead.Within(r.positions...), slices.Clone(r.parking)})
	}
}

// A parkingDelta is what has happened to the Parkings of one durable since a checkpoint.
type parkingDelta struct {
	cleared bool // before any of changes
	changes []parkingChange
	bytes   int // roughly, that they take in the store
}

// A parkingChange sets the Parking of some dead letters or, with none, deletes it.
type parkingChange struct {
	positions message.Ranges
	parking   []byte
}

func (c *Channel) changeParkings(id DurableID, change parkingChange) {
	delta := c.unsaved.parkings[id]
	if delta == nil {
		delta = new(parkingDelta)
		c.unsaved.parkings[id] = delta
	}
	size := change.positions.Len() * (parkingKeyBytes + len(change.parking))
	delta.changes, delta.bytes = append(delta.changes, change), delta.bytes+size
	c.unsaved.bytes += size
}

// oweLetters moves the dead letters within some ranges to the backlog, and returns them.
func (c *Channel) oweLetters(d *durable, within message.Ranges) message.Ranges {
	letters, bytes := c.removeLetters(d, within)
	d.owed.Add(letters...)
	d.owedBytes += bytes
	return letters
}

// removeLetters takes the dead letters within some ranges out of a durable, and returns them.
func (c *Channel) removeLetters(d *durable, within message.Ranges) (letters message.Ranges, bytes uint64) {
	if d.dead.Empty() {
		return nil, 0
	}
	letters = d.dead.Within(within...)
	bytes = c.removeSized(&d.dead, &d.deadBytes, c.sizeTotals.exactFrom, letters)
	switch {
	case d.dead.Empty():
		if old := c.unsaved.parkings[d.id]; old != nil {
			c.unsaved.bytes -= old.bytes
		}
		c.unsaved.parkings[d.id] = &parkingDelta{cleared: true}
	case len(letters) > 0:
		c.changeParkings(d.id, parkingChange{positions: slices.Clone(letters)})
	}
	return letters, bytes
}

const parkingKeyBytes = 1 + 8 + 8

func parkingKey(id DurableID, p message.Position) []byte {
	return binary.BigEndian.AppendUint64(idKey(prefixParking, id), uint64(p))
}

func writeParkings(w Writer, deltas map[DurableID]*parkingDelta) {
	for id, delta := range deltas {
		if delta.cleared {
			w.DeleteRange(idKey(prefixParking, id), idKey(prefixParking, id+1))
		}
		for _, change := range delta.changes {
			for p := range change.positions.All() {
				if change.parking == nil {
					w.Delete(parkingKey(id, p))
				} else {
					w.Set(parkingKey(id, p), change.parking)
				}
			}
		}
	}
}

// positionOfParking returns zero for a key that is not sound.
func positionOfParking(key []byte) message.Position {
	if len(key) != parkingKeyBytes {
		return 0
	}
	return message.Position(binary.BigEndian.Uint64(key[parkingKeyBytes-8:]))
}
