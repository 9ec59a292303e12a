// Package cluster keeps the channels of several servers in step.
//
// Consensus is JetStream's, in a NATS server that each node embeds. Every channel
// has a stream with a replica on each of its holders, and belongs to the node that leads
// that stream. The owner puts each batch of its log into the stream before it stores or
// acknowledges it. The other holders read the stream into their own logs, and all nodes
// pass their clients through to the owner, each on a connection of its own (see links).
//
// Safety does not rest on there being one owner at a time. Each entry names the
// batch that it follows, and every node ignores one that does not fit (see
// broker.Channel.Follow). Beats between the nodes start elections (see raftGroup), carry
// the owner's lease (see backing) and the layout, keep a node from taking over while another
// has batches that it lacks, and tell a node when it may delete files or vote again (see guard).
package cluster

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"

	"github.com/callsign-mq/callsign/internal/broker"
)

// Config describes a node.
type Config struct {
	Node   string
	Listen string
	Peers  []string // the addresses of the nodes, this one's included
	Secret string
	Data   string // the server's data folder
	Logger *slog.Logger
	// MaxLinks returns how many sockets to other nodes may be open, besides the routes.
	MaxLinks func() int

	abstains bool // the bus runs without JetStream, so the node has no vote
	level    int  // zero for this release's featureLevel
}

const streamDirName = "cluster"

func (c Config) streamDir() string { return filepath.Join(c.Data, streamDirName) }

// CheckAlone refuses a node's data folder to a server that has no cluster. Its
// copies may lag, and whatever it stored would be lost on its return.
func CheckAlone(data string) error {
	dir := Config{Data: data}.streamDir()
	if _, err := os.Stat(dir); err == nil {
		return fmt.Errorf("the data folder belongs to a cluster; configure the cluster block, or, to leave the cluster for good, remove %q", dir)
	}
	return nil
}

// A Node is one server's part in a cluster.
type Node struct {
	config   Config
	security *tls.Config // for NATS
	broker   *broker.Broker
	passed   http.Handler // serves the requests that other nodes pass to this one
	roster   *roster
	standing standing
	watch    watch
	links    *links
	uploads  *uploadQueue
	client   *http.Transport // reaches a node by its name, over links

	stopLinks   func()
	linkWarning rate.Sometimes

	replicas atomic.Pointer[map[string]*replica]
	meta     atomic.Pointer[raftGroup] // JetStream's own; nil until the node has had a bus
	stored   *layout                   // the last that is on disk; only the supervising goroutine uses it

	urgent signal // has the next beat leave at once
	beaten signal // at each of this node's beats

	running context.Context
	stop    context.CancelFunc
	done    sync.WaitGroup
}

// New returns the node for a broker that was opened as Replicated.
func New(config Config, b *broker.Broker) (*Node, error) {
	security, err := mutualTLS(config.Secret)
	if err != nil {
		return nil, err
	}
	stored, err := readLayout(config)
	if err != nil {
		return nil, err
	}
	config.level = cmp.Or(config.level, featureLevel)
	n := &Node{config: config, broker: b, stored: stored, roster: newRoster(config.Node, len(config.Peers), stored)}
	n.links = newLinks(config, security, n.roster, n.exchangeBeats)
	n.uploads = newUploadQueue(maxLargeUploads, uploadStall)
	n.security = sharePort(security, n.links.accept)
	n.linkWarning.Interval = warningInterval
	n.client = &http.Transport{DialContext: n.dial, DisableCompression: true, MaxIdleConnsPerHost: 64, IdleConnTimeout: time.Minute}
	n.replicas.Store(&map[string]*replica{})
	n.running, n.stop = context.WithCancel(context.Background())
	return n, nil
}

// Start joins the cluster, and does not wait for the other nodes. The handler
// serves the clients that they pass through.
func (n *Node) Start(passed http.Handler) error {
	n.passed = passed
	bus, err := n.firstBus()
	if errors.As(err, new(portError)) {
		return fmt.Errorf("listen for the cluster on %q: %w", n.config.Listen, err)
	}
	n.stopLinks = n.links.start(n.linkHandler())
	n.done.Go(func() { n.run(bus, err) })
	return nil
}

// Close hands this node's channels to the others, and leaves the cluster.
func (n *Node) Close() {
	n.stop()
	n.done.Wait()
	n.stopLinks()
	n.client.CloseIdleConnections()
}
