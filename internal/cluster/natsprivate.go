package cluster

import (
	"sync"
	"time"
	_ "unsafe" // for go:linkname

	natsd "github.com/nats-io/nats-server/v2/server"
)

// This file has all that we use of NATS's private names, for want of options. A function
// that moves fails the link, and a variable fails TestNATSTimersAreWhereWeSetThem.

//go:linkname lookupRaftNode github.com/nats-io/nats-server/v2/server.(*Server).lookupRaftNode
func lookupRaftNode(server *natsd.Server, group string) natsd.RaftNode

// peerID returns the name by which Raft knows a node.
//
//go:linkname peerID github.com/nats-io/nats-server/v2/server.getHash
func peerID(node string) string

// metaGroup is the Raft group that keeps JetStream's members and its streams' placement.
const metaGroup = "_meta_"

//go:linkname minElectionTimeout github.com/nats-io/nats-server/v2/server.minElectionTimeout
var minElectionTimeout time.Duration

//go:linkname maxElectionTimeout github.com/nats-io/nats-server/v2/server.maxElectionTimeout
var maxElectionTimeout time.Duration

//go:linkname minCampaignTimeout github.com/nats-io/nats-server/v2/server.minCampaignTimeout
var minCampaignTimeout time.Duration

//go:linkname maxCampaignTimeout github.com/nats-io/nats-server/v2/server.maxCampaignTimeout
var maxCampaignTimeout time.Duration

// setRaftTimers leaves it to the beats to start elections (see raftGroup), and has a
// campaign begin at once. That holds for the whole process. It returns NATS's own values.
var setRaftTimers = sync.OnceValue(func() [4]time.Duration {
	defaults := [...]time.Duration{minElectionTimeout, maxElectionTimeout, minCampaignTimeout, maxCampaignTimeout}
	minElectionTimeout, maxElectionTimeout = time.Hour, 2*time.Hour
	minCampaignTimeout, maxCampaignTimeout = 10*time.Millisecond, 50*time.Millisecond
	return defaults
})
