//go:build linux

package main

import (
	"cmp"
	"os"
	"slices"

	"github.com/callsign-mq/callsign/internal/ops/load"
)

// usualRounds is how often a work runs, unless it names a number. No result changes that.
const usualRounds = 3

// A work is one job that several systems do in turn.
type work struct {
	suite, name string
	job         load.Job
	run         func(*trial)
	entrants    []entrant
	figures     []figure
	rounds      int // by default; zero is usualRounds
}

// An entrant is a system with the tuning that is fastest for a work.
type entrant struct {
	system string
	mode   string // the system's way to publish, if it has several
	batch  int    // messages in a publish batch; two batches are in flight
	fetch  int    // messages in a consumer's fetch and in a batched acknowledgement
	dedup  bool   // publish with the system's de-duplication
	push   bool   // nats: push consumers
	hasty  bool   // nats: do not sync until the first restart, to fill a log quickly
	nodes  int
	count  int // in place of the job's, for a system that would take too long over that
}

// A figure is one number that a work measures.
type figure struct {
	key, title string
	unit       unit
	// target is the ratio to the peer that Callsign should reach: at least this for
	// a rate, and at most this for a time or a size.
	target float64
	// against names that peer. By default it is the best that syncs before it acknowledges.
	against string
}

// A system is a server as the works see it.
type system interface {
	load.System
	version() string
	// server returns the process that clients are connected to.
	server() *proc
	// checkStored fails the trial unless exactly n messages are stored.
	checkStored(n int)
}

var (
	redisProgram  = cmp.Or(os.Getenv("REDIS_SERVER"), "redis-server")
	rabbitProgram = cmp.Or(os.Getenv("RABBITMQ_SERVER"), "rabbitmq-server")
)

var systems = map[string]struct {
	title   string
	program string // which must be installed; empty if it is compiled in
	syncs   bool   // before it acknowledges
	start   func(*trial) system
}{
	"callsign": {"Callsign", "", true, startCallsign},
	"redis":    {"Redis", redisProgram, true, startRedis},
	"nats":     {"NATS", "", true, startNATS},
	"rabbitmq": {"RabbitMQ", rabbitProgram, false, startRabbit},

	"mosquitto":       {"Mosquitto", mosquittoProgram, false, startMosquitto},
	"rabbitmq-quorum": {"RabbitMQ quorum", rabbitProgram, true, startRabbitQuorum},
}

// systemOrder is the order of the columns.
var systemOrder = []string{"callsign", "redis", "nats", "rabbitmq", "mosquitto", "rabbitmq-quorum"}

func allWorks() []work {
	return slices.Concat(inSuite("peers", peerWorks()), inSuite("waiting", waitingWorks()), inSuite("cluster", clusterWorks()),
		inSuite("pools", poolWorks()),
		inSuite("latency", latencyWorks()), inSuite("features", featureWorks()),
		inSuite("bystander", bystanderWorks()), inSuite("mqtt", append(mqttWorks(), mqttScaleWorks()...)), inSuite("views", viewWorks()), inSuite("fleet", fleetWorks()))
}

func inSuite(suite string, works []work) []work {
	for i := range works {
		works[i].suite = suite
	}
	return works
}

func findWork(name string) (work, bool) {
	works := allWorks()
	if i := slices.IndexFunc(works, func(w work) bool { return w.name == name }); i >= 0 {
		return works[i], true
	}
	return work{}, false
}

// roundsOf returns how often a system does this work. A peer that decides no target does it once.
func (w work) roundsOf(system string) int {
	decides := func(f figure) bool { return f.target > 0 && f.comparesWith(system) }
	if system != "callsign" && !slices.ContainsFunc(w.figures, decides) {
		return 1
	}
	return cmp.Or(w.rounds, usualRounds)
}

func (f figure) comparesWith(system string) bool {
	if f.against != "" {
		return system == f.against
	}
	return system != "callsign" && systems[system].syncs
}
