package sim

import (
	"encoding/base64"
	"flag"
	"fmt"
	"math/rand/v2"
	"testing"
	"testing/synctest"
	"time"

	"github.com/tidwall/gjson"

	"github.com/callsign-mq/callsign/internal/base/api"
	"github.com/callsign-mq/callsign/internal/base/fault"
	"github.com/callsign-mq/callsign/internal/core/channel"
	"github.com/callsign-mq/callsign/internal/testing/history"
)

var fillSeeds = flag.Uint64("fill-seeds", 1, "how many seeds TestFillingDisk runs for each load")

// A load is what fills the disk, on top of the usual clients.
type load struct {
	maps     bool // values under random keys
	backlogs bool // large messages, scattered over durables that hold them until they expire
}

// No other program takes space here, so the server has only itself to blame if a write
// finds none. It must refuse in time, start again, and resume when the cause is gone.
func TestFillingDisk(t *testing.T) {
	for name, load := range map[string]load{"maps": {maps: true}, "backlogs": {backlogs: true}, "both": {true, true}} {
		t.Run(name, func(t *testing.T) {
			for seed := *firstSeed; seed < *firstSeed+*fillSeeds && !t.Failed(); seed++ {
				synctest.Test(t, func(t *testing.T) {
					w := newWorld(seed)
					w.load = load
					err := w.run(w.fill)
					if short := w.disk.ShortWrites(); err != nil || short > 0 {
						t.Errorf("%s\nseed %d failed:\n%d writes found no space; %v", &w.diary, seed, short, err)
					}
				})
			}
		})
	}
}

// fill waits for refusals, and crashes the server now and then meanwhile.
func (w *world) fill(r *rand.Rand) {
	const longest, whileFull = 2 * time.Minute, 12 * time.Second
	end := w.began.Add(longest)
	for full := false; time.Now().Before(end); time.Sleep(time.Duration(r.IntN(50)) * beat) {
		if !full && w.refusedAsFull.Load() {
			full, end = true, time.Now().Add(whileFull)
			w.note("refused as full")
		}
		if r.IntN(12) == 0 {
			w.crash(pick(r, Kill, PowerLoss))
		}
	}
	if !w.refusedAsFull.Load() {
		w.fail("nothing was refused in %v", longest)
	}
	w.crash(PowerLoss)
}

func (w *world) noteRefusal(err *fault.Error) {
	if err != nil && err.Code == fault.Full {
		w.refusedAsFull.Store(true)
	}
}

// A hoarder sets entries under random keys during the storm, and reads some back. Then
// it destroys the map.
type hoarder struct {
	*client
	keys       int // at most
	valueBytes int
	perAction  int

	entries []entry
	lastOp  channel.Op
	answers map[channel.Op]func(channel.Result)
	gone    bool
}

type entry struct {
	key     string
	counter *history.Counter
}

func (h *hoarder) dialing() { h.answers = map[channel.Op]func(channel.Result){} }

func (h *hoarder) receive(r Received) {
	if result, ok := r.Event.(channel.Result); ok {
		h.noteRefusal(result.Err)
		if result.Err == nil {
			h.answers[result.Op](result)
		}
		delete(h.answers, result.Op)
	}
}

func (h *hoarder) call(verb api.MapVerb, key string, value []byte, done func(channel.Result)) channel.Command {
	h.lastOp++
	h.answers[h.lastOp] = done
	return channel.MapCall{Op: h.lastOp, Verb: verb, Map: "hoard", Key: key, Value: value}
}

func (h *hoarder) act() {
	var commands []channel.Command
	switch {
	case len(h.answers) > 0:
		return
	case !h.calm.Load():
		for range h.perAction {
			commands = append(commands, h.set())
		}
	case !h.gone:
		commands = append(commands, h.destroy())
	}
	for range min(3, len(h.entries)) {
		e := pick(h.rand, h.entries...)
		commands = append(commands, h.call(api.MapGet, e.key, nil, func(r channel.Result) {
			e.counter.Holds(int(gjson.GetBytes(r.Body, "n").Int()))
		}))
	}
	h.send(commands...)
}

func (h *hoarder) set() channel.Command {
	if len(h.entries) < h.keys {
		h.entries = append(h.entries, entry{fmt.Sprintf("%016x", h.rand.Uint64()), h.history.Counter()})
	}
	e := h.entries[len(h.entries)-1]
	if len(h.entries) == h.keys || h.rand.IntN(4) == 0 {
		e = pick(h.rand, h.entries...)
	}
	noise := make([]byte, h.rand.IntN(h.valueBytes)) // the store compresses what it can
	_, _ = rand.NewChaCha8([32]byte{byte(h.rand.Uint32()), byte(h.rand.Uint32()), byte(h.rand.Uint32())}).Read(noise)
	n := e.counter.Next()
	value := fmt.Appendf(nil, `{"n":%d,"pad":"%s"}`, n, base64.StdEncoding.EncodeToString(noise))
	return h.call(api.MapSet, e.key, value, func(channel.Result) { e.counter.Holds(n) })
}

func (h *hoarder) destroy() channel.Command {
	var removed []func()
	for _, e := range h.entries {
		removed = append(removed, e.counter.Removing())
	}
	return h.call(api.MapDestroy, "", nil, func(channel.Result) {
		h.gone = true
		for _, confirm := range removed {
			confirm()
		}
	})
}
