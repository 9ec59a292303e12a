package cluster

import (
	"context"
	"net"
	"net/http"
	"time"

	"github.com/callsign-mq/callsign/internal/edge"
	"github.com/callsign-mq/callsign/internal/transport/wsconn"
)

// An Upgrade is what a client's WebSocket request said.
type Upgrade struct {
	Channel       string
	URI           string
	Address       string
	Socket        net.Conn
	Authorization string
	Certificate   string // as in edge.CertificateHeader
	Relayed       func() // is called once the owner has the client
}

// Relay joins a client to its channel's owner until either is gone, and closes it.
// It reports false, and leaves the client alone, if this node is to answer it.
func (n *Node) Relay(client *wsconn.Conn, u Upgrade) bool {
	protocol := client.Protocol()
	if client.IsBare() {
		protocol = edge.BareMQTTProtocol
	}
	began := time.Now()
	owner := n.dialOwner(protocol, u)
	if edge.HasGivenUp(u.Socket, began) {
		if owner != nil {
			owner.Abort()
		}
		client.Abort()
		return true
	}
	if owner == nil {
		return false
	}
	if client.IsBare() {
		owner.DropFraming()
	}
	u.Relayed()
	wsconn.Splice(client, owner, wsconn.StatusRestart, lostOwner)
	return true
}

// dialOwner outwaits an owner that has just failed. It returns nil if this node owns
// the channel, or none does in time.
func (n *Node) dialOwner(protocol string, u Upgrade) *wsconn.Conn {
	header := http.Header{clientHeader: {u.Address}}
	if u.Authorization != "" {
		header.Set("Authorization", u.Authorization)
	}
	if u.Certificate != "" {
		header.Set(edge.CertificateHeader, u.Certificate)
	}
	ctx, cancel := context.WithTimeout(n.running, ownerWait)
	defer cancel()
	for ; ctx.Err() == nil; pause(ctx, stepEvery) {
		node := n.elsewhere(ctx, u.Channel)
		if node == "" {
			return nil
		}
		owner, err := wsconn.Dial(ctx, "ws://"+node+u.URI, wsconn.DialOptions{Protocol: protocol, Header: header, NetDial: n.dial})
		if err == nil {
			return owner
		}
	}
	return nil
}
