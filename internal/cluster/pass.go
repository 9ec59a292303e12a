package cluster

import (
	"cmp"
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"net/http/httputil"
	"time"

	"github.com/callsign-mq/callsign/internal/edge"
)

const (
	// clientHeader has the address of the client whose request a node passes on.
	// A request without it is a node's own.
	clientHeader = "Callsign-Client"
	// ownerWait is how long a client is kept waiting for an election.
	ownerWait = 10 * time.Second
	// replyTimeout is how long a client may leave a piece of the owner's reply unread.
	replyTimeout = time.Minute
)

// owner returns the node that owns a channel, if one is known.
func (n *Node) owner(channelName string) string {
	if ch := n.broker.Channel(channelName); ch != nil && ch.Leading() {
		return n.config.Node
	}
	node, _ := n.roster.best(channelName, isOwner)
	return node
}

// elsewhere returns the other node that owns a channel. It waits for an owner
// while one can be elected. With an empty result this node answers the client,
// if only to send it away.
func (n *Node) elsewhere(ctx context.Context, channelName string) string {
	var deadline <-chan time.Time
	for {
		news, r := n.roster.news.next(), (*n.replicas.Load())[channelName]
		owner := n.owner(channelName)
		switch {
		case owner == n.config.Node:
			return ""
		case owner != "" || r == nil || r.channel.Halted() || !n.roster.hasMajority(r.holders()):
			return owner
		case deadline == nil:
			deadline = time.After(ownerWait)
		}
		select {
		case <-news:
			continue
		case <-deadline:
		case <-ctx.Done():
		case <-n.running.Done():
		}
		return ""
	}
}

// dial opens a connection to the node whose name is the address's host.
func (n *Node) dial(ctx context.Context, _, address string) (net.Conn, error) {
	node, _, err := net.SplitHostPort(address)
	if err != nil {
		return nil, err
	}
	conn, err := n.links.dial(ctx, node)
	if err != nil && !errors.Is(err, context.Canceled) && n.roster.reaches(node) {
		n.linkWarning.Do(func() { n.config.Logger.Warn("cannot open a connection to another node", "error", err) })
	}
	return conn, err
}

// A route takes clients' requests to another node.
type route struct {
	client *http.Transport
	node   string
}

func (to route) RoundTrip(r *http.Request) (*http.Response, error) {
	if to.node == "" {
		return nil, errors.New("the channel has no owner now")
	}
	r = r.Clone(r.Context())
	r.URL.Scheme, r.URL.Host = "http", to.node
	r.Header.Set(clientHeader, cmp.Or(r.RemoteAddr, "unknown"))
	return to.client.RoundTrip(r)
}

// Pass has a channel's owner answer a request. It reports false, and does nothing,
// if that is for this node to do.
func (n *Node) Pass(w http.ResponseWriter, r *http.Request, channelName string) bool {
	owner := n.elsewhere(r.Context(), channelName)
	if owner != "" && r.ContentLength >= largeUploadBytes {
		done := n.uploads.await(r.Context())
		defer done()
		owner = n.elsewhere(r.Context(), channelName)
	}
	if owner == "" {
		return false
	}
	proxy := httputil.ReverseProxy{
		Rewrite:       func(*httputil.ProxyRequest) {},
		Transport:     route{n.client, owner},
		FlushInterval: -1,
		ErrorLog:      silence,
		ErrorHandler: func(w http.ResponseWriter, _ *http.Request, _ error) {
			w.Header().Set("Retry-After", "1")
			http.Error(w, lostOwner, http.StatusServiceUnavailable)
		},
	}
	client := http.NewResponseController(w)
	if r.Body != http.NoBody {
		r = r.WithContext(r.Context()) // a copy, since net/http looks at its own body afterwards
		r.Body = &pacedBody{ReadCloser: r.Body, client: client}
	}
	reply := timedReply{w, client}
	proxy.ServeHTTP(reply, r)
	reply.extend() // for what net/http has yet to write
	return true
}

// A timedReply fails if the client stops reading it.
type timedReply struct {
	http.ResponseWriter
	client *http.ResponseController
}

func (w timedReply) extend() {
	_ = w.client.SetWriteDeadline(time.Now().Add(replyTimeout)) // on a closed socket the write fails too
}

func (w timedReply) Write(p []byte) (int, error) {
	w.extend()
	return w.ResponseWriter.Write(p)
}

// Unwrap is for http.ResponseController.
func (w timedReply) Unwrap() http.ResponseWriter { return w.ResponseWriter }

// A pacedBody is a request's body that is read as fast as the owner takes it. The
// time for which the owner makes the client wait does not count against the client.
type pacedBody struct {
	io.ReadCloser
	client *http.ResponseController
	ended  bool
}

func (b *pacedBody) Read(p []byte) (int, error) {
	if !b.ended {
		_ = b.client.SetReadDeadline(time.Now().Add(edge.RequestTimeout)) // on a closed socket the read fails too
	}
	n, err := b.ReadCloser.Read(p)
	b.ended = err != nil
	return n, err
}

const lostOwner = "the channel's owner cannot be reached; try again"

// linkHandler serves other nodes: their clients, and their calls for a copy.
func (n *Node) linkHandler() http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		r.RemoteAddr = r.Header.Get(clientHeader)
		if r.RemoteAddr != "" {
			n.passed.ServeHTTP(w, r)
			return
		}
		if r.URL.RawQuery == probeQuery {
			serveProbe(w)
			return
		}
		n.serveCopy(w, r)
	})
}
