//go:build linux

package main

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"os/user"
	"path/filepath"
	"regexp"

	"github.com/callsign-mq/callsign/internal/ops/load"
)

var mosquittoProgram = cmp.Or(os.Getenv("MOSQUITTO"), "mosquitto")

var (
	oursOverMQTT = entrant{system: "callsign", mode: "MQTT", batch: 10_000}
	mosquitto    = entrant{system: "mosquitto", batch: 10_000}
)

func mqttWorks() []work {
	both := []entrant{oursOverMQTT, mosquitto}
	return []work{{
		name: "mqtt-publish", job: flood(1), run: publishToSession,
		entrants: both, figures: rateAgainst("mosquitto", "Pipelined publish to a session that is offline", 20),
	}, {
		name: "mqtt-publish-4k", job: largeFlood(), run: publishToSession, rounds: 1,
		entrants: both, figures: rateAgainst("mosquitto", "The same with 4 KiB", 0),
	}, {
		name: "mqtt-drain", job: backlogs(10, 3*million, 1), run: drainSessions, rounds: 1,
		entrants: []entrant{oursOverMQTT, mosquitto.withCount(450_000)},
		figures:  rateAgainst("mosquitto", "Drain a session's backlog, acknowledged", 10),
	}, {
		name: "mqtt-live", job: flood(1), run: timed(load.Live),
		entrants: both, figures: rateAgainst("mosquitto", "Live, one publisher to one session", 20),
	}}
}

func drainSessions(t *trial) {
	if t.system == "mosquitto" {
		t.job.Backlogs = 1 // which lasts long enough, and each more would be filled as slowly
	}
	timed(load.Drain)(t)
}

// An mqttSystem is any broker, reached over MQTT.
type mqttSystem struct {
	address string
	batch   int
	proc    *proc
	release func() string
}

func (s *mqttSystem) version() string { return s.release() }

func (s *mqttSystem) server() *proc { return s.proc }

func (*mqttSystem) checkStored(int) { fail("MQTT cannot count what is stored; drain a session") }

func (s *mqttSystem) Publisher(_ context.Context, name string) (load.Publisher, error) {
	c, _ := dialMQTT(s.address, name, true, 16<<10)
	return &mqttPublisher{mqttConn: c, batch: s.batch}, nil
}

func (s *mqttSystem) Durable(_ context.Context, name string, _ int) (load.Durable, error) {
	return newMQTTSession(s.address, name, "plant/+/7"), nil
}

func (s *callsignSystem) overMQTT() *mqttSystem {
	return &mqttSystem{address: s.address(), batch: s.t.batch, proc: s.server(), release: s.version}
}

// startMosquitto starts a broker that queues without limit, and saves only now and then.
func startMosquitto(t *trial) system {
	port, config := freePort(), filepath.Join(tempDir, "mosquitto.conf")
	check(os.WriteFile(config, fmt.Appendf(nil, `listener %d 127.0.0.1
allow_anonymous true
user %s
persistence true
persistence_location %s
set_tcp_nodelay true
max_queued_messages 0
max_inflight_messages 1000
`, port, must(user.Current()).Username, tempDir), 0o600))
	p := spawn(nil, mosquittoProgram, "-c", config)
	awaitPort(port)
	release := func() string { return string(regexp.MustCompile(`version (\S+)`).FindSubmatch(p.output())[1]) }
	return &mqttSystem{address: loopback(port), batch: t.batch, proc: p, release: release}
}

// startRabbitQuorum starts RabbitMQ's MQTT plug-in on quorum queues, which sync before PUBACK.
func startRabbitQuorum(t *trial) system {
	port := freePort()
	p := spawnRabbit("rabbitmq_mqtt", fmt.Sprintf("mqtt.listeners.tcp.1 = %s\nmqtt.durable_queue_type = quorum\nmqtt.prefetch = 1000\n", loopback(port)), port)
	return &mqttSystem{address: loopback(port), batch: t.batch, proc: p, release: func() string { return rabbitVersion(p) }}
}

// A broker may discard what no session wants, so each of these works has one that is
// offline, and drains it afterwards.

func publishToSession(t *trial) {
	session := must(t.start().Durable(ctx, "offline", 1))
	r := must(load.Pipelined(ctx, t.sys, t.job))
	t.note(r)
	tally := load.NewTally(t.job, check).InOrder()
	drainSession(session, tally, r.Published)
	check(tally.Check(r.Published))
}

func drainSession(session load.Durable, tally *load.Tally, n int) {
	check(session.Start(ctx, []*load.Tally{tally}))
	await(func() bool { return tally.Count() >= n })
	check(session.Settle(ctx, n))
	checkCount("messages delivered", tally.Count(), n)
}
