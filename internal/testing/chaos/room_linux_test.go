package chaos

import (
	"bytes"
	"errors"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/callsign-mq/callsign"
	"github.com/callsign-mq/callsign/internal/testing/eftltest"
	"github.com/callsign-mq/callsign/internal/testing/testkit"
	"github.com/callsign-mq/callsign/internal/testing/testproc"
)

var large = flag.Bool("large", false, "publish gibibytes, not mebibytes, in the tests of retention and stalled subscribers")

func TestScatteredBacklogLetsTheFolderShrink(t *testing.T) {
	totalMiB, retainMiB := 128, 16
	if *large {
		totalMiB, retainMiB = 5<<10, 1<<10
	}
	s := testproc.StartServer(t, fmt.Sprintf("channels: {orders: {retain: {size: %dMiB}}}", retainMiB))
	reader, rare := connect(t, s, "orders", "reader"), []callsign.SubscribeOption{callsign.Durable("rare"), callsign.Match(`{"rare":true}`)}
	testkit.Must(t, subscribe(t, reader, rare...).Close(bounded(t)))
	count := totalMiB * miB / messageBytes
	testkit.Must(t, load(bounded(t), connect(t, s, "orders", "loader"), count))

	loaded, atFirst := time.Now(), folderMiB(s)
	s.Await("the folder had shrunk", func() bool { return folderMiB(s) < 1.25*float64(retainMiB)+8 })
	t.Logf("%d MiB published and %d MiB retained: the folder had %.0f MiB at the end, and %.0f MiB after %.1f s",
		totalMiB, retainMiB, atFirst, folderMiB(s), time.Since(loaded).Seconds())
	s.Crash()
	testkit.Must(t, drain(bounded(t), subscribe(t, reader, rare...), rareEvery, count))
}

// smallDisk mounts a file system of 32 MiB.
func smallDisk(t *testing.T) string { return mountTmpfs(t, 32) }

func mountTmpfs(t *testing.T, sizeMiB int) string {
	dir := t.TempDir()
	if err := syscall.Mount("tmpfs", dir, "tmpfs", 0, fmt.Sprintf("size=%dm", sizeMiB)); err != nil {
		t.Skipf("cannot mount a tmpfs, which takes root: %v", err)
	}
	t.Cleanup(func() { testkit.Must(t, syscall.Unmount(dir, syscall.MNT_DETACH)) })
	return dir
}

const strangersFile = "another program's"

// fill does what another program might, and leaves no byte free.
func fill(t *testing.T, dir string) {
	err := os.WriteFile(filepath.Join(dir, strangersFile), bytes.Repeat([]byte{1}, 32*miB), 0o600)
	if !errors.Is(err, syscall.ENOSPC) {
		t.Fatalf("filling the disk ended with %v", err)
	}
}

// fillBeside is fill beside a running server. That is paused meanwhile, or the program
// might also take the reserve file's space as soon as the server gives it up.
func fillBeside(t *testing.T, s *testproc.Server) {
	s.Signal(syscall.SIGSTOP)
	defer s.Signal(syscall.SIGCONT)
	fill(t, filepath.Dir(s.Data))
}

func TestPublishingResumesOnceAFullDiskIsDrained(t *testing.T) {
	for _, c := range []struct {
		name, config, reason string
		meanwhile            func(*testing.T, *testproc.Server)
	}{
		{name: "filled by the backlog", reason: "disk is full"},
		{name: "at max_size", config: "channels: {channel: {max_size: 16MiB}}", reason: "max_size of 16 MiB"},
		{name: "filled by another program", reason: "disk is full", meanwhile: fillBeside},
		{name: "filled while the server is down", reason: "disk is full", meanwhile: func(t *testing.T, s *testproc.Server) {
			s.Kill()
			fill(t, filepath.Dir(s.Data))
			s.Start()
		}},
	} {
		t.Run(c.name, func(t *testing.T) {
			t.Parallel()
			data := t.TempDir()
			if c.config == "" {
				data = smallDisk(t)
			}
			s, ctx := testproc.NewServer(t, c.config), bounded(t)
			s.Data = filepath.Join(data, "data")
			s.Start()
			reader, loader := connect(t, s, "channel", "reader"), connect(t, s, "channel", "loader")
			testkit.Must(t, subscribe(t, reader, callsign.Durable("backlog")).Close(ctx))
			testkit.Must(t, load(ctx, loader, 12*miB/messageBytes))
			if c.meanwhile != nil {
				c.meanwhile(t, s)
			}

			for _, restart := range []func(){s.Crash, func() { s.Stop(); s.Start() }, func() {}} {
				err := load(ctx, loader, 32*miB/messageBytes)
				if !errors.Is(err, callsign.ErrFull) || !strings.Contains(err.Error(), c.reason) || !strings.Contains(err.Error(), `"reader.backlog"`) {
					t.Fatalf("the publisher was told: %v", err)
				}
				restart()
			}
			testkit.Must(t, drain(ctx, subscribe(t, reader, callsign.Durable("backlog")), 1, int(loader.Stats().LastSeq)))
			// The server pauses after looking for room in vain, and a little may fit even then.
			s.Await("publishing had resumed", func() bool { return load(ctx, loader, 4*miB/messageBytes) == nil })
		})
	}
}

// race publishes to a subscriber that keeps up, and returns how long that took.
func race(t *testing.T, s *testproc.Server, channel string, count int) time.Duration {
	sub, ctx := subscribe(t, connect(t, s, channel, "reader"), callsign.Durable("all")), bounded(t)
	began, drained := time.Now(), make(chan error, 1)
	go func() { drained <- drain(ctx, sub, 1, count) }()
	testkit.Must(t, load(ctx, connect(t, s, channel, "loader"), count))
	testkit.Must(t, <-drained)
	return time.Since(began).Round(time.Millisecond)
}

func TestStalledSubscribersCostLittleMemoryAndHoldNobodyUp(t *testing.T) {
	totalMiB, mostMiB := 320, 256.0
	if *large {
		totalMiB = 2 << 10
	}
	s, count := testproc.StartServer(t, "channels: {stalled: {}, control: {}}"), totalMiB*miB/messageBytes
	// One program stops taking messages from its client, another stops reading its socket.
	stalled := subscribe(t, connect(t, s, "stalled", "busy"), callsign.Durable("all"))
	deaf, err := eftltest.Connect(s.URL("stalled"), eftltest.Options{ClientID: "deaf", MaxPendingAcks: 100_000})
	testkit.Must(t, err)
	defer deaf.Drop()
	_, err = deaf.Subscribe(eftltest.Call{Durable: "all"})
	testkit.Must(t, err)

	took := race(t, s, "stalled", count)
	testkit.Must(t, drain(bounded(t), stalled, 1, count))
	peak := statusMiB(t, s, "VmHWM")
	t.Logf("%d MiB passed two stalled subscribers in %v; the server's memory peaked at %.0f MiB", totalMiB, took, peak)
	if peak > mostMiB {
		t.Errorf("want at most %.0f MiB", mostMiB)
	}
	if *large {
		// This one is away, so that the log must keep as much.
		testkit.Must(t, subscribe(t, connect(t, s, "control", "away"), callsign.Durable("all")).Close(bounded(t)))
		t.Logf("with no stalled subscriber it takes %v", race(t, s, "control", count))
	}
}
