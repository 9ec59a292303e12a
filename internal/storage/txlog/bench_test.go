package txlog

import (
	"errors"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/callsign-mq/callsign/internal/base/message"
)

// A writer of equal batches, on real files.
type filler struct {
	*Log
	batch message.Batch
}

func newFiller(b *testing.B, count, size int) *filler {
	l, err := Open(vfs.Default, b.TempDir(), Options{})
	must(b, err)
	b.Cleanup(func() { must(b, l.Close()) })
	f := &filler{l, message.Batch{Records: make([]byte, 24), Chunk: message.Chunk{Count: count}}}
	for range count {
		f.batch.Messages = f.batch.Messages.Append(make([]byte, size))
	}
	return f
}

func (f *filler) add(b *testing.B) {
	f.batch.Index, f.batch.First = f.LastIndex()+1, f.Head()
	if err := f.Append(f.batch); err != nil {
		b.Fatal(err)
	}
}

func reportMedian(b *testing.B, unit string, times []time.Duration) {
	slices.Sort(times)
	b.ReportMetric(float64(times[len(times)/2].Nanoseconds())/1e3, unit)
}

// BenchmarkLoneAppend alternates with the disk's floor: a write and a sync over
// blocks that exist.
func BenchmarkLoneAppend(b *testing.B) {
	f := newFiller(b, 1, 128)
	plain, err := vfs.Default.Create(filepath.Join(b.TempDir(), "plain"), vfs.WriteCategoryUnspecified)
	must(b, err)
	defer plain.Close()
	must(b, errors.Join((&writer{file: plain}).zero(0, 1<<20), plain.Sync()))
	var ours, floor []time.Duration
	for i := int64(0); b.Loop(); i++ {
		start := time.Now()
		f.add(b)
		middle := time.Now()
		_, err := plain.WriteAt(f.batch.Messages, i%4096*200)
		must(b, errors.Join(err, plain.SyncData()))
		ours, floor = append(ours, middle.Sub(start)), append(floor, time.Since(middle))
	}
	reportMedian(b, "µs/append", ours)
	reportMedian(b, "µs/floor", floor)
}

func BenchmarkLargeAppend(b *testing.B) {
	for _, c := range []struct {
		name        string
		count, size int
		retain      int64
	}{
		{"128B/growing", 4096, 128, 1 << 60},
		{"4KiB/growing", 128, 4096, 1 << 60},
		{"4KiB/growing/2MiB", 512, 4096, 1 << 60},
		{"4KiB/recycled", 128, 4096, 64 << 20},
	} {
		b.Run(c.name, func(b *testing.B) {
			f := newFiller(b, c.count, c.size)
			b.SetBytes(int64(len(f.batch.Messages)))
			for b.Loop() {
				f.add(b)
				must(b, f.Compact(f.Horizon(0, c.retain), f.LastIndex(), keepNothing))
			}
		})
	}
}

func BenchmarkReadBacklog(b *testing.B) {
	f := newFiller(b, 4000, 128)
	for range 250 {
		f.add(b)
	}
	read := 0
	for b.Loop() {
		must(b, f.Read(everything, func(c message.Chunk) bool {
			read += c.Count
			return true
		}))
	}
	b.ReportMetric(float64(read)/b.Elapsed().Seconds()/1e6, "Mmsg/s")
}

// BenchmarkOpen has the worst case: an active segment that is nearly full.
func BenchmarkOpen(b *testing.B) {
	for name, count := range map[string]int{"large batches": 4000, "small batches": 50} {
		b.Run(name, func(b *testing.B) {
			f := newFiller(b, count, 128)
			for f.active().end < DefaultSegmentBytes-1<<20 {
				f.add(b)
			}
			must(b, f.Close())
			for b.Loop() {
				l, err := Open(vfs.Default, f.dir, Options{})
				must(b, err)
				must(b, l.Close())
			}
		})
	}
}
