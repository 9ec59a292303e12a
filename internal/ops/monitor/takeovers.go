package monitor

import (
	"net"
	"slices"
	"time"

	"github.com/callsign-mq/callsign/internal/core/channel"
)

// A name is fought over if, within fightWindow, it is taken over fightTakeovers
// times, or goes back to a host that it was taken from. A restart that overlaps
// the old process does neither.
const (
	fightWindow    = 10 * time.Minute
	fightTakeovers = 3
)

// A Contest is the takeovers of one name.
type Contest struct {
	Name   string
	Events []channel.Disconnect // newest first
	Hosts  []string             // sorted
	Fight  bool
}

// Takeovers picks the takeovers from disconnects that are listed newest first.
func Takeovers(disconnects []channel.Disconnect, now time.Time) []Contest {
	var contests []Contest
	index := map[string]int{}
	for _, d := range disconnects {
		if d.Successor == "" {
			continue
		}
		i, known := index[d.Name]
		if !known {
			i, index[d.Name] = len(contests), len(contests)
			contests = append(contests, Contest{Name: d.Name})
		}
		c := &contests[i]
		loser, winner := host(d.Address), host(d.Successor)
		c.Events, c.Hosts = append(c.Events, d), append(c.Hosts, loser, winner)
		returned := loser != winner && loser == host(c.Events[0].Successor)
		c.Fight = c.Fight || now.Sub(d.Time) <= fightWindow && (len(c.Events) >= fightTakeovers || returned)
	}
	for i := range contests {
		slices.Sort(contests[i].Hosts)
		contests[i].Hosts = slices.Compact(contests[i].Hosts)
	}
	return contests
}

func host(address string) string {
	if host, _, err := net.SplitHostPort(address); err == nil {
		return host
	}
	return address
}
