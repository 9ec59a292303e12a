package server

import (
	"errors"
	"fmt"
	"net/http"
	"strings"

	"github.com/callsign-mq/callsign/internal/base/fault"
	"github.com/callsign-mq/callsign/internal/broker"
	"github.com/callsign-mq/callsign/internal/cluster"
	"github.com/callsign-mq/callsign/internal/ops/config"
	"github.com/callsign-mq/callsign/internal/transport/wsconn"
)

// openData opens the channels, for one machine or as a node's copies.
func (s *Server) openData(set *settings) (err error) {
	c := set.Cluster
	if c == nil {
		if err := cluster.CheckAlone(set.Data); err != nil {
			return err
		}
	}
	s.broker, err = broker.Open(broker.Config{Dir: set.Data, Logger: s.logger, Channels: set.Channels, Replicated: c != nil})
	if c != nil && errors.Is(err, fault.Damaged) && !errors.Is(err, fault.Unsupported) {
		// The error is not wrapped, or a single server's remedy would be added to it.
		return fmt.Errorf("%s; replace this node: move its data folder away and start it with an empty one, "+
			"which it fills from the other nodes. Keep the old folder until the node is ready", err.Error())
	}
	if err != nil || c == nil {
		return err
	}
	s.node, err = cluster.New(cluster.Config{
		Node: c.Node, Listen: c.Listen, Peers: c.Peers, Secret: string(c.Secret), Data: set.Data, Logger: s.logger,
		MaxLinks: func() int { return s.settings.Load().limits.sockets },
	}, s.broker)
	if err != nil {
		return errors.Join(err, s.broker.Close())
	}
	return nil
}

// channelOf returns the channel that a path would be about.
func channelOf(path string) string {
	name, _, _ := strings.Cut(strings.TrimPrefix(strings.TrimPrefix(path, "/api/v1/channels"), "/"), "/")
	return name
}

// passedHandler serves the clients of other nodes, which have guarded them.
func (s *Server) passedHandler(routes http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if wsconn.IsUpgrade(r) {
			s.serveWebSocket(w, r, nil)
		} else {
			routes.ServeHTTP(w, r)
		}
	})
}

func sameButForPeers(a, b *config.Cluster) bool {
	if a == nil || b == nil {
		return a == b
	}
	return a.Node == b.Node && a.Listen == b.Listen && a.Secret == b.Secret
}
