package channel

import (
	"errors"
	"testing"

	"github.com/callsign-mq/callsign/internal/base/api"
	"github.com/callsign-mq/callsign/internal/base/message"
)

const firstKey = `{"k":1}`

func toDurable(name string) FilterRequest {
	return FilterRequest{Filter: Filter{Name: name, Durable: name, Type: api.Shared, Matcher: firstKey, Guarantee: AtLeastOnce}}
}

// leaveHistoryUnread makes durables from the start, for a subscriber that then reads nothing.
func (r *rig) leaveHistoryUnread(durables ...string) {
	for _, name := range durables {
		c := r.named("starter")
		r.Do(c.session, Subscribe{Sub: 1, Call: Call{Durable: name, Type: api.Shared, Matcher: firstKey, From: theStart}})
		c.drop()
	}
}

// awayWithHistoryUnread leaves a session with filters for the durables x and y, whose rewinds
// have been cut short.
func (r *rig) awayWithHistoryUnread() {
	r.publish(keyed(1, 2)...)
	r.lasting("a").add(toDurable("x"), toDurable("y")).drop()
	for _, name := range []string{"x", "y"} {
		_, err := r.Rewind(r.durables[durableKey{name: name}].id, theStart, func(func()) bool { return false })
		r.must(asError(err))
	}
	r.commit()
}

type unreadableLog struct{ rigLog }

func (unreadableLog) Read(message.Ranges, func(message.Chunk) bool) error {
	return errors.New("bad sector")
}

// deliveries counts the messages that have come on subscriptions of which the client knew by then.
func (c *topicClient) deliveries() map[string]int {
	names, counts := map[SubID]string{}, map[string]int{}
	for _, joined := range c.opened.Joined {
		names[joined.Sub] = joined.Name
	}
	for _, event := range c.seen {
		switch e := event.(type) {
		case FilterJoined:
			names[e.Sub] = e.Name
		case Deliver:
			counts[names[e.Sub]] += e.Positions.Len()
		}
	}
	return counts
}

func (c *topicClient) expectOneFromEach() {
	c.rig.t.Helper()
	if got := c.deliveries(); len(got) != 2 || got["x"] != 1 || got["y"] != 1 {
		c.rig.t.Fatalf("want a message from each of x and y, got %v", got)
	}
}

func TestNewFiltersWaitForTheHistoryOfTheirDurables(t *testing.T) {
	r := newRig(t, defaults())
	r.publish(keyed(1, 2)...)
	r.leaveHistoryUnread("x", "y")
	r.lasting("a").add(toDurable("x"), toDurable("y")).expectOneFromEach()
}

func TestResumedFiltersWaitForTheHistoryOfTheirDurables(t *testing.T) {
	r := newRig(t, defaults())
	r.awayWithHistoryUnread()
	r.lasting("a").expectOneFromEach()
}

func TestNewFilterIsRefusedIfTheHistoryCannotBeRead(t *testing.T) {
	r := newRig(t, defaults())
	r.publish(keyed(1, 2)...)
	r.leaveHistoryUnread("x")
	r.env.Log = unreadableLog{rigLog{r}}
	c := r.lasting("a").do(AddFilters{Filters: []FilterRequest{toDurable("x")}}).expect("refused: data damaged")
	c.do(RemoveFilters{Names: []string{"x"}}).expect("removed [false]")
}

func TestResumedSessionIsToldIfTheHistoryCannotBeRead(t *testing.T) {
	r := newRig(t, defaults())
	r.awayWithHistoryUnread()
	r.env.Log = unreadableLog{rigLog{r}}
	r.lasting("a").expect("closed: data damaged")
	r.env.Log = rigLog{r}
	r.lasting("a").expectOneFromEach()
}
