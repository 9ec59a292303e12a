package cluster

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"

	"github.com/callsign-mq/callsign/internal/broker"
	"github.com/callsign-mq/callsign/internal/storage/datadir"
)

func (r *replica) copyFrom(ctx context.Context, source string, atLeast broker.Tip, old datadir.Fate) error {
	if tip, _ := r.channel.Tip(); tip.Index == 0 && !r.channel.Damaged() {
		old = datadir.Deleted // there is nothing to keep
	}
	files, err := r.node.fetchCopy(ctx, source, r.channel.Name())
	if err != nil {
		return err
	}
	defer files.Close()
	return r.channel.Replace(files, atLeast, old)
}

// fetchCopy returns a stream of another node's files of a channel.
func (n *Node) fetchCopy(ctx context.Context, node, channelName string) (io.ReadCloser, error) {
	request := &http.Request{URL: &url.URL{Scheme: "http", Host: node, Path: "/" + channelName}, Header: http.Header{}}
	response, err := n.client.RoundTrip(request.WithContext(ctx))
	if err != nil {
		return nil, err
	}
	if response.StatusCode != http.StatusOK {
		defer response.Body.Close()
		return nil, fmt.Errorf("the node answered %s", response.Status)
	}
	return response.Body, nil
}

// serveCopy answers another node's fetchCopy.
func (n *Node) serveCopy(w http.ResponseWriter, r *http.Request) {
	ch := n.broker.Channel(strings.TrimPrefix(r.URL.Path, "/"))
	if ch == nil {
		http.NotFound(w, r)
	} else if err := ch.WriteCopy(w); err != nil {
		// The stream has no end marker, so the other node will refuse it.
		n.config.Logger.Warn("cannot give another node a copy", "channel", ch.Name(), "error", err)
	}
}
