package sim

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/callsign-mq/callsign/internal/base/api"
	"github.com/callsign-mq/callsign/internal/base/fault"
	"github.com/callsign-mq/callsign/internal/broker"
	"github.com/callsign-mq/callsign/internal/core/channel"
	"github.com/callsign-mq/callsign/internal/core/match"
	"github.com/callsign-mq/callsign/internal/testing/history"
	"github.com/callsign-mq/callsign/internal/testing/testkit"
)

const (
	channelName = "orders"
	diskBytes   = 32 << 20
	// All waits are multiples of beat, as the broker's are, so that clients,
	// ticks and checkpoints keep running into each other.
	beat      = 20 * time.Millisecond
	stormTime = 9 * time.Second
	patience  = 20 * time.Second
)

// A world is one seed's server, disk and clients, on a clock that is not real.
type world struct {
	seed    uint64
	history *history.History
	ledger  *ledger // if not nil, a pipeline takes the place of the usual clients
	disk    *Disk
	server  atomic.Pointer[Server] // nil until the first start
	config  atomic.Pointer[broker.ChannelConfig]
	began   time.Time
	load    load

	calm, refusedAsFull atomic.Bool
	restart             chan struct{}
	done                chan struct{}
	actors              sync.WaitGroup

	mu       sync.Mutex
	traps    []*trap
	struck   map[string]int // faults, by description
	diary    strings.Builder
	lastLine string
	failures []error
}

// A trap is a fault that waits for its operation.
type trap struct {
	fault Fault
	op    Op
	part  string // of the path
	skip  int
}

func newWorld(seed uint64) *world {
	w := &world{seed: seed, history: history.New(), disk: NewDisk(seed, diskBytes), began: time.Now(),
		restart: make(chan struct{}, 1), done: make(chan struct{}), struck: map[string]int{}}
	w.disk.SetFaults(w.spring)
	return w
}

func pick[T any](r *rand.Rand, choices ...T) T { return choices[r.IntN(len(choices))] }

func fork(r *rand.Rand) *rand.Rand { return rand.New(rand.NewPCG(r.Uint64(), r.Uint64())) }

// run lets the storm pass, and returns the verdict.
func (w *world) run(storm func(*rand.Rand)) error {
	r := rand.New(rand.NewPCG(w.seed, 1))
	w.configure(r)
	w.actors.Go(w.supervise)
	w.actors.Go(w.watchSizes)
	if w.ledger != nil {
		w.populatePipeline(r)
	} else {
		w.populate(r)
	}
	storm(r)

	w.mu.Lock()
	w.traps = nil
	w.mu.Unlock()
	w.disk.Leave(diskBytes)
	w.calm.Store(true)
	err := w.settle()
	if err == nil {
		// What the clients have been told since must hold as well.
		checkDisconnects := w.expectDisconnects()
		w.crash(PowerLoss)
		err = w.settle()
		checkDisconnects()
	}
	close(w.done)
	w.actors.Wait()
	return errors.Join(cmp.Or(w.history.Broken(), w.ledger.Broken(), err), errors.Join(w.failures...))
}

func (w *world) settle() (err error) {
	w.note("calm")
	w.history.Calm()
	for deadline := time.Now().Add(patience); time.Now().Before(deadline); {
		time.Sleep(10 * beat)
		err = cmp.Or(w.history.Check(), w.ledger.Check())
		if err == nil || w.history.Broken() != nil || w.ledger.Broken() != nil {
			break
		}
	}
	return err
}

// configure draws the channel's bounds. Small ones mean small segments, so that
// a few hundred messages bring rolls, compactions and refusals.
func (w *world) configure(r *rand.Rand) {
	rules := channel.DefaultSettings(channel.Persistent)
	rules.Templates[string(api.Standard)] = channel.Template{Type: api.Standard, Policy: channel.Policy{IdleTTL: time.Second}}
	rules.Durables = map[string]channel.Static{
		"audit":  {Type: api.Standard, Policy: channel.Policy{MaxMessages: pick(r, 0, 0, 30)}},
		"newest": {Type: api.Standard, Match: withKey("b"), Policy: channel.Policy{MaxMessages: pick(r, 5, 20), DropOldest: true}},
		"fresh":  {Type: api.Shared, Match: withKey("c"), Policy: channel.Policy{MessageTTL: pick(r, 10*beat, time.Second)}},
	}
	rules.StaticNames = map[string]string{"audit": "audit", "newest": "newest", "fresh": "fresh"}
	config := &broker.ChannelConfig{
		Rules:       rules,
		RetainAge:   pick(r, time.Second, time.Hour),
		RetainBytes: pick[int64](r, 0, 20<<10, 100<<10, 1<<30),
		MaxBytes:    pick[int64](r, 128<<10, 256<<10, 512<<10),
	}
	unread, ttl := 4, 2*time.Second
	if w.load.backlogs {
		unread, ttl = 100, 15*time.Second
	}
	for i := range unread {
		rules.Durables[fmt.Sprint("unread-", i)] = channel.Static{
			Type: api.Standard, Match: withKey(string(rune('a' + i%2))), Policy: channel.Policy{MessageTTL: ttl},
		}
	}
	if w.load != (load{}) { // only the disk is to refuse
		config.MaxBytes, rules.Durables["audit"] = 0, channel.Static{Type: api.Standard}
	}
	if w.ledger != nil {
		w.pipelineRules(r, &config.Rules)
	}
	w.config.Store(config)
}

func withKey(key string) *match.Matcher {
	return testkit.Value(match.Parse(matchingKey(key)))
}

func (w *world) channels() map[string]broker.ChannelConfig {
	return map[string]broker.ChannelConfig{channelName: *w.config.Load()}
}

// supervise starts the server whenever it is down.
func (w *world) supervise() {
	logger := slog.New(slog.NewTextHandler(w, &slog.HandlerOptions{Level: slog.LevelWarn, ReplaceAttr: withoutTime}))
	for stopping := false; !stopping; stopping = !w.sleep(5 * beat) {
		s, err := w.disk.Mount().Start(broker.Config{Logger: logger, Channels: w.channels()})
		if errors.Is(err, fault.Damaged) {
			w.fail("a start found damage, and nothing has done any: %w", err)
		}
		if err != nil {
			w.note("cannot start: %v", err)
			continue
		}
		w.note("started")
		w.server.Store(s)
		select {
		case <-s.Died():
		case <-w.restart:
		case <-w.done:
		}
		_ = s.Close() // it fails if a fault strikes
	}
}

func withoutTime(_ []string, a slog.Attr) slog.Attr {
	if a.Key == slog.TimeKey {
		return slog.Attr{}
	}
	return a
}

// storm strikes every second or so.
func (w *world) storm(r *rand.Rand) {
	for w.setTrap(r); time.Since(w.began) < stormTime; time.Sleep(time.Duration(r.IntN(80)) * beat) {
		switch r.IntN(12) {
		case 0:
			w.crash(pick(r, Kill, PowerLoss))
		case 1:
			w.count("restart")
			select {
			case w.restart <- struct{}{}:
			default:
			}
		case 2:
			w.count("reconfiguration")
			w.configure(r)
			if w.server.Load() != nil {
				_ = w.server.Load().Reconfigure(w.channels()) // the next start reads it too
			}
		case 3:
			w.count("full disk")
			w.disk.Leave(pick[int64](r, 0, r.Int64N(32<<10), 4<<20+r.Int64N(64<<10)))
		case 4, 5:
			w.disk.Leave(diskBytes)
		default:
			// A second trap is likely to strike the recovery from the first.
			for range pick(r, 1, 1, 2) {
				w.setTrap(r)
			}
		}
	}
}

var (
	allFaults = []Fault{PowerLoss, Kill, IOError}
	allOps    = []Op{Create, Open, Read, Write, Sync, SyncDir, Rename, Remove, MakeDir, List, Stat, Close}
)

func (w *world) setTrap(r *rand.Rand) {
	t := &trap{fault: pick(r, append(allFaults, PowerLoss)...), op: pick(r, append(allOps, Write, Write, Sync, Sync, Sync)...),
		part: pick(r, "", "/log", "/state"), skip: r.IntN(pick(r, 1, 4, 16))}
	w.mu.Lock()
	defer w.mu.Unlock()
	w.traps = append(w.traps, t)
}

func (w *world) spring(op Op, path string) Fault {
	w.mu.Lock()
	i := slices.IndexFunc(w.traps, func(t *trap) bool {
		if t.op == op && strings.Contains(path, t.part) {
			t.skip--
		}
		return t.skip < 0
	})
	if i < 0 {
		w.mu.Unlock()
		return None
	}
	fault := w.traps[i].fault
	w.traps = slices.Delete(w.traps, i, i+1)
	w.mu.Unlock()
	w.count(fmt.Sprintf("%s at %s", fault, op), path)
	return fault
}

func (w *world) crash(fault Fault) {
	if s := w.server.Load(); s != nil {
		w.count(string(fault))
		s.Crash(fault)
	}
}

// sleep reports false if the world has ended.
func (w *world) sleep(d time.Duration) bool {
	time.Sleep(d)
	select {
	case <-w.done:
		return false
	default:
		return true
	}
}

func (w *world) count(what string, details ...string) {
	w.note("%s %s", what, strings.Join(details, " "))
	w.mu.Lock()
	defer w.mu.Unlock()
	w.struck[what]++
}

// note adds to the diary that a failure prints.
func (w *world) note(format string, args ...any) { fmt.Fprintf(w, format+"\n", args...) }

func (w *world) Write(line []byte) (int, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if string(line) != w.lastLine {
		w.lastLine = string(line)
		fmt.Fprintf(&w.diary, "%6.2fs %s", time.Since(w.began).Seconds(), line)
	}
	return len(line), nil
}

func (w *world) fail(format string, args ...any) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if len(w.failures) < 3 {
		w.failures = append(w.failures, fmt.Errorf(format, args...))
	}
}

// A tally sums up many worlds.
type tally struct {
	history.Totals
	struck map[string]int
}

func (t *tally) add(w *world) {
	t.Add(w.history.Totals())
	for what, n := range w.struck {
		t.struck[what] += n
	}
}

func (t *tally) String() string {
	text := fmt.Sprintf("%+v", t.Totals)
	for _, what := range slices.Sorted(maps.Keys(t.struck)) {
		text += fmt.Sprintf("\n%7d %s", t.struck[what], what)
	}
	return text
}
