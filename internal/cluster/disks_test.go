//go:build linux

package cluster_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/callsign-mq/callsign"
	"github.com/callsign-mq/callsign/internal/testing/chaos"
	"github.com/callsign-mq/callsign/internal/testing/history"
	"github.com/callsign-mq/callsign/internal/testing/testkit"
	"github.com/callsign-mq/callsign/internal/testing/testproc"
)

const mib = 1 << 20

// startOnDisks starts a node on a file system of each size, in MiB.
func startOnDisks(t *testing.T, config string, sizes ...int) *nodes {
	c := newNodes(t, len(sizes), config)
	for i, n := range c.all {
		n.disk = t.TempDir()
		if err := syscall.Mount("tmpfs", n.disk, "tmpfs", 0, fmt.Sprintf("size=%dm", sizes[i])); err != nil {
			t.Skipf("cannot mount a tmpfs, which takes root: %v", err)
		}
		t.Cleanup(func() { testkit.Must(t, syscall.Unmount(n.disk, syscall.MNT_DETACH)) })
		n.Data = filepath.Join(n.disk, "data")
	}
	c.start()
	return c
}

// fill has another program take all of a node's disk but for some bytes.
func (n *node) fill(t *testing.T, leaving int64) (release func()) {
	file, err := os.CreateTemp(n.disk, "another program")
	testkit.Must(t, err)
	defer file.Close()
	for size := int64(0); ; size += mib / 4 {
		var usage syscall.Statfs_t
		testkit.Must(t, syscall.Statfs(n.disk, &usage))
		if int64(usage.Bavail)*usage.Bsize <= leaving || syscall.Fallocate(int(file.Fd()), 0, size, mib/4) != nil {
			return func() { testkit.Must(t, os.Remove(file.Name())) }
		}
	}
}

// loseDisk kills a node and empties its data folder.
func (n *node) loseDisk(t *testing.T) {
	n.Kill()
	testkit.Must(t, os.RemoveAll(n.Data))
}

// snapshot copies a node's data folder as a snapshot of its machine would. The result
// kills the node and puts the copy back.
func (n *node) snapshot(t *testing.T) (rollBack func()) {
	saved := t.TempDir()
	n.Signal(syscall.SIGSTOP)
	testproc.Eventually(t, "the files to stand still", func() bool {
		return os.RemoveAll(saved) == nil && os.CopyFS(saved, os.DirFS(n.Data)) == nil
	})
	n.Signal(syscall.SIGCONT)
	return func() {
		n.loseDisk(t)
		testkit.Must(t, os.CopyFS(n.Data, os.DirFS(saved)))
	}
}

// damageCopy kills a node and spoils the manifest of its log.
func (n *node) damageCopy(t *testing.T) { n.damageCopyOf(t, "channel") }

func (n *node) damageCopyOf(t *testing.T, channel string) {
	n.Kill()
	flipBitAt(t, filepath.Join(n.Data, "channels", channel, "log", "manifest"), 20)
}

// halted reports whether /readyz says that messages may be gone.
func (n *node) halted() bool {
	response, err := (&http.Client{Timeout: 5 * time.Second}).Get("http://" + n.Addr + "/readyz")
	if err != nil {
		return false
	}
	defer response.Body.Close()
	text, _ := io.ReadAll(response.Body) // a broken answer does not say so
	return strings.Contains(string(text), "may be gone")
}

// A backlog is messages for a durable that is read only when the test says so. The
// history checker judges it, and it may be refused for want of room.
type backlog struct {
	c       *nodes
	history *history.History
	feed    *history.Feed
	process *history.Process
	client  *callsign.Client
	unread  map[history.ID]bool
}

func (c *nodes) newBacklog() *backlog {
	b := &backlog{c: c, history: history.New(), unread: map[history.ID]bool{}}
	b.feed = b.history.Feed("backlog", history.Standard, "")
	createDurable(c.t, c.owner(c.all[0], nil).Server)
	b.feed.Created()
	b.logOn()
	return b
}

func (b *backlog) logOn() {
	b.process = b.history.Process("loader")
	welcomed := b.process.Logon()
	b.client = b.c.connect("loader", b.c.urls()...)
	welcomed()
}

// try publishes one message.
func (b *backlog) try(ctx context.Context, size int) error {
	m := b.process.Next("a", size)
	err := b.client.Publish(ctx, m.Body)
	if err == nil {
		b.history.Stored(m.ID)
		b.unread[m.ID] = true
	} else if errors.Is(err, callsign.ErrFull) {
		b.history.Refused(m.ID)
	}
	return err
}

// add publishes messages, none of which may be refused.
func (b *backlog) add(count, size int) {
	b.c.t.Helper()
	for range count {
		testkit.Must(b.c.t, b.try(b.c.context(), size))
	}
}

// resume waits until a message is stored.
func (b *backlog) resume(size int) {
	b.c.t.Helper()
	testproc.Eventually(b.c.t, "publishing to resume", func() bool {
		err := b.try(b.c.context(), size)
		if !errors.Is(err, callsign.ErrFull) {
			testkit.Must(b.c.t, err)
		}
		return slowly(err == nil)
	})
}

// drain reads and acknowledges all that is stored. It ends with the newest message.
func (b *backlog) drain() {
	t := b.c.t
	t.Helper()
	var newest history.ID
	for id := range b.unread {
		newest = max(newest, id)
	}
	client := b.c.connect("desk", b.c.urls()...)
	sub, err := client.Subscribe(b.c.context(), callsign.Durable("d"))
	testkit.Must(t, err)
	reader := b.feed.Reader()
	for m, err := range sub.Messages(b.c.context()) {
		testkit.Must(t, err)
		m.Ack()
		if chaos.Deposited(m.Body) {
			continue
		}
		delete(b.unread, reader.Delivered(m.Body, m.Bookmark().Position))
		if !b.unread[newest] {
			break
		}
	}
	testkit.Must(t, client.Close(b.c.context()))
}

// finish fails the test unless the channel works and has kept every promise.
func (b *backlog) finish() history.Totals {
	b.c.t.Helper()
	b.history.Calm()
	b.logOn() // after a loss, the old client would fail before the checker could name it
	b.resume(100)
	b.drain()
	testkit.Must(b.c.t, b.history.Check())
	return b.history.Totals()
}
