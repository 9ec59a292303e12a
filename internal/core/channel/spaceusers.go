package channel

import (
	"cmp"
	"encoding/binary"
	"fmt"
	"slices"
	"strings"

	"github.com/dustin/go-humanize"

	"github.com/callsign-mq/callsign/internal/base/api"
	"github.com/callsign-mq/callsign/internal/base/fault"
)

const (
	// usersNamed is how many durables, and how many other users, a refusal names.
	usersNamed = 3
	// mapsWeighed bounds the work of finding the largest maps. Any others count as one.
	mapsWeighed = 200
)

// A SpaceUser is something that takes disk space.
type SpaceUser struct {
	What  string
	Bytes int64
}

// ListSpaceUsers describes the largest users, and leaves out those below a size.
func ListSpaceUsers(users []SpaceUser, leastBytes int64) string {
	slices.SortFunc(users, func(a, b SpaceUser) int {
		return cmp.Or(cmp.Compare(b.Bytes, a.Bytes), strings.Compare(a.What, b.What))
	})
	var parts []string
	for _, h := range users[:min(len(users), usersNamed)] {
		if h.Bytes >= leastBytes {
			parts = append(parts, fmt.Sprintf("%s (about %s)", h.What, humanize.IBytes(uint64(h.Bytes))))
		}
	}
	return strings.Join(parts, ", ")
}

// noRoom is the refusal of a message or a map value.
func (c *Channel) noRoom() *fault.Error { return c.full(c.space.why) }

// full returns a refusal that adds to its reason what holds the space.
func (c *Channel) full(why string) *fault.Error {
	if c.space.account != nil {
		why += c.space.account.SpaceUsers(why)
	}
	return fault.New(fault.Full, "%s", why)
}

// SpaceUsers describes the largest backlogs, and returns what the recorded state consists of.
// It works in slices, and yields to read the store. storedBytes says how much that has
// between two keys.
func (c *Channel) SpaceUsers(storedBytes func(from, to []byte) int64, yield Yield) (backlogs string, inState []SpaceUser) {
	job := &slicer{yield: yield}
	largest := c.largestBacklogs(job)
	if job.stopped {
		return "", nil
	}
	return listBacklogs(largest), c.stateSpaceUsers(storedBytes, job)
}

func (c *Channel) largestBacklogs(job *slicer) (largest []DurableInfo) {
	if n := c.TopicStats().Retained; n > 0 {
		largest = append(largest, DurableInfo{Name: "retained messages", Type: api.LastValue, Backlog: n, Bytes: uint64(n) * c.averageBytes()})
	}
	for info := range c.Durables() {
		if info.Backlog > 0 || info.Dead > 0 {
			info.Bytes += info.DeadBytes
			largest = append(largest, info)
			slices.SortFunc(largest, func(a, b DurableInfo) int { return cmp.Or(cmp.Compare(b.Bytes, a.Bytes), cmp.Compare(a.ID, b.ID)) })
			largest = largest[:min(len(largest), usersNamed)]
		}
		if !job.spend(changeWork) {
			return nil
		}
	}
	return largest
}

func listBacklogs(largest []DurableInfo) string {
	var parts []string
	for _, d := range largest {
		held := fmt.Sprintf("%d messages", d.Backlog)
		if d.Type == api.LastValue {
			held = fmt.Sprintf("%d last values", d.Backlog)
		} else if d.Dead > 0 {
			held += fmt.Sprintf(" and %d dead letters", d.Dead)
		}
		parts = append(parts, fmt.Sprintf("%q (%s, about %s)", d.Name, held, humanize.IBytes(d.Bytes)))
	}
	return strings.Join(parts, ", ")
}

func (c *Channel) stateSpaceUsers(storedBytes func(from, to []byte) int64, job *slicer) (users []SpaceUser) {
	mapBytes := map[string]int64{}
	for name, delta := range c.unsaved.maps {
		mapBytes[name] = int64(delta.bytes)
		if !job.spend(changeWork) {
			return nil
		}
	}
	durables, measured, delayed := len(c.byID), c.space.measured, c.delayed
	job.unlocked(func() {
		under := func(prefix byte) int64 { return storedBytes([]byte{prefix}, []byte{prefix + 1}) }
		users = []SpaceUser{
			{"clients' names", under(prefixName)},
			{fmt.Sprintf("the definitions of %d durables", durables), max(under(prefixDurable), measured)},
			{"the keys of last values", under(prefixValue)},
			{"sessions' filters and wills", under(prefixTopicSession)},
			{"the topics of retained messages", under(prefixRetained)},
			{"the notes on dead letters", under(prefixParking)},
			{"the history of disconnects", under(prefixDisconnect) + under(prefixConnection)},
			{"the sizes of messages", under(prefixSizes)},
			{fmt.Sprintf("%d delayed messages", delayed.count), int64(delayed.bytes)},
		}
		users = append(users, c.mapSpaceUsers(mapBytes, storedBytes)...)
	})
	return users
}

// mapSpaceUsers adds the stored size of each map to its unsaved one. It may be called while
// the channel is in use.
func (c *Channel) mapSpaceUsers(sizes map[string]int64, storedBytes func(from, to []byte) int64) (users []SpaceUser) {
	from := []byte{prefixMap}
	for range mapsWeighed {
		name, found := c.firstStoredMap(from)
		if !found {
			break
		}
		from = mapBound(name, 1)
		sizes[name] += storedBytes(mapBound(name, 0), from)
	}
	if _, more := c.firstStoredMap(from); more {
		users = append(users, SpaceUser{"many other maps", storedBytes(from, []byte{prefixMap + 1})})
	}
	for name, size := range sizes {
		users = append(users, SpaceUser{fmt.Sprintf("map %q", name), size})
	}
	return users
}

// firstStoredMap returns the name of the first map that has a key from the given one on.
func (c *Channel) firstStoredMap(from []byte) (name string, found bool) {
	const start = 3 // after the prefix and the length
	// An error only makes the list shorter.
	_ = c.env.Store.Scan(from, []byte{prefixMap + 1}, func(key, _ []byte) bool {
		if len(key) > start {
			end := start + int(binary.BigEndian.Uint16(key[1:]))
			name, found = string(key[start:min(end, len(key))]), true
		}
		return false
	})
	return name, found
}
