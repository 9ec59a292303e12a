package txlog

import (
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/callsign-mq/callsign/internal/base/fault"
	"github.com/callsign-mq/callsign/internal/base/message"
	"github.com/callsign-mq/callsign/internal/testing/disktest"
	"github.com/callsign-mq/callsign/internal/testing/testkit"
)

// pageBatch is longer than a page, so that a power cut can keep one and lose its neighbour.
func pageBatch(index uint64) message.Batch {
	b := message.Batch{Index: index, Chunk: message.Chunk{First: message.Position(index), Count: 1, Time: int64(index)}}
	b.Messages = b.Messages.Append(fmt.Appendf(nil, `{"n":%d,"text":%q}`, index, strings.Repeat("x", 2*pageBytes)))
	return b
}

func TestPowerCutWithDeferredSyncsKeepsAllThatWasSyncedAndIsNoDamage(t *testing.T) {
	const dir, batches = "/log", 40
	options := Options{SegmentBytes: 30 * pageBytes, DeferSync: true}
	fs := vfs.NewCrashableMem()
	l, err := Open(fs, dir, options)
	testkit.Must(t, err)
	defer l.Close()
	var synced uint64
	lost := false
	for index := uint64(1); index <= batches; index++ {
		testkit.Must(t, l.Append(pageBatch(index)))
		if index%6 == 0 {
			testkit.Must(t, l.Sync())
			synced = index
		}
		for _, percent := range []int{0, 50, 80} {
			left := fs.CrashClone(vfs.CrashCloneCfg{UnsyncedDataPercent: percent, RNG: disktest.Rand(int(index))})
			after, err := Open(left, dir, Options{DeferSync: percent == 50})
			testkit.Must(t, err)
			last := after.LastIndex()
			if lost = lost || last < index; last < synced {
				t.Fatalf("the log ends at batch %d, but %d was synced", last, synced)
			}
			testkit.Must(t, errors.Join(after.Append(pageBatch(last+1)), after.Close()))
			if found, err := Verify(left, dir); err != nil || found.Damage != nil || found.Messages != int(last)+1 {
				t.Fatalf("after batch %d and a cut at %d: %+v, %v", index, last, found, err)
			}
		}
	}
	if !lost {
		t.Error("every batch was synced by itself")
	}
}

func TestDamageToWhatADeferredSyncCoveredIsNoTornTail(t *testing.T) {
	dir := t.TempDir()
	l, err := Open(vfs.Default, dir, Options{DeferSync: true})
	testkit.Must(t, err)
	defer l.Close()
	testkit.Must(t, errors.Join(l.Append(pageBatch(1)), l.Append(pageBatch(2)), l.Sync()))
	file, err := os.OpenFile(l.segmentPath(1), os.O_WRONLY, 0)
	testkit.Must(t, err)
	_, err = io.WriteString(io.NewOffsetWriter(file, 3*pageBytes), "y")
	testkit.Must(t, errors.Join(err, file.Close()))
	if _, err := OpenReadOnly(vfs.Default, dir); !errors.Is(err, fault.Damaged) {
		t.Errorf("opening it gave %v", err)
	}
}
