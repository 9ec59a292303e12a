// Package datafolder tests the care of a data folder through the real server and
// the real commands: old folders, flipped bits, verify, salvage, backup and restore.
package datafolder

import (
	"bytes"
	"context"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/callsign-mq/callsign"
	"github.com/callsign-mq/callsign/internal/ops/cli"
	"github.com/callsign-mq/callsign/internal/testing/disktest"
	"github.com/callsign-mq/callsign/internal/testing/testkit"
	"github.com/callsign-mq/callsign/server"
)

// patience bounds every wait. Only a broken program makes a test reach it.
const patience = time.Minute

var must = testkit.Must

type result struct {
	status         int
	stdout, stderr string
}

func run(t *testing.T, stdin string, args ...string) result {
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	var stdout, stderr bytes.Buffer
	status := cli.Run(ctx, args, strings.NewReader(stdin), &stdout, &stderr)
	return result{status, stdout.String(), stderr.String()}
}

// want checks a command's exit status, and that it printed each phrase.
func (r result) want(t *testing.T, status int, phrases ...string) string {
	t.Helper()
	all := r.stdout + r.stderr
	if r.status != status {
		t.Fatalf("exit status %d, want %d:\n%s", r.status, status, all)
	}
	for _, phrase := range phrases {
		if !strings.Contains(all, phrase) {
			t.Fatalf("the output lacks %q:\n%s", phrase, all)
		}
	}
	return r.stdout
}

// A logBook keeps a server's log, and calls damaged once that tells of damage.
type logBook struct {
	mu      sync.Mutex
	text    strings.Builder
	damaged func()
}

func (l *logBook) Write(p []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.text.Write(p)
	if l.damaged != nil && bytes.Contains(p, []byte("is damaged")) {
		l.damaged()
	}
	return len(p), nil
}

func (l *logBook) String() string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.String()
}

func options(config, data string, log *logBook) server.Options {
	return server.Options{Config: config, Data: data, Listen: "127.0.0.1:0", Logger: slog.New(slog.NewTextHandler(log, nil))}
}

func start(t *testing.T, config, data string) *server.Server {
	t.Helper()
	return server.StartTestWith(t, options(config, data, new(logBook)))
}

func connect(t *testing.T, url, name string) *callsign.Client {
	t.Helper()
	c, err := callsign.Connect(t.Context(), url, callsign.Name(name))
	must(t, err)
	t.Cleanup(func() { hangUp(c) })
	return c
}

// hangUp closes a client without waiting for a server that may be gone.
func hangUp(c *callsign.Client) {
	ctx, cancel := context.WithTimeout(context.Background(), 20*time.Millisecond)
	defer cancel()
	_ = c.Close(ctx) // the tests have waited for all that counts
}

// readFolder returns a folder's files by their paths within it.
func readFolder(t *testing.T, dir string) disktest.Files {
	t.Helper()
	files := disktest.Files{}
	for path, content := range disktest.ReadFiles(t, vfs.Default, dir) {
		within, err := filepath.Rel(dir, path)
		must(t, err)
		files[filepath.ToSlash(within)] = content
	}
	return files
}

func writeFolder(t *testing.T, dir string, files disktest.Files) string {
	t.Helper()
	for path, content := range files {
		path = filepath.Join(dir, path)
		must(t, os.MkdirAll(filepath.Dir(path), 0o700))
		must(t, os.WriteFile(path, []byte(content), 0o600))
	}
	return dir
}
