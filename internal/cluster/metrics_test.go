//go:build linux

package cluster_test

import (
	"fmt"
	"io"
	"net/http"
	"strconv"
	"strings"
	"time"
)

// gauges are values of the cluster's series, by their names and labels without "callsign_cluster_".
type gauges map[string]float64

// ofChannel names a series of the tests' channel.
func ofChannel(name string) string { return name + `{channel="channel"}` }

// gauges returns nothing if the node does not answer.
func (n *node) gauges() gauges {
	response, err := (&http.Client{Timeout: 5 * time.Second}).Get("http://" + n.Addr + "/metrics")
	if err != nil {
		return nil
	}
	defer response.Body.Close()
	text, _ := io.ReadAll(response.Body) // a broken answer has fewer series
	found := gauges{}
	for line := range strings.Lines(string(text)) {
		if rest, ok := strings.CutPrefix(strings.TrimSpace(line), "callsign_cluster_"); ok {
			series, value, _ := strings.Cut(rest, " ")
			if number, err := strconv.ParseFloat(value, 64); err == nil {
				found[series] = number
			}
		}
	}
	return found
}

// awaitGauges waits until one scrape has all these values.
func (n *node) awaitGauges(want gauges) {
	n.Await(fmt.Sprintf("node %s had the metrics %v", n.name, want), func() bool {
		got := n.gauges()
		for series, value := range want {
			if found, ok := got[series]; !ok || found != value {
				return slowly(false)
			}
		}
		return true
	})
}

// ofPeer names a node's series of another, which has the address that it knows it by.
func (n *node) ofPeer(name string, peer *node) string {
	var address string
	n.Await("it knew the address of node "+peer.name, func() bool {
		for _, seen := range n.view().Nodes {
			if seen.Name == peer.name {
				address = seen.Address
			}
		}
		return slowly(address != "")
	})
	return fmt.Sprintf("%s{peer=%q}", name, address)
}
