package broker_test

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/cockroachdb/pebble/v2/vfs/errorfs"

	"github.com/callsign-mq/callsign/internal/broker"
	"github.com/callsign-mq/callsign/internal/storage/datadir"
	"github.com/callsign-mq/callsign/internal/storage/disk"
	"github.com/callsign-mq/callsign/internal/testing/disktest"
	"github.com/callsign-mq/callsign/internal/testing/testkit"
	"github.com/callsign-mq/callsign/internal/testing/testproc"
)

// A copyLink carries a source's replies, and breaks once it has carried some bytes.
type copyLink struct {
	from          replicaCopy
	left, carried int64
}

func linkTo(from replicaCopy) *copyLink { return &copyLink{from: from, left: 1 << 40} }

func (l *copyLink) source() broker.Source {
	return broker.Source{Node: "source", Ask: func(request io.Reader) (io.ReadCloser, error) {
		var reply bytes.Buffer
		err := l.from.ServeCopy("late", request, &reply)
		reply.Truncate(int(min(l.left, int64(reply.Len()))))
		l.left, l.carried = l.left-int64(reply.Len()), l.carried+int64(reply.Len())
		return io.NopCloser(&reply), err
	}}
}

func (c replicaCopy) logons(prefix string, n int) (names []string) {
	for i := range n {
		names = append(names, fmt.Sprintf("%s%03d", prefix, i))
		testkit.Must(c.t, c.logon(names[i]))
	}
	return names
}

func TestFilesBridgeAGapAndResume(t *testing.T) {
	owner, late := openCopy(t), openCopy(t)
	r := owner.lead(1)
	names := owner.logons("a", 200)
	if last := r.batches[len(r.batches)-1]; !errors.Is(late.Follow(last.after, last.batch), broker.ErrGap) {
		t.Fatal("a batch beyond the next one is no gap")
	}
	beyond := broker.Tip{Term: r.term, Index: 1 << 20}
	if err := late.CopyFiles(linkTo(owner).source(), beyond, datadir.Deleted); !errors.Is(err, broker.ErrRefused) {
		t.Fatalf("a source that has not come as far as was asked gave %v", err)
	}
	whole := linkTo(owner)
	testkit.Must(t, openCopy(t).CopyFiles(whole.source(), broker.Tip{}, datadir.Deleted))

	link := &copyLink{from: owner, left: whole.carried / 2}
	if late.CopyFiles(link.source(), broker.Tip{}, datadir.Deleted) == nil || late.tip() != (broker.Tip{}) {
		t.Fatal("half a copy was taken")
	}
	if done, total := late.CopyProgress(); done == 0 || done >= total {
		t.Errorf("half a copy shows as %d of %d bytes", done, total)
	}
	link.left = whole.carried * 3 / 4
	testkit.Must(t, late.CopyFiles(link.source(), broker.Tip{}, datadir.Deleted))
	names = append(names, owner.logons("b", 2)...)
	testkit.Must(t, late.CopyBatches(linkTo(owner).source()))
	if done, total := late.CopyProgress(); done != 0 || total != 0 {
		t.Errorf("a copy that is over shows as %d of %d bytes", done, total)
	}
	late.wantNames(names...)
}

func TestBatchesComeFromAnyLogWithTheSameHistory(t *testing.T) {
	first, second, late, stray := openCopy(t), openCopy(t), openCopy(t), openCopy(t)
	r := first.lead(1)
	names := first.logons("a", 50)
	late.follow(r.batches[:2]...)
	stray.follow(r.batches[:2]...)
	second.follow(r.batches...)
	second.lead(2)
	names = append(names, second.logons("b", 5)...)

	before := late.tip()
	if late.CopyBatches((&copyLink{from: first, left: 1500}).source()) == nil || late.tip().Index <= before.Index {
		t.Fatalf("a broken reply took the copy from %v to %v, or passed for whole", before, late.tip())
	}
	testkit.Must(t, late.CopyBatches(linkTo(second).source()))
	late.wantNames(names...)

	stray.lead(0) // a term between the other two, which the stream never took
	stray.Resign()
	before = stray.tip()
	if err := stray.CopyBatches(linkTo(second).source()); !errors.Is(err, broker.ErrRefused) || stray.tip() != before {
		t.Errorf("a log with another history went from %v to %v: %v", before, stray.tip(), err)
	}
}

func TestTipNamesOnlyWhatSurvivesAPowerCut(t *testing.T) {
	fs := vfs.NewCrashableMem()
	owner := openCopyOn(t, fs)
	owner.lead(1)
	for i := range 20 {
		owner.logons(fmt.Sprint(i), 3)
		if i%4 == 0 { // a checkpoint that is ahead of its log would be damage
			testkit.Must(t, owner.Checkpoint())
		}
		named, err := owner.Tip()
		testkit.Must(t, err)
		left := fs.CrashClone(vfs.CrashCloneCfg{UnsyncedDataPercent: i % 2 * 50, RNG: disktest.Rand(i)})
		after := openCopyOn(t, left)
		testkit.Must(t, after.Ready())
		if kept := after.tip(); kept.Compare(named) < 0 {
			t.Fatalf("the tip was %v, and after a power cut is %v", named, kept)
		}
	}
	testproc.Eventually(t, "the tip to follow by itself", func() bool {
		tip, _ := owner.Tip()
		return tip.Index > 60
	})
}

func TestAChannelThatANodeDoesNotHoldHasNoFiles(t *testing.T) {
	fs := vfs.NewMem()
	owner, other := openCopy(t), openCopyOn(t, fs)
	r := owner.lead(1)
	names := owner.logons("a", 2)
	for range 2 {
		if strings.Contains(fs.String(), "manifest") || other.tip() != (broker.Tip{}) {
			t.Fatalf("an empty copy is at %v, with the files\n%s", other.tip(), fs)
		}
		other.follow(r.batches...)
		testkit.Must(t, other.DropCopy(datadir.Deleted))
	}
	other.follow(r.batches...)
	other.wantNames(names...)
}

func TestSourceKeepsTheBatchesThatComeDuringACopy(t *testing.T) {
	owner, late := openCopy(t), openCopy(t)
	owner.lead(1)
	names := owner.logons("a", 3)
	testkit.Must(t, late.CopyFiles(linkTo(owner).source(), broker.Tip{}, datadir.Deleted))
	names = append(names, owner.logons("b", 3)...)
	testkit.Must(t, owner.CompactAll())
	testkit.Must(t, late.CopyBatches(linkTo(owner).source()))

	// It keeps nothing for a node that has caught up.
	owner.logons("c", 3)
	testkit.Must(t, owner.CompactAll())
	if err := late.CopyBatches(linkTo(owner).source()); !errors.Is(err, broker.ErrRefused) || owner.Damaged() {
		t.Errorf("batches that were compacted gave %v; damaged: %v", err, owner.Damaged())
	}
	late.wantNames(names...)
}

// A fillableFS says that it is full once it is told to.
type fillableFS struct {
	*vfs.MemFS
	full atomic.Bool
}

func (fs *fillableFS) GetDiskUsage(string) (vfs.DiskUsage, error) {
	if fs.full.Load() {
		return vfs.DiskUsage{TotalBytes: 64 * miB}, nil
	}
	return vfs.DiskUsage{TotalBytes: 64 * miB, AvailBytes: 60 * miB}, nil
}

func TestABrokenCopyGivesWayOnAFullDisk(t *testing.T) {
	fs := &fillableFS{MemFS: vfs.NewMem()}
	owner, late := openCopy(t), openCopyOn(t, fs)
	owner.lead(1)
	owner.logons("a", 200)
	if late.CopyFiles((&copyLink{from: owner, left: 4000}).source(), broker.Tip{}, datadir.Deleted) == nil {
		t.Fatal("a part of a copy was taken")
	}
	for _, full := range []bool{false, true} {
		fs.full.Store(full)
		late.broker.KeepFree()
		if _, total := late.CopyProgress(); strings.Contains(fs.String(), "@incoming") == full || (total == 0) != full {
			t.Errorf("with the disk full: %v, it shows a copy of %d bytes and has\n%s", full, total, fs)
		}
	}
}

func TestAReloadThatDropsAChannelDeletesItsBrokenCopy(t *testing.T) {
	fs := vfs.NewMem()
	owner, late := openCopy(t), openCopyOn(t, fs)
	owner.lead(1)
	owner.logons("a", 200)
	if late.CopyFiles((&copyLink{from: owner, left: 4000}).source(), broker.Tip{}, datadir.Deleted) == nil || !strings.Contains(fs.String(), "@incoming") {
		t.Fatal("no part of a copy is left")
	}
	testkit.Must(t, late.broker.Reconfigure(nil))
	if strings.Contains(fs.String(), "@incoming") {
		t.Errorf("the node still has\n%s", fs)
	}
}

// failingOnce returns a file system whose next read of a log fails with what a function returns, once that is set.
func failingOnce(read *atomic.Pointer[func() error]) vfs.FS {
	return errorfs.Wrap(vfs.NewMem(), errorfs.InjectorFunc(func(op errorfs.Op) error {
		if op.Kind != errorfs.OpFileReadAt || !strings.Contains(op.Path, "/log/") {
			return nil
		}
		if fail := read.Swap(nil); fail != nil {
			return (*fail)()
		}
		return nil
	}))
}

func TestWhichFailedReadsOfASourceAreDamage(t *testing.T) {
	unsound := &disk.DamageError{File: "segment", Reason: "it has other frames"}
	for name, c := range map[string]struct {
		read    func(replicaCopy) error
		damaged bool
	}{
		"unsound frames": {func(replicaCopy) error { return unsound }, true},
		"a bad sector":   {func(replicaCopy) error { return &os.PathError{Op: "read", Err: syscall.EIO} }, true},
		"lack of memory": {func(replicaCopy) error { return &os.PathError{Op: "read", Err: syscall.ENOMEM} }, false},
		// The next engine is free to reuse the files that the last one had given to a reader.
		"other frames after a handover": {func(c replicaCopy) error { c.Resign(); return unsound }, false},
	} {
		for use, read := range map[string]func(replicaCopy) error{
			"copy": func(c replicaCopy) error {
				return openCopy(t).CopyFiles(linkTo(c).source(), broker.Tip{}, datadir.Deleted)
			},
			"backup": func(c replicaCopy) error { return c.WriteBackup(io.Discard) },
		} {
			var nextRead atomic.Pointer[func() error]
			source := openCopyOn(t, failingOnce(&nextRead))
			source.lead(1)
			source.logons("a", 3)
			nextRead.Store(new(func() error { return c.read(source) }))
			if err := read(source); err == nil || source.Damaged() != c.damaged {
				t.Errorf("%s during a %s gave %v; damaged: %v", name, use, err, source.Damaged())
			}
		}
	}
}
