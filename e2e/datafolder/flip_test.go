package datafolder

import (
	"context"
	"flag"
	"fmt"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/callsign-mq/callsign/internal/testing/disktest"
	"github.com/callsign-mq/callsign/server"
)

var (
	flips     = flag.Int("flips", 40, "how many single bits to flip")
	firstFlip = flag.Int("first-flip", 0, "the seed of the first flip")
)

// Each flip picks a file, and then a bit before the zeros that end it. Half are in
// the folder of a server that was killed, half in that of one that was stopped.
func TestAFlippedBitLeavesTheDataWholeOrIsReported(t *testing.T) {
	f := loadFixture(t, currentFixture)
	stopped := writeFolder(t, t.TempDir(), f.data)
	must(t, start(t, lasting, stopped).Close())
	folders := []disktest.Files{f.data, readFolder(t, stopped).Without("reserve")}

	outcomes := map[string]int{}
	for seed := *firstFlip; seed < *firstFlip+*flips; seed++ {
		rng, files := disktest.Rand(seed), folders[seed%2]
		paths, path := files.Paths(""), ""
		for files[path] == "" {
			path = paths[rng.IntN(len(paths))]
		}
		offset := rng.IntN(min(len(strings.TrimRight(files[path], "\x00"))+64, len(files[path])))
		t.Run(fmt.Sprint("seed=", seed), func(t *testing.T) {
			defer func() {
				if t.Failed() {
					t.Logf("the flip was in %s at %d", path, offset)
				}
			}()
			outcomes[judge(t, f, files.Flipped(path, offset, rng.IntN(8)), path)]++
		})
	}
	t.Logf("outcomes: %v", outcomes)
}

// judge holds verify, the server and salvage to account for damage in one file.
func judge(t *testing.T, f fixture, files disktest.Files, path string) string {
	served, mended := writeFolder(t, t.TempDir(), files), writeFolder(t, t.TempDir(), files)
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	log := &logBook{damaged: cancel}
	var got string
	srv, err := server.Start(options(lasting, served, log))
	if err == nil {
		got, err = transcribe(ctx, srv.URL("orders"), f.token)
		_ = srv.Close() // it may report the damage again
	}
	if err == nil && got != f.transcript || !strings.HasPrefix(f.transcript, got) {
		t.Fatalf("clients saw a gap or a changed message (%v):\n%s", err, got)
	}
	if report := fmt.Sprint(err, log); err != nil && !strings.Contains(report, filepath.Base(path)) {
		t.Fatalf("the server does not name the file:\n%s", report)
	}

	verified := run(t, "", "verify", "--data", mended)
	if verified.status == 0 && err == nil {
		return "whole"
	}
	verified.want(t, 1, strconv.Quote(filepath.Join(mended, path))+" is damaged")
	run(t, "", "salvage", "--data", mended).want(t, 0, filepath.Base(path))
	run(t, "", "verify", "--data", mended).want(t, 0)
	publish(t, connect(t, start(t, lasting, mended).URL("orders"), "newcomer"), lastMessage)
	switch {
	case srv == nil:
		return "reported at start"
	case err != nil:
		return "reported when read"
	}
	return "whole, and reported by verify"
}
