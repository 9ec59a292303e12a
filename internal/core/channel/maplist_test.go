package channel

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/callsign-mq/callsign/internal/base/api"
	"github.com/callsign-mq/callsign/internal/base/limit"
	"github.com/callsign-mq/callsign/internal/base/message"
)

// listKeys reads every page, and returns the keys and the number of pages.
func (c *client) listKeys(list MapList) (keys []string, pages int) {
	c.rig.t.Helper()
	for more := true; more; pages++ {
		result := c.skip().do(list).events[0].(Result)
		c.rig.must(asError(result.Err))
		page, err := message.DecodeKeyPage(result.Body)
		c.rig.must(err)
		keys, more = append(keys, page.Keys...), page.More
		if more {
			list.From = page.Next()
		}
	}
	return keys, pages
}

func TestListingHasExactlyTheKeysOfAMapWhereverTheyAreKept(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	text := func(most int) (s string) {
		for range random.IntN(most + 1) {
			s += []string{"a", "b", "\x00", "\xff"}[random.IntN(4)]
		}
		return s
	}
	r := newRig(t, defaults())
	c, model := r.named("c"), map[string]bool{}
	c.do(MapCall{Verb: api.MapSet, Map: "n", Key: "other", Value: []byte("{}")})
	var saving *Checkpoint
	for step := range 2000 {
		switch key, dice := text(3), random.IntN(100); {
		case dice < 55:
			model[key] = true
			c.do(MapCall{Verb: api.MapSet, Map: "m", Key: key, Value: []byte("{}")})
		case dice < 88:
			delete(model, key)
			c.do(MapCall{Verb: api.MapRemove, Map: "m", Key: key})
		case dice < 89:
			clear(model)
			c.do(MapCall{Verb: api.MapDestroy, Map: "m"})
		case saving == nil:
			r.flush()
			saving = wholeCheckpoint(r.Channel)
		default:
			saving.Write(r.saved)
			r.Saved()
			saving = nil
		}
		prefix := text(1)
		want := slices.DeleteFunc(slices.Sorted(maps.Keys(model)), func(key string) bool { return !strings.HasPrefix(key, prefix) })
		got, _ := c.listKeys(MapList{Map: "m", Prefix: prefix, Limit: 1 + random.IntN(30)})
		equal(t, fmt.Sprint("step ", step), fmt.Sprintf("%q", got), fmt.Sprintf("%q", want))
	}
}

func TestAPageOfLongKeysEndsEarly(t *testing.T) {
	r := newRig(t, defaults())
	c := r.named("c")
	for i := range 300 {
		c.do(MapCall{Verb: api.MapSet, Map: "m", Key: fmt.Sprintf("%0*d", limit.MapKeyBytes, i), Value: []byte("{}")})
		if i == 200 {
			r.checkpoint()
		}
	}
	keys, pages := c.listKeys(MapList{Map: "m"})
	equal(t, "keys and pages", [2]int{len(keys), pages}, [2]int{300, 3})
}

func TestListingIsRefusedPastItsLimitsAndWithoutTheRight(t *testing.T) {
	settings := defaults()
	settings.Subscribe = Groups{"desk"}
	r := newRig(t, settings)
	r.connect(Logon{Name: "b", Identity: bob}).do(MapList{Op: 1, Map: "m"}).expect("failed 1: forbidden")
	r.connect(Logon{Name: "a", Identity: alice}).
		do(MapList{Op: 1}, MapList{Op: 2, Map: "m", Limit: MaxPageKeys + 1}).expect("failed 1: bad request", "failed 2: limit exceeded")
}
