package cluster

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/callsign-mq/callsign/internal/broker"
)

const (
	// copyStall ends a copy's request on which nothing moves. Its source may first have to
	// wait for a compaction.
	copyStall = time.Minute
	// leastRest spares a copy many short sleeps.
	leastRest = 10 * time.Millisecond
	// nodeHeader names the node that asks for a copy.
	nodeHeader = "Callsign-Node"
)

// copyProgress returns how many bytes of the channel have come from other nodes, of about
// how many. Both are zero unless the replica is catching up in that way.
func (r *replica) copyProgress() (done, total int64) { return r.channel.CopyProgress() }

// source returns the way to another node's copy.
func (r *replica) source(ctx context.Context, node string) broker.Source {
	return broker.Source{Node: node, Ask: func(request io.Reader) (io.ReadCloser, error) {
		reply, err := r.node.askNode(ctx, node, r.channel.Name(), request)
		if err != nil {
			return nil, err
		}
		return &restingReader{ReadCloser: reply}, nil
	}}
}

// askNode has another node's serveCopy answer a request or, without one, send a backup
// of the channel.
func (n *Node) askNode(ctx context.Context, node, channelName string, request io.Reader) (io.ReadCloser, error) {
	ctx, cancel := context.WithCancelCause(ctx)
	reply := &watchedReply{ctx: ctx, cancel: cancel}
	reply.stall = time.AfterFunc(copyStall, func() { cancel(fmt.Errorf("the node has sent nothing for %v", copyStall)) })
	defer reply.stall.Stop()
	method := http.MethodPost
	if request == nil {
		method = http.MethodGet
	}
	call, err := http.NewRequestWithContext(ctx, method, "", request)
	if err != nil {
		cancel(nil)
		return nil, err
	}
	call.URL = &url.URL{Scheme: "http", Host: node, Path: "/" + channelName}
	call.Header.Set(nodeHeader, n.config.Node)
	response, err := n.client.RoundTrip(call) //nolint:bodyclose // the reply closes it
	if err != nil {
		cancel(nil)
		return nil, err
	}
	reply.body = response.Body
	if response.StatusCode != http.StatusOK {
		defer reply.Close()
		why, _ := io.ReadAll(io.LimitReader(response.Body, 1<<10)) // the status is the least
		return nil, fmt.Errorf("the node answered %s: %s", response.Status, strings.TrimSpace(string(why)))
	}
	return reply, nil
}

// A watchedReply fails if a read waits for copyStall.
type watchedReply struct {
	body   io.ReadCloser
	ctx    context.Context
	cancel context.CancelCauseFunc
	stall  *time.Timer
}

func (r *watchedReply) Read(p []byte) (int, error) {
	r.stall.Reset(copyStall)
	defer r.stall.Stop()
	n, err := r.body.Read(p)
	if err != nil && r.ctx.Err() != nil {
		err = context.Cause(r.ctx)
	}
	return n, err
}

func (r *watchedReply) Close() error {
	defer r.cancel(nil)
	return r.body.Close()
}

// A restingReader rests for as long as its caller works between reads. So a copy takes at
// most half of a core and of the disk's time, however fast they are, and its source sends
// no faster. Time spent waiting for the link does not count.
type restingReader struct {
	io.ReadCloser
	returned time.Time
	owed     time.Duration
}

func (r *restingReader) Read(p []byte) (int, error) {
	if !r.returned.IsZero() {
		r.owed += time.Since(r.returned)
	}
	if r.owed >= leastRest {
		time.Sleep(min(r.owed, time.Second))
		r.owed = 0
	}
	n, err := r.ReadCloser.Read(p)
	r.returned = time.Now()
	return n, err
}

// A copyReply knows whether it is too late for an error's status.
type copyReply struct {
	timedReply
	begun bool
}

func (w *copyReply) Write(p []byte) (int, error) {
	w.begun = true
	return w.timedReply.Write(p)
}

// serveCopy answers another node's askNode.
func (n *Node) serveCopy(w http.ResponseWriter, r *http.Request) {
	ch := n.broker.Channel(strings.TrimPrefix(r.URL.Path, "/"))
	if ch == nil {
		http.Error(w, "it has no such channel", http.StatusNotFound)
		return
	}
	reply := &copyReply{timedReply: timedReply{w, http.NewResponseController(w)}}
	node := r.Header.Get(nodeHeader)
	var err error
	if r.Method == http.MethodGet {
		err = ch.WriteBackup(reply)
	} else {
		err = ch.ServeCopy(node, r.Body, reply)
	}
	if err != nil && !reply.begun {
		http.Error(w, err.Error(), http.StatusServiceUnavailable)
	} else if err != nil {
		n.config.Logger.Warn("a copy for another node was cut short", "channel", ch.Name(), "node", node, "error", err)
	}
	reply.extend()
}
