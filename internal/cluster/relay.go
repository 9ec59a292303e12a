package cluster

import (
	"context"
	"errors"
	"net/http"
	"sync"
	"time"

	"github.com/callsign-mq/callsign/internal/limit"
	"github.com/callsign-mq/callsign/internal/wsconn"
)

const (
	// relayBytes is above any protocol's limit on a frame, which the owner applies.
	relayBytes = 5 * limit.MessageBytes
	// relayFlushBytes is how much of a burst is gathered into one write.
	relayFlushBytes = 256 << 10
	// relayPatience is how long a client may read nothing. The owner will have given
	// it up by then, but cannot tell us so past the frames that wait.
	relayPatience = 15 * time.Minute
)

// An Upgrade is what a client's WebSocket request said.
type Upgrade struct {
	Channel       string
	URI           string
	Address       string
	Authorization string
}

// Relay joins a client to its channel's owner until either is gone, and closes it.
// It reports false, and leaves the client alone, if this node is to answer it.
//
// It passes whole frames rather than bytes, so that it can always tell the client
// to connect again when the owner is lost.
func (n *Node) Relay(client *wsconn.Conn, u Upgrade) bool {
	owner := n.dialOwner(client.Protocol(), u)
	if owner == nil {
		return false
	}

	// Until the owner has answered, the client is a stranger, who gets one small frame.
	answered := make(chan struct{})
	answer := sync.OnceFunc(func() { close(answered) })
	owner.SetReadLimit(relayBytes)
	var upstream sync.WaitGroup
	upstream.Go(func() {
		err := relay(client, owner, func() {
			<-answered
			client.SetReadLimit(relayBytes)
		})
		if closed, ok := errors.AsType[*wsconn.CloseError](err); ok {
			owner.Close(sendable(closed.Status), closed.Reason)
		} else if errors.Is(err, wsconn.ErrTooBig) {
			client.Close(wsconn.StatusTooBig, err.Error())
			owner.Close(wsconn.StatusTooBig, err.Error())
		} else if err != nil {
			owner.Abort()
		}
	})
	if closed, ok := errors.AsType[*wsconn.CloseError](relay(owner, client, answer)); ok {
		client.Close(sendable(closed.Status), closed.Reason)
	} else {
		client.Close(wsconn.StatusRestart, lostOwner)
	}
	answer()
	owner.Close(wsconn.StatusGoingAway, "")
	upstream.Wait()
	return true
}

// dialOwner outwaits an owner that has just failed. It returns nil if this node owns
// the channel, or none does in time.
func (n *Node) dialOwner(protocol string, u Upgrade) *wsconn.Conn {
	header := http.Header{clientHeader: {u.Address}}
	if u.Authorization != "" {
		header.Set("Authorization", u.Authorization)
	}
	ctx, cancel := context.WithTimeout(n.running, ownerWait)
	defer cancel()
	for ; ctx.Err() == nil; pause(ctx, beatEvery) {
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

// relay copies frames until reading fails, which it reports, or writing does.
func relay(from, to *wsconn.Conn, afterFirst func()) error {
	out := to.NewWriter()
	for first := true; ; first = false {
		kind, payload, err := from.Read()
		if err == nil {
			out.Append(kind, payload)
		}
		if err != nil || first || out.Len() >= relayFlushBytes || !from.Buffered() {
			to.SetWriteDeadline(time.Now().Add(relayPatience))
			if out.Flush() != nil || err != nil {
				return err
			}
		}
		if first {
			afterFirst()
		}
	}
}

func sendable(status wsconn.Status) wsconn.Status {
	if status == wsconn.StatusNone {
		return wsconn.StatusNormal
	}
	return status
}
