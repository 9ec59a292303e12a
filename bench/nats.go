//go:build linux

package main

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/callsign-mq/callsign/internal/ops/load"
)

// asNATS is a stock nats-server with a configuration file.
func asNATS(args []string) {
	s := must(server.NewServer(must(server.ProcessConfigFile(args[0]))))
	s.ConfigureLogger()
	s.Start()
	s.WaitForShutdown()
}

// natsSystem is one JetStream stream in files.
type natsSystem struct {
	entrant
	cluster  []node
	at       int // clients connect straight to the stream's leader
	js       jetstream.JetStream
	subjects []string // publishers go round them
}

const natsStream = "S"

func startNATS(t *trial) system {
	s := &natsSystem{entrant: t.entrant, cluster: make([]node, max(1, t.nodes)), subjects: []string{"s.0"}}
	routes := make([]string, len(s.cluster))
	for i := range routes {
		routes[i] = loopback(freePort())
	}
	for i := range s.cluster {
		dir := filepath.Join(tempDir, fmt.Sprint("n", i))
		s.cluster[i] = node{port: freePort(), config: dir + ".conf"}
		text := fmt.Sprintf(`server_name: n%d, listen: %q, max_pending: 512MB
			jetstream { store_dir: %q, sync_interval: always, max_buffered_msgs: 1000000
				limits { default_max_consumers: 1000000, batch { max_msgs: %d } }
			}
			`, i, loopback(s.cluster[i].port), dir, max(1, s.batch))
		if len(routes) > 1 {
			text += fmt.Sprintf(`cluster { name: c, listen: %q, routes: ["nats://%s"] }`, routes[i], strings.Join(routes, `", "nats://`))
		}
		s.at = i
		first := text
		if s.hasty {
			first = strings.Replace(text, "sync_interval: always,", "", 1)
		}
		check(os.WriteFile(s.cluster[i].config, []byte(first), 0o600))
		s.boot()
		check(os.WriteFile(s.cluster[i].config, []byte(text), 0o600))
	}
	s.createStream()
	return s
}

func (s *natsSystem) createStream() {
	config := jetstream.StreamConfig{
		Name: natsStream, Subjects: []string{"s.*"}, Storage: jetstream.FileStorage, Replicas: len(s.cluster),
		AllowAtomicPublish: s.mode == "atomic", AllowBatchPublish: s.mode == "fast",
	}
	leader := 0
	await(func() bool { // a new cluster must first elect its leaders
		attempt, cancel := context.WithTimeout(ctx, 500*time.Millisecond)
		defer cancel()
		stream, err := s.js.CreateStream(attempt, config)
		if err == nil && len(s.cluster) > 1 {
			_, err = fmt.Sscanf(stream.CachedInfo().Cluster.Leader, "n%d", &leader)
		}
		return err == nil
	})
	s.connectTo(leader)
}

func (s *natsSystem) boot() {
	n := &s.cluster[s.at]
	n.proc = spawn(nil, must(os.Executable()), "as-nats", n.config)
	awaitPort(n.port)
	s.connectTo(s.at)
}

func (s *natsSystem) connectTo(node int) {
	s.at = node
	s.js = must(jetstream.New(s.connect()))
}

func (s *natsSystem) connect() *nats.Conn {
	return must(nats.Connect(loopback(s.cluster[s.at].port), nats.NoReconnect(), nats.WriteBufferSize(256<<10)))
}

func (s *natsSystem) server() *proc { return s.cluster[s.at].proc }

func (s *natsSystem) version() string { return server.VERSION }

func (s *natsSystem) checkStored(n int) {
	checkCount("messages stored", int(must(s.js.Stream(ctx, natsStream)).CachedInfo().State.Msgs), n)
}

// A natsConsumer is a durable consumer, read over core connections.
type natsConsumer struct {
	*natsSystem
	name    string
	members []*nats.Conn
}

func (s *natsSystem) Durable(ctx context.Context, name string, members int) (_ load.Durable, err error) {
	c := &natsConsumer{natsSystem: s, name: name}
	for range members {
		c.members = append(c.members, s.connect())
	}
	config := jetstream.ConsumerConfig{
		Durable: name, DeliverPolicy: jetstream.DeliverNewPolicy,
		AckPolicy: jetstream.AckAllPolicy, AckWait: time.Hour, MaxAckPending: 8 * s.fetch,
	}
	if members > 1 {
		config.AckPolicy = jetstream.AckExplicitPolicy
	}
	if s.push {
		config.DeliverSubject, config.DeliverGroup = "push."+name, name
		_, err = s.js.CreatePushConsumer(ctx, natsStream, config)
	} else {
		_, err = s.js.CreateConsumer(ctx, natsStream, config)
	}
	return c, err
}

func (c *natsConsumer) Start(_ context.Context, tallies []*load.Tally) error {
	for i, nc := range c.members {
		c.consume(nc, tallies[i])
	}
	return nil
}

func (c *natsConsumer) consume(nc *nats.Conn, t *load.Tally) {
	n, inbox := 0, "push."+c.name
	if !c.push {
		inbox = nats.NewInbox()
	}
	pull := func() {
		if !c.push {
			request := fmt.Appendf(nil, `{"batch":%d}`, c.fetch)
			check(nc.PublishRequest("$JS.API.CONSUMER.MSG.NEXT."+natsStream+"."+c.name, inbox, request))
		}
	}
	sub := must(nc.QueueSubscribe(inbox, c.name, func(m *nats.Msg) {
		load.Record(t, m.Data)
		n++
		// The reply subject ends in the number of messages still pending.
		if len(c.members) > 1 || n%c.fetch == 0 || strings.HasSuffix(m.Reply, ".0") {
			check(nc.Publish(m.Reply, nil))
		}
		if n%c.fetch == 0 {
			pull()
		}
	}))
	check(sub.SetPendingLimits(-1, -1))
	pull() // two pulls stay open
	pull()
}

func (c *natsConsumer) Settle(ctx context.Context, n int) error {
	return load.Await(ctx, func() (bool, error) {
		var info jetstream.ConsumerInfo
		reply := must(c.js.Conn().Request("$JS.API.CONSUMER.INFO."+natsStream+"."+c.name, nil, time.Minute))
		err := json.Unmarshal(reply.Data, &info)
		return int(info.AckFloor.Consumer) == n, err
	})
}
