//go:build linux

package main

import (
	"context"
	"crypto/rand"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"github.com/callsign-mq/callsign"
	"github.com/callsign-mq/callsign/internal/base/message"
	"github.com/callsign-mq/callsign/internal/ops/admin"
	"github.com/callsign-mq/callsign/internal/ops/cli"
	"github.com/callsign-mq/callsign/internal/ops/load"
)

// asCallsign is the callsign program, with a CPU profile on request.
func asCallsign(args []string) {
	profileOnSignal()
	os.Args = append(os.Args[:1], args...)
	os.Exit(cli.Main())
}

const (
	// defaults trims the log to 1 GiB, while the peers keep every message.
	defaults = "channels: {channel: {}}\n"
	// keepAll is for works that read or compact more history than that.
	keepAll = "channels: {channel: {retain: {size: 1TiB}}}\n"
)

type callsignSystem struct {
	load.Callsign
	t     *trial
	nodes []node
	at    int // the node that clients connect to
}

// A node is one server process, across restarts.
type node struct {
	*proc
	port   int
	config string // the file
	data   string
}

func startCallsign(t *trial) system {
	s := startCallsignWith(t, defaults)
	switch t.mode {
	case "eFTL":
		return eftlSystem{s}
	case "MQTT":
		return s.overMQTT()
	}
	return s
}

func startCallsignWith(t *trial, config string) *callsignSystem {
	s := &callsignSystem{t: t, nodes: make([]node, max(1, t.nodes))}
	t.sys = s
	secret := rand.Text()
	peers := make([]string, len(s.nodes))
	for i := range peers {
		peers[i] = loopback(freePort())
	}
	for i := range s.nodes {
		dir := filepath.Join(tempDir, fmt.Sprint("n", i))
		s.nodes[i] = node{port: freePort(), config: dir + ".yaml", data: dir}
		text := fmt.Sprintf("listen: %s\ndata: %q\n%s", loopback(s.nodes[i].port), dir, config)
		if len(s.nodes) > 1 {
			text += fmt.Sprintf("cluster: {node: n%d, listen: %q, peers: [\"%s\"], secret: %s}\n",
				i, peers[i], strings.Join(peers, `", "`), secret)
		}
		check(os.WriteFile(s.nodes[i].config, []byte(text), 0o600))
		s.at = i
		s.boot()
	}
	s.connectTo(0)
	if len(s.nodes) > 1 {
		s.connectTo(s.awaitOwner())
	}
	return s
}

// awaitOwner returns the channel's owner once every node is ready.
func (s *callsignSystem) awaitOwner() (owner int) {
	for _, n := range s.nodes {
		await(func() bool {
			time.Sleep(20 * time.Millisecond)
			response, err := http.Get("http://" + loopback(n.port) + "/readyz")
			check(err)
			defer response.Body.Close()
			return response.StatusCode == http.StatusOK
		})
	}
	await(func() bool {
		_, err := fmt.Sscanf(must(s.admin().Status(ctx)).Cluster.Channels["channel"].Owner, "n%d", &owner)
		return err == nil
	})
	return owner
}

func (s *callsignSystem) admin() *admin.Client {
	return &admin.Client{Servers: []*url.URL{{Scheme: "http", Host: s.address()}}, Channel: "channel"}
}

// command returns a command line of the callsign program.
func (s *callsignSystem) command(args ...string) []string {
	if s.t.Callsign != "" {
		return append([]string{s.t.Callsign}, args...)
	}
	return append([]string{must(os.Executable()), "as-callsign"}, args...)
}

func (s *callsignSystem) boot() {
	n, profile := &s.nodes[s.at], ""
	if s.t.Callsign == "" {
		profile = s.t.profile("server")
		os.Remove(profile + unfinished)
	}
	n.proc = spawnWithStderr(s.t.stderr, []string{profileVariable + "=" + profile}, s.command("serve", "--config", n.config)...)
	n.profile = profile
	awaitPort(n.port)
}

func (s *callsignSystem) connectTo(node int) {
	s.at = node
	s.URL = "ws://" + s.address() + "/channel"
}

func (s *callsignSystem) address() string { return loopback(s.nodes[s.at].port) }

func (s *callsignSystem) server() *proc { return s.nodes[s.at].proc }

func (s *callsignSystem) version() string {
	command := s.command("--version")
	words := strings.Fields(string(must(exec.Command(command[0], command[1:]...).Output())))
	return words[len(words)-1]
}

func (s *callsignSystem) checkStored(n int) { s.readBack(n, func(int, []byte) {}) }

// readBack reads as much of the log's end as is sure to stay within retention.
func (s *callsignSystem) readBack(n int, visit func(index int, body []byte)) {
	const retainedBytes, mostOverhead = 1 << 30, 64
	c, from := must(s.Connect(ctx, "checker")), callsign.FromStart()
	next := max(0, n-retainedBytes/(max(s.t.job.Size, smallMessage)+mostOverhead))
	if next > 0 {
		bookmark := firstBookmark(c)
		bookmark.Position = message.Position(next) // they count from 1, so this is the one before
		from = callsign.FromBookmark(bookmark)
	}
	sub := must(c.Subscribe(ctx, from))
	// It ends with a short silence after n messages, or a long one before.
	for before := -1; next > before; {
		before = next
		silence := 10 * time.Second
		if next >= n {
			silence = 20 * time.Millisecond
		}
		reading, stop := context.WithTimeout(ctx, silence)
		for m, err := range sub.Messages(reading) {
			if err == nil {
				visit(next, m.Body)
				next++
				if next == n {
					stop()
				}
			} else if reading.Err() == nil {
				check(err)
			}
		}
		stop()
	}
	checkCount("messages stored", next, n)
}

func firstBookmark(c *callsign.Client) (first callsign.Bookmark) {
	sub := must(c.Subscribe(ctx, callsign.FromStart(), callsign.Window(1)))
	for m, err := range sub.Messages(ctx) {
		check(err)
		first = m.Bookmark()
		break
	}
	check(sub.Close(ctx))
	return first
}
