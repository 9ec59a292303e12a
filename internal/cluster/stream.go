package cluster

import (
	"context"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"strconv"
	"time"

	natsd "github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/zeebo/xxh3"
)

const (
	callTimeout    = 2 * time.Second
	publishTimeout = 10 * time.Second
	// One read of a stream returns up to this many entries and about this many bytes.
	readEntries, readBytes = 1024, 8 << 20
)

// A stream is the JetStream stream that carries one channel's batches, with a
// replica on every node.
type stream struct {
	bus     *bus
	name    string
	subject string
}

// A channel without persistence has a stream only to have a leader. It is not the
// one that the channel has had, or will have, with persistence.
func (b *bus) stream(channelName string, persistent bool) stream {
	// A channel's name may have characters that mean something to NATS, and two
	// names may differ only in case, which a file system may not tell apart.
	digest := xxh3.HashString128(channelName).Bytes()
	name := hex.EncodeToString(digest[:])
	if !persistent {
		name += "-none"
	}
	return stream{b, name, "callsign.log." + name}
}

// exists reports whether this node has been given its replica.
func (s stream) exists() bool {
	return !s.bus.abstains && s.bus.server.JetStreamIsStreamAssigned(natsd.DEFAULT_GLOBAL_ACCOUNT, s.name)
}

// leader reports whether this node leads the stream's Raft group.
func (s stream) leader() bool {
	return !s.bus.abstains && s.bus.server.JetStreamIsStreamLeader(natsd.DEFAULT_GLOBAL_ACCOUNT, s.name)
}

// current reports whether this node's replica keeps up with a leader.
func (s stream) current() bool {
	return !s.bus.abstains && s.bus.server.JetStreamIsStreamCurrent(natsd.DEFAULT_GLOBAL_ACCOUNT, s.name)
}

func (s stream) create(ctx context.Context, channelName string, replicas int) error {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	_, err := s.bus.js.CreateStream(ctx, jetstream.StreamConfig{
		Name: s.name, Description: channelName, Subjects: []string{s.subject},
		Storage: jetstream.FileStorage, Replicas: replicas, AllowDirect: true,
	})
	return err
}

// open returns a handle with the leader's state of the stream.
func (s stream) open(ctx context.Context) (jetstream.Stream, error) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	return s.bus.js.Stream(ctx, s.name)
}

// read visits some of the entries after a sequence number, from this node's
// replica. It reports whether there were any.
func (s stream) read(ctx context.Context, after uint64, visit func(sequence uint64, data []byte) error) (found bool, err error) {
	inbox, err := s.bus.conn.SubscribeSync(s.bus.conn.NewInbox())
	if err != nil {
		return false, err
	}
	defer inbox.Unsubscribe() //nolint:errcheck // it fails only on a closed connection
	request, err := json.Marshal(natsd.JSApiMsgGetRequest{Seq: after + 1, Batch: readEntries, MaxBytes: readBytes})
	if err == nil {
		err = s.bus.conn.PublishRequest(fmt.Sprintf(natsd.JSDirectMsgGetT, s.name), inbox.Subject, request)
	}
	for err == nil && ctx.Err() == nil {
		var m *nats.Msg
		if m, err = inbox.NextMsg(callTimeout); err != nil {
			break
		}
		switch status := m.Header.Get("Status"); status {
		case "":
		case "204", "404": // the end of the answer, or of the stream
			return found, nil
		default:
			return found, fmt.Errorf("read the stream: status %s", status)
		}
		var sequence uint64
		sequence, err = strconv.ParseUint(m.Header.Get(natsd.JSSequence), 10, 64)
		if err == nil {
			found, err = true, visit(sequence, m.Data)
		}
	}
	return found, errors.Join(err, ctx.Err())
}

// elect asks the stream's leader to give way to a node.
func (s stream) elect(node string) error {
	request, err := json.Marshal(natsd.JSApiLeaderStepdownRequest{Placement: &natsd.Placement{Preferred: node}})
	if err != nil {
		return err
	}
	reply, err := s.bus.conn.Request(fmt.Sprintf(natsd.JSApiStreamLeaderStepDownT, s.name), request, callTimeout)
	if err != nil {
		return err
	}
	var response natsd.JSApiStreamLeaderStepDownResponse
	if err := json.Unmarshal(reply.Data, &response); err != nil {
		return err
	}
	return response.ToError()
}
