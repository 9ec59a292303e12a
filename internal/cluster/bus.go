package cluster

import (
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/url"
	"strings"
	"sync/atomic"
	"time"

	natsd "github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"golang.org/x/time/rate"
)

const (
	// maxEntryBytes is far above a batch, and below what JetStream's files hold.
	maxEntryBytes = 30 << 20
	// maxPendingBytes may wait for our own connection. NATS does not apply it to a route,
	// which it drops only when its pings go unanswered (see congestion).
	maxPendingBytes = 256 << 20
	// catchUpBytes may be on their way to replicas that are behind, in front of heartbeats.
	catchUpBytes = longQueueBytes / 2
	startTimeout = 10 * time.Second
	// warningInterval spaces warnings whose cause repeats.
	warningInterval = 10 * time.Second
)

// A bus is the embedded NATS server, with JetStream, and our connection to it.
// Its only port is the one for the other nodes.
type bus struct {
	server *natsd.Server
	conn   *nats.Conn
	js     jetstream.JetStream
	log    *natsLog

	abstains bool // it runs without JetStream
}

func startBus(config Config, security *tls.Config) (*bus, error) {
	address, err := net.ResolveTCPAddr("tcp", config.Listen)
	if err != nil {
		return nil, portError{err}
	}
	setRaftTimers()
	server, err := natsd.NewServer(natsOptions(config, address, security))
	if err != nil {
		return nil, err
	}
	b := &bus{server: server, abstains: config.abstains, log: &natsLog{logger: config.Logger.With("part", "jetstream")}}
	b.log.strangers.Interval, b.log.otherReleases.Interval = warningInterval, warningInterval
	server.SetLoggerV2(b.log, false, false, false)
	if err := b.connect(); err != nil {
		b.close()
		return nil, err
	}
	return b, nil
}

func natsOptions(config Config, address *net.TCPAddr, security *tls.Config) *natsd.Options {
	// A node reads and writes its own replica of a stream, never another node's. A leader
	// that has been deposed unawares would refuse the next owner's batches.
	local := &natsd.SubjectPermission{Deny: []string{fmt.Sprintf(natsd.JSDirectMsgGetT, ">"), subjectPrefix + ">"}}
	options := &natsd.Options{
		ServerName: config.Node,
		Tags:       []string{nodeTag(config.Node)},
		DontListen: true,
		NoSigs:     true,
		JetStream:  !config.abstains,
		// The default is a share of what is free at the start. The broker guards the disk.
		JetStreamMaxStore:   1 << 60,
		StoreDir:            config.streamDir(),
		JetStreamMaxCatchup: catchUpBytes,
		SyncAlways:          true,
		MaxPayload:          maxEntryBytes,
		MaxPending:          maxPendingBytes,
		Cluster: natsd.ClusterOpts{
			Name:        "callsign",
			Port:        address.Port,
			TLSConfig:   security,
			TLSTimeout:  5,
			NoAdvertise: true,
			// With a pool, NATS gives Raft a connection of its own.
			PoolSize:     1,
			Compression:  natsd.CompressionOpts{Mode: natsd.CompressionOff},
			PingInterval: 2 * time.Second,
			MaxPingsOut:  3,
			Permissions:  &natsd.RoutePermissions{Import: local, Export: local},
		},
	}
	if address.IP != nil {
		options.Cluster.Host = address.IP.String()
	}
	for _, peer := range config.Peers {
		options.Routes = append(options.Routes, &url.URL{Scheme: "nats-route", Host: peer})
	}
	return options
}

func (b *bus) connect() (err error) {
	b.server.Start()
	if b.log.fatal.Load() != nil {
		return b.failure()
	}
	// NATS opens its routes once its client port is open, which is never. This
	// stands in for the goroutine that waits for that, and is counted as it.
	noClientPort := make(chan struct{})
	close(noClientPort)
	b.server.StartRouting(noClientPort)
	if b.log.fatal.Load() != nil {
		return portError{b.failure()}
	}
	if !b.server.ReadyForConnections(startTimeout) {
		return errors.New("the embedded NATS server did not start")
	}
	b.conn, err = nats.Connect("", nats.InProcessServer(b.server), nats.NoReconnect(), nats.Timeout(startTimeout),
		nats.ErrorHandler(func(_ *nats.Conn, _ *nats.Subscription, err error) { b.log.Warnf("%v", err) }))
	if err != nil {
		return err
	}
	b.js, err = jetstream.New(b.conn)
	return err
}

// findGroups gives each raftGroup its Raft node, once JetStream has started one.
func (b *bus) findGroups(meta *raftGroup, replicas map[string]*replica) {
	if b.abstains {
		return
	}
	if meta.raft() == nil {
		meta.node.Store(new(lookupRaftNode(b.server, metaGroup)))
	}
	lacking := map[string]*replica{}
	for _, r := range replicas {
		if r.stream.raft() == nil && b.server.JetStreamIsStreamAssigned(natsd.DEFAULT_GLOBAL_ACCOUNT, r.stream.name) {
			lacking[r.stream.name] = r
		}
	}
	if len(lacking) == 0 {
		return
	}
	info, err := b.server.Jsz(&natsd.JSzOptions{Account: natsd.DEFAULT_GLOBAL_ACCOUNT, Streams: true, RaftGroups: true})
	if err != nil {
		return // it is asked again
	}
	for _, account := range info.AccountDetails {
		for _, s := range account.Streams {
			if r := lacking[s.Name]; r != nil {
				r.stream.node.Store(new(lookupRaftNode(b.server, s.RaftGroup)))
				r.notify()
			}
		}
	}
}

// A portError is a failure to listen, for which JetStream's files are not to blame.
type portError struct{ error }

// failure returns why the bus has stopped working, or nil.
func (b *bus) failure() error {
	switch reason := b.log.fatal.Load(); {
	case reason != nil:
		return errors.New(*reason)
	case !b.abstains && !b.server.JetStreamEnabled():
		return errors.New("JetStream has shut itself down")
	case b.conn.IsClosed():
		return fmt.Errorf("the connection to JetStream is closed: %w", b.conn.LastError())
	}
	return nil
}

func (b *bus) close() {
	if b.conn != nil {
		b.conn.Close()
	}
	b.server.Shutdown()
	b.server.WaitForShutdown()
}

// natsLog passes on what the embedded server has to say. Its routine is of no
// interest, since the node reports what matters in Callsign's own terms.
type natsLog struct {
	logger                   *slog.Logger
	fatal                    atomic.Pointer[string]
	strangers, otherReleases rate.Sometimes
}

func (l *natsLog) Tracef(string, ...any) {}
func (l *natsLog) Debugf(string, ...any) {}
func (l *natsLog) Noticef(format string, args ...any) {
	l.logger.Debug("notice", "text", fmt.Sprintf(format, args...))
}
func (l *natsLog) Warnf(format string, args ...any) {
	l.logger.Debug("warning", "text", fmt.Sprintf(format, args...))
}

func (l *natsLog) Errorf(format string, args ...any) {
	text := fmt.Sprintf(format, args...)
	l.endReplicaOnFullDisk(text)
	switch {
	case strings.Contains(text, errHandedToLink.Error()):
	case strings.Contains(text, errOtherRelease.Error()), strings.Contains(text, "application protocol"):
		l.otherReleases.Do(func() {
			l.logger.Warn("a peer of another release was refused; stop all nodes, upgrade them all, and start them again", "text", text)
		})
	case strings.Contains(text, "certificate"):
		l.strangers.Do(func() {
			l.logger.Warn("a peer was refused; every node needs the same cluster secret", "text", text)
		})
	case strings.Contains(text, "connect to route"), isHangUp(text):
		l.logger.Debug("error", "text", text)
	default:
		l.logger.Warn("replication error", "text", text)
	}
}

// isHangUp reports whether a handshake failed only because the peer went away, as it
// does again and again behind a proxy whose node is down.
func isHangUp(text string) bool {
	return strings.Contains(text, "handshake error") &&
		(strings.HasSuffix(text, "EOF") || strings.HasSuffix(text, "connection reset by peer") || strings.HasSuffix(text, "broken pipe"))
}

// Fatalf must not exit: the server may be embedded in someone's program.
func (l *natsLog) Fatalf(format string, args ...any) {
	text := fmt.Sprintf(format, args...)
	l.fatal.CompareAndSwap(nil, &text)
}
