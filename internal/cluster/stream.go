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
	subjectPrefix = "callsign.log."
	callTimeout   = 2 * time.Second
	// One read of a stream returns up to this many entries and about this many bytes.
	readEntries, readBytes = 1024, 8 << 20
)

// A stream is the JetStream stream that carries one channel's batches, with a
// replica on each holder.
type stream struct {
	*raftGroup
	bus     *bus
	channel string
	subject string
}

var errNoReplica = errors.New("this node has no replica of the stream")

// A channel without persistence has a stream only to have a leader. It is not the
// one that the channel has had, or will have, with persistence.
func streamName(channelName string, persistent bool) string {
	// A channel's name may have characters that mean something to NATS, and two
	// names may differ only in case, which a file system may not tell apart.
	digest := xxh3.HashString128(channelName).Bytes()
	name := hex.EncodeToString(digest[:])
	if !persistent {
		name += "-none"
	}
	return name
}

func (b *bus) stream(roster *roster, channelName string, persistent bool) stream {
	name := streamName(channelName, persistent)
	return stream{newRaftGroup(name, roster), b, channelName, subjectPrefix + name}
}

// current reports whether this node's replica keeps up with a leader.
func (s stream) current() bool {
	return !s.bus.abstains && s.bus.server.JetStreamIsStreamCurrent(natsd.DEFAULT_GLOBAL_ACCOUNT, s.name)
}

// nodeTag is how a stream's configuration names a node. NATS ignores a tag's letter case.
func nodeTag(node string) string { return "node:" + hex.EncodeToString([]byte(node)) }

// config places the stream by ruling all other members out, or without holders anywhere.
func (s stream) config(size int, holders []string, members group) jetstream.StreamConfig {
	config := jetstream.StreamConfig{
		Name: s.name, Description: s.channel, Subjects: []string{s.subject},
		Storage: jetstream.FileStorage, Replicas: size, AllowDirect: true,
	}
	if others := without(members.nodes, holders); holders != nil && others != nil {
		config.Placement = new(jetstream.Placement)
		for _, node := range others {
			config.Placement.Tags = append(config.Placement.Tags, "!"+nodeTag(node))
		}
	}
	return config
}

func (s stream) create(ctx context.Context, holders []string, members group) error {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	_, err := s.bus.js.CreateStream(ctx, s.config(len(holders), holders, members))
	return err
}

// place has JetStream begin to move the stream to other holders, or to change their number.
// It adds a replica before it removes one.
func (s stream) place(ctx context.Context, size int, holders []string, members group) error {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	_, err := s.bus.js.UpdateStream(ctx, s.config(size, holders, members))
	return err
}

// deleteStream takes a stream that does not exist for deleted.
func (b *bus) deleteStream(ctx context.Context, name string) error {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	if err := b.js.DeleteStream(ctx, name); !errors.Is(err, jetstream.ErrStreamNotFound) {
		return err
	}
	return nil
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
