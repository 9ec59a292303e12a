package channel

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/callsign-mq/callsign/internal/fault"
	"github.com/callsign-mq/callsign/internal/message"
	"github.com/callsign-mq/callsign/internal/posset"
)

// space is how much more may be stored.
type space struct {
	room    int64
	why     string
	refusal *fault.Error // kept for a second, as making it looks at every durable
	made    time.Time
}

// SetRoom says how many more bytes of messages and map values may be stored,
// and why no more than that. Everything else goes on working without room.
func (c *Channel) SetRoom(bytes int64, why string) { c.space.room, c.space.why = bytes, why }

// Room returns what is left of the last SetRoom.
func (c *Channel) Room() int64 { return c.space.room }

// RoomFor returns how much room a command may use up.
func RoomFor(cmd Command) int64 {
	switch cmd := cmd.(type) {
	case Publish:
		return int64(len(cmd.messages))
	case Request:
		return int64(len(cmd.Body))
	case MapCall:
		if cmd.Verb == MapSet { // it is written to the log and then to the store
			return 2 * int64(len(cmd.Key)+len(cmd.Value))
		}
	}
	return 0
}

func (c *Channel) noRoom() *fault.Error {
	if c.space.refusal != nil && c.now.Sub(c.space.made) < time.Second {
		return c.space.refusal
	}
	var largest []DurableInfo
	for info := range c.Durables() {
		if info.Backlog > 0 {
			largest = append(largest, info)
			slices.SortFunc(largest, func(a, b DurableInfo) int { return cmp.Or(cmp.Compare(b.Bytes, a.Bytes), cmp.Compare(a.ID, b.ID)) })
			largest = largest[:min(len(largest), 3)]
		}
	}
	var parts []string
	for _, d := range largest {
		parts = append(parts, fmt.Sprintf("%q (%d messages, about %s)", d.Name, d.Backlog, humanize.IBytes(d.Bytes)))
	}
	c.space.refusal, c.space.made = fault.New(fault.Full, "%s", c.space.why), c.now
	if len(parts) > 0 {
		c.space.refusal.Reason += "; the durables that hold the most are " + strings.Join(parts, ", ")
	}
	return c.space.refusal
}

// Backlogs is a copy of what some durables need. It shares nothing with the
// channel that the channel will change.
type Backlogs []posset.Set

// Backlogs returns the backlogs that reach below a bound, with the snapshots that
// subscribers to last values have yet to read. They may be acted on once the
// current state is on disk.
func (c *Channel) Backlogs(below message.Position) Backlogs {
	if below <= 1 {
		return nil
	}
	var backlogs Backlogs
	for _, d := range c.inOrder {
		c.catchUp(&d.feed)
		for _, set := range [...]*posset.Set{&d.owed, &d.dead} {
			if set.Bottom() < below {
				if backlogs == nil { // growing it step by step would keep publishers waiting
					backlogs = make(Backlogs, 0, len(c.byID))
				}
				backlogs = append(backlogs, set.Clone())
			}
		}
	}
	for f := range c.private {
		if m := f.members[0]; m.durable != nil && f.owed.Min() < min(below, m.history) {
			snapshot := f.owed.Clone()
			snapshot.Remove(message.Range{From: m.history, To: posset.End})
			backlogs = append(backlogs, snapshot)
		}
	}
	return backlogs
}

// Union returns all of their positions. It takes time in proportion, so the
// channel should not stand still for it.
func (b Backlogs) Union() *posset.Set {
	union := new(posset.Set)
	for i := range b {
		union.AddSet(&b[i])
	}
	return union
}

// Needed returns the lowest position that a subscription without a durable has
// not acknowledged, or the next position if there is none.
func (c *Channel) Needed() message.Position {
	lowest := c.head
	for f := range c.private {
		c.catchUp(f)
		lowest = min(lowest, f.owed.Min())
	}
	return lowest
}
