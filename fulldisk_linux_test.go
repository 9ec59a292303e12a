package callsign_test

import (
	"bytes"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/callsign-mq/callsign"
	"github.com/callsign-mq/callsign/internal/client/mapfile"
	"github.com/callsign-mq/callsign/internal/testing/testkit"
)

func mountTmpfs(t *testing.T, size string) string {
	dir := t.TempDir()
	if err := syscall.Mount("tmpfs", dir, "tmpfs", 0, "size="+size); err != nil {
		t.Skipf("cannot mount a tmpfs, which takes root: %v", err)
	}
	t.Cleanup(func() { must(t, syscall.Unmount(dir, syscall.MNT_DETACH)) })
	return dir
}

func mountBtrfs(t *testing.T) string {
	image, dir := filepath.Join(t.TempDir(), "image"), t.TempDir()
	for _, step := range [][]string{{"truncate", "-s", "32M", image}, {"mkfs.btrfs", "-q", "--mixed", image}, {"mount", "-o", "loop", image, dir}} {
		if out, err := exec.Command(step[0], step[1:]...).CombinedOutput(); err != nil {
			t.Skipf("cannot mount btrfs, which takes root and btrfs-progs: %v: %s", err, out)
		}
	}
	t.Cleanup(func() { must(t, syscall.Unmount(dir, syscall.MNT_DETACH)) })
	return dir
}

// fillDisk takes all the room that dir has, and returns how to give it back.
func fillDisk(t *testing.T, dir string) (free func()) {
	ballast := testkit.Value(os.Create(filepath.Join(dir, "ballast")))
	defer ballast.Close()
	for _, size := range []int{1 << 20, 4096, 4096, 4096} {
		var err error
		for block := bytes.Repeat([]byte{1}, size); err == nil; {
			_, err = ballast.Write(block)
		}
		wantError(t, err, syscall.ENOSPC)
		_ = ballast.Sync() // which releases what was reserved and not used
	}
	return func() {
		must(t, os.Remove(ballast.Name()))
		folder := testkit.Value(os.Open(dir))
		must(t, errors.Join(folder.Sync(), folder.Close()))
	}
}

func TestARefusalNeedsNoRoomForASecondOutbox(t *testing.T) {
	t.Parallel()
	r := startRig(t, "")
	options := []callsign.Option{callsign.Name("desk"), callsign.OutboxFile(filepath.Join(mountTmpfs(t, "12m"), "outbox"))}
	c := connect(t, r.url, options...)
	must(t, c.PublishAsync(patient(t), []byte("oops")))
	must(t, c.Publish(patient(t), numbered(1)))
	wantError(t, c.Flush(patient(t)), callsign.ErrBadMessage)
	publish(t, c, 2, 3)
	must(t, c.Close(patient(t)))

	publish(t, connect(t, r.url, append(options, callsign.OutboxBytes(16<<20))...), 4, 4)
	wantNumbers(t, stored(t, r.url), span(1, 4))
}

func TestFilesThatExistWorkOnADiskWithNoRoomAtAll(t *testing.T) {
	t.Parallel()
	r, dir := startRig(t, ""), mountTmpfs(t, "10m")
	options := []callsign.Option{callsign.Name("desk"), callsign.OutboxFile(filepath.Join(dir, "outbox"))}
	bookmark := callsign.BookmarkFile(filepath.Join(dir, "bookmark"))
	c := connect(t, r.url, options...)
	subscribe(t, c, bookmark)
	must(t, c.Close(patient(t)))
	fillDisk(t, dir)

	for n := 1; n <= 2; n++ {
		c = connect(t, r.url, options...)
		must(t, c.PublishAsync(patient(t), []byte("oops")))
		wantNumbers(t, seqsOf(wantType[*callsign.RefusedError](t, c.Flush(patient(t))).Unstored), []int{n})
		publish(t, c, n, n)
		expect(t, subscribe(t, c, bookmark), n)
		must(t, c.Close(patient(t)))
	}
	_, err := callsign.Connect(patient(t), r.url, callsign.Name("desk"), callsign.OutboxFile(filepath.Join(dir, "another")))
	wantError(t, err, callsign.ErrFull)
}

func TestAnOutboxFileOfTheFirstReleaseWorksWithNoRoomToConvertIt(t *testing.T) {
	t.Parallel()
	r, dir := startRig(t, ""), mountTmpfs(t, "10m")
	path := filepath.Join(dir, "outbox")
	// The channel, the outbox's id and no refusal, before an empty ring.
	header := mapfile.Header{Magic: "callsign outbox 1\n", Name: "desk", Extra: []byte("\x07channel\x01\x00")}
	must(t, os.WriteFile(path, header.Encode(16+8<<20), 0o600))
	fillDisk(t, dir)
	for n := 1; n <= 2; n++ {
		c := connect(t, r.url, callsign.Name("desk"), callsign.OutboxFile(path))
		publish(t, c, n, n)
		must(t, c.Close(patient(t)))
	}
	wantNumbers(t, stored(t, r.url), span(1, 2))
}

func TestAFullCopyOnWriteDiskIsAnErrorAndThenPasses(t *testing.T) {
	t.Parallel()
	r, dir := startRig(t, ""), mountBtrfs(t)
	options := []callsign.Option{callsign.Name("desk"), callsign.OutboxFile(filepath.Join(dir, "outbox"))}
	bookmark := callsign.BookmarkFile(filepath.Join(dir, "bookmark"))
	c := connect(t, r.url, options...)
	sub := subscribe(t, c, bookmark)
	free := fillDisk(t, dir)

	// A few blocks may have come free again, so go on until the outbox has used them up.
	taken := 0
	var err error
	for err == nil && taken < 20_000 {
		err = c.PublishAsync(patient(t), padded(taken+1))
		if err == nil {
			taken++
		}
	}
	wantError(t, err, callsign.ErrFull)
	must(t, c.Flush(patient(t)))
	must(t, connect(t, r.url).Publish(patient(t), numbered(taken+1)))
	expect(t, sub, span(1, taken+1)...)
	if err := sub.Sync(patient(t)); err != nil {
		wantError(t, err, callsign.ErrFull)
	}

	free()
	publish(t, c, taken+2, taken+2)
	must(t, c.Close(patient(t)))
	expect(t, subscribe(t, connect(t, r.url, options...), bookmark), taken+2)
	wantNumbers(t, stored(t, r.url), span(1, taken+2))
}

// A page beyond the end of a file faults just as one does for which there is no room.
func TestAPageThatCannotBeWrittenIsAnError(t *testing.T) {
	t.Parallel()
	r, outbox, bookmark := startRig(t, ""), filepath.Join(t.TempDir(), "outbox"), filepath.Join(t.TempDir(), "bookmark")
	c := connect(t, r.url, callsign.Name("desk"), callsign.OutboxFile(outbox))
	sub := subscribe(t, c, callsign.BookmarkFile(bookmark))
	publish(t, c, 1, 1)
	contents := map[string][]byte{outbox: testkit.Value(os.ReadFile(outbox)), bookmark: testkit.Value(os.ReadFile(bookmark))}
	for path := range contents {
		must(t, os.Truncate(path, 0))
	}
	wantError(t, c.Publish(patient(t), numbered(9)), callsign.ErrFull)
	expect(t, sub, 1)
	wantError(t, sub.Sync(patient(t)), callsign.ErrFull)

	for path, content := range contents {
		must(t, os.WriteFile(path, content, 0o600))
	}
	publish(t, c, 2, 2)
	must(t, sub.Close(patient(t)))
	expect(t, subscribe(t, c, callsign.BookmarkFile(bookmark)), 2)
}
