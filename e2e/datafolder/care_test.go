package datafolder

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/callsign-mq/callsign"
)

func numbered(first, last int) (bodies []string) {
	for n := first; n <= last; n++ {
		bodies = append(bodies, fmt.Sprintf(`{"n":%d}`, n))
	}
	return bodies
}

func asLines(bodies ...[]string) (text string) {
	for _, list := range bodies {
		text += strings.Join(list, "\n") + "\n"
	}
	return text
}

func desk(t *testing.T, url string, count int) result {
	return run(t, "", "sub", "--url", url, "--name", "desk", "--durable", "all", "--count", fmt.Sprint(count))
}

func TestSalvageListsWhatIsLostAndTheSubscriberIsTold(t *testing.T) {
	data := t.TempDir()
	srv := start(t, "", data)
	desk(t, srv.URL("channel"), 0).want(t, 0)
	feeder := connect(t, srv.URL("channel"), "feeder")
	publish(t, feeder, numbered(1, 9)...)
	run(t, "", "verify", "--data", data).want(t, 1, "stop the server first")
	must(t, errors.Join(feeder.Close(t.Context()), srv.Close()))
	run(t, "", "verify", "--data", data).want(t, 0, `"channel": sound, with 9 messages`)
	run(t, "", "salvage", "--data", data).want(t, 0, `"channel": sound, left alone`)

	files := readFolder(t, data)
	segment := files.Paths("channels/channel/log/0")[0]
	offset := strings.Index(files[segment], `{"n":5}`) + 5
	files = files.Flipped(segment, offset, 1)
	writeFolder(t, data, files)
	alone := filepath.Join(t.TempDir(), "callsign.yaml")
	must(t, os.WriteFile(alone, []byte("channels: {channel: {}}"), 0o600))
	run(t, "", "serve", "--config", alone, "--data", data, "--listen", "127.0.0.1:0").want(t, 1, filepath.Base(segment), "is damaged at offset", "salvage")
	refused := readFolder(t, data)
	for _, path := range files.Paths("channels/channel/") {
		if refused[path] != files[path] {
			t.Errorf("the refused start changed %s", path)
		}
	}

	var report struct {
		Messages int
		Damage   []struct {
			File   string
			Offset int
		}
	}
	lines := run(t, "", "verify", "--data", data, "--json").want(t, 1, "callsign salvage")
	must(t, json.NewDecoder(strings.NewReader(lines)).Decode(&report))
	if d := report.Damage; report.Messages != 8 || len(d) != 1 || d[0].File != filepath.Join(data, segment) || d[0].Offset > offset || d[0].Offset < offset-200 {
		t.Errorf("the flip at %d is reported as %+v", offset, report)
	}
	run(t, "", "salvage", "--data", data, "--dry-run", "--json").want(t, 0, `"lost":[{"first":5,"last":5,`)
	if !maps.Equal(refused, readFolder(t, data)) {
		t.Error("verify or a dry run changed the folder")
	}

	const loss = "lost: up to 1 message, at positions 5 to 5"
	run(t, "", "salvage", "--data", data).want(t, 0, loss, `"map": sound`)
	kept := readFolder(t, filepath.Join(data, "damaged"))
	if paths := kept.Paths(""); len(paths) != 2 || kept[paths[0]] != files[segment] || !strings.Contains(kept[paths[1]], loss) {
		t.Errorf("kept %q; want the damaged file and the report", paths)
	}

	url := start(t, "", data).URL("channel")
	run(t, asLines(numbered(1, 10)), "pub", "--url", url, "--name", "feeder", "--first-seq", "1", "--json").want(t, 0, `"stored":1,"duplicates":9`)
	if got := desk(t, url, 9).want(t, 0, "1 message"); got != asLines(numbered(1, 4), numbered(6, 10)) {
		t.Errorf("the durable has:\n%s", got)
	}
}

func TestABackupUnderLoadRestoresInANewEpoch(t *testing.T) {
	const config = "channels: {channel: {retain: {size: 1MiB}}}" // so that segments come and go
	srv := start(t, config, t.TempDir())
	url := srv.URL("channel")
	run(t, "", "sub", "--url", url, "--name", "desk", "--durable", "all", "--match", `{"n":true}`, "--count", "0").want(t, 0)
	feeder := connect(t, url, "feeder")
	var acked atomic.Int64
	var done atomic.Bool
	var load sync.WaitGroup
	warm := make(chan struct{})
	load.Go(func() {
		pad := []byte(`{"pad":"` + strings.Repeat("x", 50_000) + `"}`)
		for n := 1; !done.Load(); n++ {
			if err := errors.Join(feeder.PublishAsync(t.Context(), pad), feeder.Publish(t.Context(), []byte(numbered(n, n)[0]))); err != nil {
				t.Error(err)
			}
			if acked.Add(1) == 100 {
				close(warm)
			}
		}
	})
	<-warm
	file, before := filepath.Join(t.TempDir(), "backup.tar"), acked.Load()
	backedUp := run(t, "", "backup", "--url", url, file)
	done.Store(true)
	load.Wait()
	backedUp.want(t, 0)

	future, err := feeder.Subscribe(t.Context(), callsign.FromNow())
	must(t, err)
	publish(t, feeder, `{}`)
	var bookmark string
	for m, err := range future.Messages(t.Context()) {
		must(t, err)
		bookmark = m.Bookmark().String()
		break
	}

	data := filepath.Join(t.TempDir(), "new")
	whole, err := os.ReadFile(file)
	must(t, err)
	run(t, string(whole[:len(whole)/2]), "restore", "--data", data, "-").want(t, 1, "cut short")
	run(t, "", "serve", "--data", data, "--listen", "127.0.0.1:0").want(t, 1, "has not finished")
	run(t, "", "restore", "--check", file).want(t, 0, "whole")
	run(t, "", "restore", "--data", data, file).want(t, 0)
	run(t, "", "restore", "--data", data, file).want(t, 1, "not empty")
	run(t, "", "verify", "--data", data).want(t, 0)

	// The feeder's number and the durable agree, and have all that was acknowledged.
	url = start(t, config, data).URL("channel")
	feeder = connect(t, url, "feeder")
	stored := int(feeder.NextSeq()-1) / 2
	publish(t, feeder, numbered(stored+1, int(acked.Load())*2+10)...)
	if got := desk(t, url, stored+1).want(t, 0); stored < int(before) || got != asLines(numbered(1, stored+1)) {
		t.Errorf("%d were acknowledged before the backup; it has %d by the feeder's number, and the durable has:\n%s", before, stored, got)
	}
	// The new log has passed the old bookmark's position, with other messages.
	run(t, "", "sub", "--url", url, "--from", bookmark, "--count", "1").want(t, 1, "restored")
}

func TestCommandsNeverMakeAFolderToLookAt(t *testing.T) {
	dir := t.TempDir()
	config := filepath.Join(writeFolder(t, dir, map[string]string{"callsign.yaml": "data: typo\n"}), "callsign.yaml")
	for _, command := range []string{"verify", "salvage"} {
		run(t, "", command, "--config", config).want(t, 1, "typo", "no Callsign server has stored anything there")
	}
	if _, err := os.Stat(filepath.Join(dir, "typo")); err == nil {
		t.Error("the folder was made")
	}
}
