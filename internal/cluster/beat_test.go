package cluster

import (
	"encoding/json"
	"fmt"
	"maps"
	"math/rand/v2"
	"reflect"
	"testing"
	"time"

	"github.com/callsign-mq/callsign/internal/broker"
	"github.com/callsign-mq/callsign/internal/cluster/clusterstate"
	"github.com/callsign-mq/callsign/internal/core/channel"
	"github.com/callsign-mq/callsign/internal/testing/testkit"
)

func TestNATSTimersAreWhereWeSetThem(t *testing.T) {
	want := [...]time.Duration{4 * time.Second, 9 * time.Second, 100 * time.Millisecond, 800 * time.Millisecond}
	if got := setRaftTimers(); got != want {
		t.Errorf("NATS's election and campaign timers were %v, want %v; zero means that one has moved", got, want)
	}
}

func TestBeatArrivesWholeThoughOnlyChangesTravel(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 0))
	sent, received := new(beat), new(beat)
	for i := range 300 {
		next := &beat{Node: "a", Sent: int64(i + 1), Copies: map[string]copyState{}, Layout: sent.Layout}
		maps.Copy(next.Copies, sent.Copies)
		next.Copies[fmt.Sprint(random.IntN(20))] = copyState{Tip: broker.Tip{Index: uint64(i)}, Sound: i%2 == 0, ballot: ballot{Leads: uint64(i % 3)}}
		delete(next.Copies, fmt.Sprint(20+random.IntN(20)-random.IntN(20)))
		if i%7 == 0 {
			next.Layout = &layout{Level: i}
		}
		var u beatUpdate
		testkit.Must(t, json.Unmarshal(testkit.Value(json.Marshal(updateBetween(sent, next))), &u))
		if len(u.Copies) > 1 || (u.Layout != nil) != (i%7 == 0) {
			t.Fatalf("beat %d travels with %d copies and layout %v", i, len(u.Copies), u.Layout)
		}
		sent, received = next, u.after(received)
		if !maps.Equal(received.Copies, sent.Copies) || received.Layout.Level != sent.Layout.Level {
			t.Fatalf("beat %d arrives as %+v, want %+v", i, received, sent)
		}
	}
}

func TestLayoutsAgreeInAnyOrder(t *testing.T) {
	random := rand.New(rand.NewPCG(2, 0))
	var changes []*layout
	for range 60 {
		key, version := fmt.Sprint(random.IntN(4)), 1+random.Uint64N(3)
		state := []clusterstate.Membership{clusterstate.Member, clusterstate.Leaving, clusterstate.Removed}[random.IntN(3)]
		changes = append(changes, &layout{
			Level: random.IntN(3), Nodes: map[string]membership{key: {Version: version, State: state}},
			Streams: map[string]placement{key: {Version: version, Holders: []string{fmt.Sprint(random.IntN(9))}}},
		})
	}
	var first *layout
	for range 10 {
		l := new(layout)
		for _, i := range random.Perm(len(changes)) {
			l = l.merged(changes[i])
		}
		if first == nil {
			first = l
		}
		if !reflect.DeepEqual(l, first) || l.merged(first) != l {
			t.Fatalf("one order gives %+v, and another %+v", first, l)
		}
	}
}

// A backer is node "b", which hears the claims of "a" and "c" to one channel.
type backer struct {
	*roster
	t   *testing.T
	tip broker.Tip
}

func newBacker(t *testing.T) *backer {
	r := newRoster("b", 3, new(layout))
	r.countLink("a", 1)
	r.countLink("c", 1)
	return &backer{roster: r, t: t}
}

type claims = map[string]channel.Term

func (b *backer) wantBacked(when string, heard claims, want channel.Term) {
	b.t.Helper()
	for node, term := range heard {
		b.hear(&beat{Node: node, Sent: b.now(), Copies: map[string]copyState{"c": {Claim: term}}})
	}
	own := &beat{Node: "b", Copies: map[string]copyState{"c": {Tip: b.tip}}}
	b.back(own)
	if got := own.Copies["c"].Backs; got != want {
		b.t.Errorf("%s, it backs term %d, want %d", when, got, want)
	}
}

func (b *backer) missForALease(node string) {
	b.beatOf(node).received -= int64(longestLease)
	b.backing.promised[node] -= int64(longestLease)
	b.started = b.started.Add(-longestLease)
}

func TestNodeBacksOneClaimAtATime(t *testing.T) {
	b := newBacker(t)
	b.wantBacked("with both heard", claims{"a": 1, "c": 0}, 1)
	b.wantBacked("with a rival", claims{"a": 1, "c": 2}, 1)
	b.wantBacked("once the owner has given up", claims{"a": 0, "c": 2}, 2)
	b.missForALease("c")
	b.wantBacked("once the owner has been silent for a lease", claims{"a": 3}, 3)
}

func TestDeposedOwnerIsNeverBackedAgain(t *testing.T) {
	b := newBacker(t)
	b.wantBacked("at first", claims{"a": 1, "c": 0}, 1)
	b.missForALease("a")
	b.wantBacked("while the owner is silent", claims{"c": 0}, 0)
	b.wantBacked("when it returns, and had no successor", claims{"a": 1}, 1)
	b.missForALease("a")
	b.wantBacked("with a successor", claims{"c": 2}, 2)
	b.wantBacked("when the successor has gone, and the old owner returns", claims{"a": 1, "c": 0}, 0)
	b.wantBacked("when that claims anew", claims{"a": 3}, 3)

	b = newBacker(t)
	b.tip = broker.Tip{Term: 2, Index: 7}
	b.wantBacked("after a restart, with a successor's batch", claims{"a": 1, "c": 0}, 0)
}
