package txlog

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/callsign-mq/callsign/internal/base/message"
	"github.com/callsign-mq/callsign/internal/testing/testkit"
)

func TestOnlyASegmentThatFilledQuicklyIsEvictedAndItStaysReadable(t *testing.T) {
	dir := t.TempDir()
	synctest.Test(t, func(t *testing.T) {
		l := testkit.Value(Open(vfs.Default, dir, Options{}))
		defer l.Close()
		large := message.Block{}.Append(make([]byte, minEvictBytes))
		fill := func(taking time.Duration) {
			time.Sleep(taking)
			testkit.Must(t, l.Append(message.Batch{Index: l.LastIndex() + 1, Chunk: message.Chunk{First: l.Head(), Count: 1, Messages: large}}))
			testkit.Must(t, l.Roll())
		}
		wantNext := func(want message.Position) {
			t.Helper()
			if got, _ := l.NextEviction(); got != want {
				t.Fatalf("the next eviction is below %d, want %d", got, want)
			}
		}
		fill(quickFill)
		wantNext(0)
		fill(0)
		fill(0)
		l.Evict(2)
		wantNext(3)
		l.Evict(3)
		wantNext(4)
		time.Sleep(2 * evictWithin)
		wantNext(0)

		read := 0
		testkit.Must(t, l.Read(message.Ranges{{From: 1, To: 4}}, func(c message.Chunk) bool { read += c.Count; return true }))
		if read != 3 {
			t.Errorf("read %d messages", read)
		}
	})
}
