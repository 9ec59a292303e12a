package datafolder

import (
	"fmt"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/google/go-cmp/cmp"

	"github.com/callsign-mq/callsign/internal/broker"
	"github.com/callsign-mq/callsign/internal/ops/config"
	"github.com/callsign-mq/callsign/internal/testing/disktest"
	"github.com/callsign-mq/callsign/internal/testing/testkit"
)

// The upgrade is all that a first start writes, up to a clean stop.
func upgrade(fs vfs.FS, channels map[string]broker.ChannelConfig) {
	if b, err := broker.Open(broker.Config{FS: fs, Dir: "/", Channels: channels}); err == nil {
		_ = b.Close() // it may have been struck
	}
}

func TestInterruptedUpgradeLosesNothing(t *testing.T) {
	f := loadFixture(t, "testdata/format-1")
	channels := testkit.Value(config.Parse("test", []byte(lasting))).Channels
	stored := disktest.Files{}
	for path, content := range f.data {
		stored["/"+path] = content
	}
	fresh := func() *vfs.MemFS { return stored.InMemory(t) }

	// Many interruptions leave the same files.
	outcomes := map[string]disktest.Files{}
	note := func(fs *vfs.MemFS) {
		files := disktest.ReadFiles(t, fs, "/").Without("reserve")
		outcomes[fmt.Sprint(files)] = files
	}
	var crashed []*vfs.MemFS
	upgrade(disktest.LosingPower(fresh(), 1, func(fs *vfs.MemFS) { crashed = append(crashed, fs) }), channels)
	for _, fs := range crashed {
		note(fs)
	}
	failures := disktest.EachFailure(func(failing func(vfs.FS) vfs.FS) {
		fs := fresh()
		upgrade(failing(fs), channels)
		note(fs)
	})
	t.Logf("%d power losses and %d failed operations left %d different folders", len(crashed), failures, len(outcomes))

	for _, files := range outcomes {
		srv := start(t, lasting, writeFolder(t, t.TempDir(), files))
		got, err := transcribe(t.Context(), srv.URL("orders"), f.token)
		if diff := cmp.Diff(f.transcript, got); diff != "" || err != nil {
			t.Fatalf("with the files %q: %v\n(-want +got):\n%s", files.Paths(""), err, diff)
		}
		must(t, srv.Close())
	}
}
