package cluster

import (
	"context"
	"io"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"sync/atomic"
	"time"

	natsd "github.com/nats-io/nats-server/v2/server"
)

// Raft sends every entry to every node, and waits only for a majority. NATS queues what
// a slower node has yet to take without a bound. So a node names in its beats those whose
// queues stay long. They stop voting for a while, which ends that traffic, and come back once
// their links have shown that they can carry it.
const (
	// A queue is long from this size, if it is also several times a majority's.
	longQueueBytes, longQueueFactor = 2 << 20, 4
	// Its node is named after this time, or at once from this size.
	longQueueTime, hugeQueueBytes = time.Second, 32 << 20
	// mostQueueBytes slows the owner down. Only a node that is frozen lets it come to that.
	mostQueueBytes = 96 << 20

	// A node that is named again soon after it has come back stays away for longer.
	firstAbsence, longestAbsence = 5 * time.Second, 30 * time.Second
)

// congestion follows the queues of the routes to the other nodes.
type congestion struct {
	long    map[string]*conditionTimer
	longest atomic.Int64 // bytes

	sent    map[string]int64 // bytes to each node, when last counted
	counted time.Time

	absence  time.Duration // this node's last
	absentTo time.Time
}

// watchRoutes updates whom this node names.
func (n *Node) watchRoutes(bus *bus) {
	c := &n.standing.congestion
	queues := map[string]int64{n.config.Node: 0}
	sent := map[string]int64{}
	if routes, err := bus.server.Routez(&natsd.RoutezOptions{}); err == nil {
		for _, route := range routes.Routes {
			queues[route.RemoteName] += int64(route.Pending)
			sent[route.RemoteName] += route.OutBytes
		}
	}
	if elapsed := time.Since(c.counted); elapsed > time.Second {
		var most int64
		for node, bytes := range sent {
			most = max(most, bytes-c.sent[node])
		}
		c.sent, c.counted = sent, time.Now()
		n.standing.change(func(told *standingState) { told.Rate = int64(float64(most) / elapsed.Seconds()) })
	}
	c.longest.Store(slices.Max(slices.Collect(maps.Values(queues))))
	var majority int64
	if c.longest.Load() >= longQueueBytes {
		majority = n.queueOfMajority(queues)
	}

	var named []string
	long := map[string]*conditionTimer{}
	for node, size := range queues {
		if size < longQueueBytes+longQueueFactor*majority {
			continue
		}
		long[node] = c.long[node]
		if long[node] == nil {
			long[node] = new(conditionTimer)
		}
		if long[node].heldFor(true) > longQueueTime || size > hugeQueueBytes {
			named = append(named, node)
		}
	}
	c.long = long
	if len(named) > 0 {
		n.announce()
	}
	n.standing.change(func(told *standingState) { told.Congested = named })
}

// queueOfMajority returns the longest queue that a batch of this node's has to wait for.
func (n *Node) queueOfMajority(queues map[string]int64) (longest int64) {
	for _, r := range *n.replicas.Load() {
		if holders := r.holders(); r.stream.leader() {
			var sizes []int64
			for node, size := range queues {
				if holders.has(node) {
					sizes = append(sizes, size)
				}
			}
			if slices.Sort(sizes); len(sizes) > 0 {
				longest = max(longest, sizes[min(len(sizes), holders.majority())-1])
			}
		}
	}
	return longest
}

// congested reports whether this node is to stop voting because it is named. If several
// are, as both ends of one slow link may be, the last by name goes.
func (n *Node) congested() bool {
	named := slices.Clone(n.standing.state().Congested)
	for _, b := range filter(n.roster.reachable(), isVoter) {
		named = append(named, b.Congested...)
	}
	if len(named) == 0 || slices.Max(named) != n.config.Node {
		return false
	}
	_, unneeded := n.dispensable()
	return unneeded
}

// beginAbsence returns for how long the node stays away.
func (c *congestion) beginAbsence() time.Duration {
	if time.Since(c.absentTo) > longestAbsence {
		c.absence = 0
	}
	c.absence = min(max(firstAbsence, 2*c.absence), longestAbsence)
	c.absentTo = time.Now().Add(c.absence)
	return c.absence
}

// staysAway reports whether a node that was named goes on abstaining.
func (n *Node) staysAway() bool {
	c := &n.standing.congestion
	if time.Now().Before(c.absentTo) {
		return true
	}
	for _, b := range filter(n.roster.reachable(), isVoter) {
		if b.Rate > longQueueBytes/4 && !n.probeLink(b.Node, b.Rate) {
			c.absentTo = time.Now().Add(firstAbsence)
			return true
		}
	}
	return false
}

// probeQuery asks a node for zeros without end.
const probeQuery = "probe"

// probeLink reports whether a second's worth of a node's entries arrives within a second.
func (n *Node) probeLink(node string, bytesPerSecond int64) bool {
	ctx, cancel := context.WithTimeout(n.running, time.Second)
	defer cancel()
	request := &http.Request{URL: &url.URL{Scheme: "http", Host: node, Path: "/", RawQuery: probeQuery}, Header: http.Header{}}
	response, err := n.client.RoundTrip(request.WithContext(ctx))
	if err != nil {
		return false
	}
	defer response.Body.Close()
	_, err = io.CopyN(io.Discard, response.Body, bytesPerSecond)
	return err == nil
}

// serveProbe writes until the other node hangs up.
func serveProbe(w io.Writer) {
	zeros := make([]byte, 64<<10)
	for {
		if _, err := w.Write(zeros); err != nil {
			return
		}
	}
}
