package channel

import (
	"bytes"
	"fmt"
	"log/slog"
	"maps"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/callsign-mq/callsign/internal/base/api"
	"github.com/callsign-mq/callsign/internal/base/codec"
	"github.com/callsign-mq/callsign/internal/base/message"
	"github.com/callsign-mq/callsign/internal/base/posset"
)

// A tester is what package testing and package rapid have in common.
type tester interface {
	Helper()
	Fatalf(format string, args ...any)
}

// A memoryStore stands in for the state store.
type memoryStore map[string][]byte

func (m memoryStore) Get(key []byte) ([]byte, bool, error) {
	value, ok := m[string(key)]
	return value, ok, nil
}

func (m memoryStore) Scan(from, to []byte, visit func(key, value []byte) bool) error {
	for _, key := range slices.Sorted(maps.Keys(m)) {
		if string(from) <= key && key < string(to) && !visit([]byte(key), m[key]) {
			break
		}
	}
	return nil
}

func (m memoryStore) Set(key, value []byte) { m[string(key)] = bytes.Clone(value) }
func (m memoryStore) Delete(key []byte)     { delete(m, string(key)) }
func (m memoryStore) DeleteRange(from, to []byte) {
	maps.DeleteFunc(m, func(key string, _ []byte) bool { return string(from) <= key && key < string(to) })
}

// A rig drives a channel as the broker does, with a log, a store and a clock in memory.
type rig struct {
	*Channel
	t           tester
	rules       Settings
	time        time.Time
	log         []message.Batch
	floor       message.Position // of the complete history
	saved       memoryStore
	logged      strings.Builder
	disconnects []Disconnect
	runIDs      RunID
}

// newRig starts a channel. When the test ends, the state that a restart would
// rebuild is held against the live one.
func newRig(t *testing.T, settings Settings) *rig {
	r := startRig(t, settings)
	t.Cleanup(func() {
		if !t.Failed() && r.persistent() {
			r.checkRebuild()
		}
	})
	return r
}

func startRig(t tester, settings Settings) *rig {
	r := &rig{t: t, rules: settings, time: time.Date(2026, 6, 1, 12, 0, 0, 0, time.UTC), floor: 1, saved: memoryStore{}, runIDs: perRequestRunID}
	r.crash()
	return r
}

func (r *rig) must(err error) {
	r.t.Helper()
	if err != nil {
		r.t.Fatalf("%v", err)
	}
}

func (r *rig) PositionAt(unixMicro int64) (message.Position, error) {
	next := message.Position(1)
	for _, b := range r.log {
		if b.Time >= unixMicro {
			return b.First, nil
		}
		next = b.Range().To
	}
	return next, nil
}

func (r *rig) Floor() (floor message.Position, completeAfter int64) {
	for _, b := range r.log {
		if b.Count > 0 && b.First < r.floor {
			completeAfter = b.Time
		}
	}
	return r.floor, completeAfter
}

// rebuild returns a channel that is not started, from a checkpoint and the log after it.
func (r *rig) rebuild(store memoryStore) *Channel {
	r.t.Helper()
	env := Env{
		History: r, Log: rigLog{r}, Logger: slog.New(slog.NewTextHandler(&r.logged, nil)),
		Disconnected: func(d Disconnect) { r.disconnects = append(r.disconnects, d) },
	}
	if r.rules.Persistence == None {
		return New(env)
	}
	env.Store = store
	c := New(env)
	r.must(c.Load())
	for _, b := range r.log[c.Index():] {
		r.must(c.Apply(b))
	}
	return c
}

// crash restarts the channel from what has been committed.
func (r *rig) crash() { r.start(r.rebuild(r.saved)) }

func (r *rig) start(c *Channel) {
	r.t.Helper()
	r.Channel = c
	r.must(c.Start(r.time, r.rules, 0xabcdef0123456789))
	r.commit()
}

func (r *rig) doAll(s *Session, cmd Command) {
	for rest := r.Do(s, cmd); rest != nil; {
		rest = r.Do(s, rest())
	}
}

// commit ends the batch, and then does the jobs that are due. It reports whether it stored a batch.
func (r *rig) commit() bool {
	r.t.Helper()
	stored := r.endBatch()
	for r.doJob() {
		stored = r.endBatch() || stored
	}
	return stored
}

// endBatch makes an EndBatch, posts its events, and reports whether it stored a batch.
func (r *rig) endBatch() bool {
	r.t.Helper()
	output, err := r.EndBatch()
	r.must(err)
	b := output.Batch
	if b.Index != 0 {
		b.Messages, b.Records = bytes.Clone(b.Messages), bytes.Clone(b.Records)
		b.Senders.Runs = bytes.Clone(b.Senders.Runs)
		r.log = append(r.log, b)
	}
	for _, addressed := range output.Events {
		addressed.To.Post(addressed.Event)
	}
	return b.Index != 0
}

func (r *rig) flush() {
	r.Flush()
	r.commit()
}

func (r *rig) checkpoint() {
	r.flush()
	wholeCheckpoint(r.Channel).Write(r.saved)
	r.Saved()
}

// restart checkpoints and restarts, so that the state comes from the store alone.
func (r *rig) restart() {
	r.checkpoint()
	r.crash()
}

func (r *rig) wait(d time.Duration) {
	r.time = r.time.Add(d)
	r.Advance(r.time)
	r.Tick(NeverYield)
	r.commit()
}

func (r *rig) configure(change func(*Settings)) {
	r.t.Helper()
	change(&r.rules)
	r.must(r.CheckSettings(r.rules))
	r.Configure(r.rules)
	r.commit()
}

// durable finds a durable by its full name.
func (r *rig) durable(name string) DurableInfo {
	r.t.Helper()
	for info := range r.Durables() {
		if info.Name == name {
			return info
		}
	}
	r.t.Fatalf("there is no durable %q", name)
	return DurableInfo{}
}

func (c *Channel) kept(below message.Position) *posset.Set {
	return c.Backlogs(below, NeverYield).Union()
}

func (r *rig) checkRebuild() {
	r.t.Helper()
	r.flush()
	if !reflect.ValueOf(*noRareState).IsZero() {
		r.t.Fatalf("the state that durables share has been changed: %+v", *noRareState)
	}
	r.checkSizes()
	live := dump(r.Channel)
	for from, store := range map[string]memoryStore{"the log alone": {}, "the last checkpoint": r.saved} {
		if rebuilt := dump(r.rebuild(store)); rebuilt != live {
			r.t.Fatalf("rebuilt from %s:\n%s\nlive:\n%s", from, rebuilt, live)
		}
	}
}

// dump prints all recorded state, wherever the channel keeps it just now.
func dump(c *Channel) string {
	var out strings.Builder
	all := message.Range{To: c.head}
	fmt.Fprintf(&out, "%+v\n", c.totals)
	c.ttls.dump(&out)
	for _, s := range c.sizes.stretches {
		fmt.Fprintf(&out, "%v %d %x\n", s.Range, s.bytes, s.codes)
	}
	for _, list := range c.disconnects.recorded {
		fmt.Fprintln(&out, list.total, list.entries)
	}
	connections := c.listedConnections()
	for _, generation := range slices.Sorted(maps.Keys(connections)) {
		fmt.Fprintln(&out, generation, *connections[generation])
	}
	for _, d := range c.sortedDurables() {
		c.catchUp(&d.backlog)
		fmt.Fprintln(&out, *d.definition, d.owed.Within(all), d.owedBytes, d.deadBytes, d.attended, d.idleSince, d.dropped, d.droppedAcked, d.purged.Within(all), d.absence, d.sent, d.tries, d.notBefore, d.dead.Within(all), d.history, d.deletesOnly, d.rewinds)
		if d.values != nil {
			values := maps.Clone(d.values.newest)
			for key, p := range values {
				if !d.owed.Contains(p) {
					delete(values, key)
				}
			}
			fmt.Fprintln(&out, values)
		}
	}
	dumpTopics(&out, c)
	rest := maps.Clone(c.env.Store.(memoryStore))
	for _, unsaved := range []changes{c.saving, c.unsaved} {
		(&Checkpoint{maps: unsaved.maps, parkings: unsaved.parkings, delayed: unsaved.delayed}).Write(rest)
		for client, byName := range unsaved.tombstones {
			for name, t := range byName {
				rest.Delete(tombstoneKey(client, name))
				if t != nil {
					fields := codec.Encoder(nil)
					t.fields(fields)
					rest.Set(tombstoneKey(client, name), fields.Buffer())
				}
			}
		}
		for key := range unsaved.names {
			rest.Set(nameKey(key), nil)
		}
	}
	for _, key := range slices.Sorted(maps.Keys(rest)) {
		if bytes.IndexByte([]byte{prefixMap, prefixTombstone, prefixParking, prefixDelayed}, key[0]) >= 0 {
			fmt.Fprintf(&out, "%q %s\n", key, rest[key])
		} else if n := c.findName(key[1:]); key[0] == prefixName && n != nil {
			plain, fields := *n, codec.Encoder(nil)
			plain.ops = nil // a set has several encodings
			plain.fields(fields)
			fmt.Fprintf(&out, "%q %x %v\n", key, fields.Buffer(), n.doneOps().Within(message.Range{To: api.MaxNumber}))
		}
	}
	return out.String()
}
