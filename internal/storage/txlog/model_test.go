package txlog

import (
	"bytes"
	"flag"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/callsign-mq/callsign/internal/base/message"
	"github.com/callsign-mq/callsign/internal/testing/disktest"
	"github.com/callsign-mq/callsign/internal/testing/testkit"
)

var scale = flag.Int("scale", 1, "multiplies the number of seeds")

const dir = "/log"

var (
	must       = testkit.Must
	everything = message.Ranges{{From: 1, To: math.MaxInt64}}
)

// A model is what a log must hold, in the plainest form.
type model struct {
	rng        *rand.Rand
	options    Options
	batches    []message.Batch // those that were tried; the last may not be stored
	acked      uint64
	checkpoint uint64
	messages   []stored       // by position, from 1
	released   message.Ranges // what compaction was allowed to remove
}

type stored struct {
	body   string
	time   int64
	sender message.Sender
}

const senderRun = 3

// senderOf returns the sender of a batch's next message. Some batches have none, as in format 1.
func (m *model) senderOf(b message.Batch) message.Sender {
	if b.Index%5 == 0 {
		return message.Sender{}
	}
	return message.Sender{Name: fmt.Sprint(b.Index, "-", (m.head()-b.First)/senderRun), User: "u"}
}

func newModel(seed int, segmentBytes int64) *model {
	return &model{rng: disktest.Rand(seed), options: Options{SegmentBytes: segmentBytes}}
}

func (m *model) head() message.Position { return message.Position(len(m.messages) + 1) }

func (m *model) open(t testing.TB, fs vfs.FS) *Log {
	t.Helper()
	l, err := Open(fs, dir, m.options)
	must(t, err)
	return l
}

func (m *model) append(l *Log, count, size, recordBytes int) error {
	b := message.Batch{Index: uint64(len(m.batches) + 1), Records: bytes.Repeat([]byte{byte(len(m.batches))}, recordBytes)}
	b.First, b.Count, b.Time = m.head(), count, int64(1000+b.Index/2)
	for range count {
		body := fmt.Sprintf(`{"p":%d,"pad":"%s"}`, m.head(), strings.Repeat("x", size))
		b.Messages, m.messages = b.Messages.Append([]byte(body)), append(m.messages, stored{body, b.Time, m.senderOf(b)})
	}
	b.Senders.First = b.First
	for p := b.First; p < b.Range().To; p += senderRun {
		if sender := m.messages[p-1].sender; sender != (message.Sender{}) {
			b.Senders = b.Senders.Append(int(min(senderRun, b.Range().To-p)), sender)
		}
	}
	m.batches = append(m.batches, b)
	err := l.Append(b)
	if err == nil {
		m.acked = b.Index
	}
	return err
}

// compact checkpoints at some batch, and lets go of most messages below some position.
func (m *model) compact(l *Log) error {
	m.checkpoint += m.rng.Uint64N(m.acked - m.checkpoint + 1)
	below, keepOneIn := 1+message.Position(m.rng.IntN(int(m.head()))), []int{2, 10, 1000}[m.rng.IntN(3)]
	var kept message.Ranges
	for p := message.Position(1); p < below; p++ {
		if !m.released.Contains(p) && (m.rng.IntN(keepOneIn) == 0 || p%17 == 0 && keepOneIn < 1000) {
			kept = kept.AddOne(p)
		} else {
			m.released = m.released.AddOne(p)
		}
	}
	return l.Compact(below, m.checkpoint, func(message.Range) message.Ranges { return kept })
}

// step does one random thing to the log, and returns the log to go on with.
func (m *model) step(fs vfs.FS, l *Log) (*Log, error) {
	switch n := m.rng.IntN(40); {
	case n < 1:
		return l, m.append(l, 70, 1000, m.rng.IntN(2)*(spanBytes+1)) // several frames
	case n < 28:
		return l, m.append(l, m.rng.IntN(12), m.rng.IntN(200), m.rng.IntN(30))
	case n < 30:
		return l, l.Seal()
	case n < 32:
		return l, l.Roll()
	case n < 38:
		return l, m.compact(l)
	}
	if err := l.Close(); err != nil {
		return l, err
	}
	reopened, err := Open(fs, dir, m.options)
	if err != nil {
		return l, err
	}
	return reopened, nil
}

func (m *model) run(t testing.TB, fs vfs.FS, steps int) *Log {
	t.Helper()
	l := m.open(t, fs)
	for range steps {
		var err error
		l, err = m.step(fs, l)
		must(t, err)
	}
	return l
}

// settled returns a copy of the model without a last batch that l has not got.
func (m *model) settled(t testing.TB, l *Log) *model {
	t.Helper()
	last := l.LastIndex()
	if last < m.acked || last > uint64(len(m.batches)) {
		t.Fatalf("the log ends at batch %d, but %d were acknowledged and %d tried", last, m.acked, len(m.batches))
	}
	c := *m
	c.rng, c.acked, c.batches, c.messages = disktest.Rand(int(last)), last, m.batches[:last:last], nil
	c.released = slices.Clone(m.released)
	if last > 0 {
		c.messages = slices.Clip(m.messages[:m.batches[last-1].Range().To-1])
	}
	return &c
}

// read checks each message that l yields, and returns their positions.
func (m *model) read(t testing.TB, l *Log, want message.Ranges) (got message.Ranges, err error) {
	t.Helper()
	next := message.Position(0)
	err = l.Read(want, func(c message.Chunk) bool {
		n := 0
		for i, e := range c.Messages.All() {
			p := c.First + message.Position(i)
			n++
			if p < next || p >= m.head() || (stored{string(e.Body), c.Time, c.Senders.Of(p)}) != m.messages[p-1] {
				t.Fatalf("position %d is out of order or changed: %.40q at time %d", p, e.Body, c.Time)
			}
			next = p + 1
		}
		if n != c.Count || n == 0 {
			t.Fatalf("a chunk of %d messages claims %d", n, c.Count)
		}
		got = got.Add(c.Range())
		return true
	})
	return got, err
}

func minus(a, b message.Ranges) message.Ranges {
	left, _ := slices.Clone(a).Remove(b)
	return left
}

// check holds every way of reading l against the model.
func (m *model) check(t testing.TB, l *Log) {
	t.Helper()
	if l.Head() != m.head() {
		t.Fatalf("head %d, want %d", l.Head(), m.head())
	}
	held, err := m.read(t, l, everything)
	must(t, err)
	absent := minus(message.Ranges{}.Add(message.Range{From: 1, To: m.head()}), held)
	if lost := minus(absent, m.released); len(lost) > 0 {
		t.Fatalf("positions %v are gone", lost)
	}
	floor, completeAfter := l.Floor()
	if n := len(absent); n > 0 && (absent[n-1].To > floor || m.messages[absent[n-1].To-2].time > completeAfter) {
		t.Fatalf("positions %v are gone, above the floor %d or after time %d", absent[n-1], floor, completeAfter)
	}

	rng := disktest.Rand(len(m.batches))
	var want message.Ranges
	for range 8 {
		from := 1 + message.Position(rng.IntN(int(m.head())))
		want = want.Add(message.Range{From: from, To: min(m.head(), from+message.Position(rng.IntN(40)))})
	}
	got, err := m.read(t, l, want)
	must(t, err)
	if !slices.Equal(got, minus(want, absent)) {
		t.Fatalf("asked for %v of %v, got %v", want, held, got)
	}

	moment, first := int64(999+rng.IntN(len(m.batches)/2+3)), m.head()
	for p := range held.All() {
		if m.messages[p-1].time >= moment {
			first = min(first, p)
		}
	}
	if got, err := l.PositionAt(moment); got != first || err != nil {
		t.Fatalf("PositionAt(%d) = %d, %v; want %d", moment, got, err, first)
	}

	next := m.checkpoint + rng.Uint64N(m.acked-m.checkpoint+1)/2
	must(t, l.Replay(next, func(b message.Batch) error {
		w := m.batches[next]
		next++
		if b.Index != w.Index || b.Range() != w.Range() || b.Time != w.Time ||
			!bytes.Equal(b.Records, w.Records) || !bytes.Equal(b.Messages, w.Messages) ||
			b.Senders.Of(b.Range().To-1) != w.Senders.Of(b.Range().To-1) {
			return fmt.Errorf("replayed batch %d differs from batch %d", b.Index, w.Index)
		}
		return nil
	}))
	if next != m.acked {
		t.Fatalf("the replay ended at batch %d of %d", next, m.acked)
	}
}

func wantSound(t testing.TB, fs vfs.FS, dir string) Findings {
	t.Helper()
	found, err := Verify(fs, dir)
	if err != nil || found.Damage != nil {
		t.Fatalf("Verify: %v %v", found.Damage, err)
	}
	return found
}

func eachSeed(t *testing.T, seeds int, test func(t *testing.T, seed int)) {
	for seed := range seeds * *scale {
		t.Run(fmt.Sprint("seed=", seed), func(t *testing.T) { test(t, seed) })
	}
}

func TestTheLogAgreesWithItsModel(t *testing.T) {
	var sparse, spares int
	eachSeed(t, 12, func(t *testing.T, seed int) {
		fs, m := vfs.NewMem(), newModel(seed, 2<<10<<(seed%6))
		l := m.open(t, fs)
		for range 200 {
			var err error
			l, err = m.step(fs, l)
			must(t, err)
			m.check(t, l)
			var size int64
			names, _ := fs.List(dir)
			for _, name := range slices.DeleteFunc(names, func(name string) bool { return name == manifestName }) {
				info, _ := fs.Stat(l.path(name))
				size += info.Size()
			}
			if l.Bytes() != size {
				t.Fatalf("Bytes() = %d, but the files have %d", l.Bytes(), size)
			}
			spares += len(l.spares)
			if l.segments[0].sparse {
				sparse++
			}
		}
		must(t, l.Close())
		wantSound(t, fs, dir)
	})
	if sparse == 0 || spares == 0 {
		t.Errorf("the seeds saw %d sparse segments and %d spare files; both must occur", sparse, spares)
	}
}

// recovers opens what a fault has left, checks it, and sees that it can go on.
func (m *model) recovers(t *testing.T, fs vfs.FS) {
	t.Helper()
	wantSound(t, fs, dir)
	l := m.open(t, fs)
	m = m.settled(t, l)
	must(t, m.append(l, 1, 10, 0))
	must(t, l.Close())
	l = m.open(t, fs)
	m.check(t, l)
	must(t, l.Close())
}

func TestPowerLossAtEveryOperationLosesNothingAcknowledged(t *testing.T) {
	eachSeed(t, 3, func(t *testing.T, seed int) {
		m, crashes := newModel(seed, 4<<10<<(seed%4)), 0
		fs := disktest.LosingPower(vfs.NewCrashableMem(), seed, func(left *vfs.MemFS) {
			crashes++
			if crashes%25 == 0 { // and again while it recovers
				again := disktest.LosingPower(left, seed, func(left *vfs.MemFS) { m.recovers(t, left) })
				must(t, m.open(t, again).Close())
			}
			m.recovers(t, left)
		})
		must(t, m.run(t, fs, 60).Close())
	})
}

func TestAnIOErrorAtEveryOperationLosesNothingAcknowledged(t *testing.T) {
	eachSeed(t, 2, func(t *testing.T, seed int) {
		disktest.EachFailure(func(failing func(vfs.FS) vfs.FS) {
			m, mem := newModel(seed, 4<<10), vfs.NewCrashableMem()
			fs := failing(mem)
			l, err := Open(fs, dir, m.options)
			for i := 0; i < 50 && err == nil; i++ {
				l, err = m.step(fs, l)
			}
			if l != nil {
				if m.acked < uint64(len(m.batches)) && l.Append(m.batches[m.acked]) == nil {
					t.Fatal("the log took a batch after a failed write")
				}
				_ = l.Close() // it may report the failure again
			}
			m.recovers(t, mem.CrashClone(vfs.CrashCloneCfg{}))
			m.recovers(t, mem)
		})
	})
}
