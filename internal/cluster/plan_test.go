package cluster

import (
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/callsign-mq/callsign/internal/broker"
)

// planOf has a node for each letter, and a channel of 1 GiB for each list of holders,
// the first of which owns it.
func planOf(nodes string, replicas int, channels ...string) *plan {
	p := &plan{nodes: map[string]*plannedNode{}}
	for name := range strings.SplitSeq(nodes, "") {
		p.nodes[name] = &plannedNode{name: name, votes: true, free: 1 << 40}
	}
	for i, list := range channels {
		holders := strings.Split(list, "")
		c := &plannedChannel{name: fmt.Sprint("c", i), owner: holders[0], configured: replicas, bytes: 1 << 30, fit: holders}
		c.Holders = slices.Sorted(slices.Values(holders))
		p.channels = append(p.channels, c)
		p.charge(c, c.Holders, 1)
	}
	return p
}

func (p *plan) fail(node string) *plan {
	p.nodes[node].votes = false
	for _, c := range p.channels {
		c.fit = without(c.fit, []string{node})
	}
	return p
}

func TestRemovalThatEndangersAChannelIsRefused(t *testing.T) {
	cramped := planOf("abcd", 3, "abc", "bac")
	cramped.nodes["d"].free = 3 << 29
	ownerless := planOf("abcd", 3, "abc")
	ownerless.channels[0].owner = ""
	for name, c := range map[string]struct {
		plan       *plan
		node, want string
	}{
		"a healthy holder":               {planOf("abcd", 3, "abc"), "b", ""},
		"the owner":                      {planOf("abcd", 3, "abc"), "a", ""},
		"a holder that is down":          {planOf("abcd", 3, "abc").fail("c"), "c", ""},
		"one of four that hold it all":   {planOf("abcd", 0, "abcd"), "d", ""},
		"one of the last three":          {planOf("abc", 0, "abc"), "c", "needs 3 nodes"},
		"a holder beside one that fails": {planOf("abcde", 3, "abc").fail("c"), "b", `node "c" must be up`},
		"an owner beside one that fails": {planOf("abcde", 3, "abc").fail("c"), "a", `node "c" must be up`},
		"most of the rest are down":      {planOf("abcde", 3).fail("c").fail("d"), "a", "only 2 of the 4"},
		"too few for its replicas":       {planOf("abcde", 5, "abcde"), "e", "is to have 5 replicas"},
		"no node to take over":           {planOf("abcd", 3, "abc").fail("d"), "c", "no other node takes part"},
		"room for one channel of two":    {cramped, "c", `"c1" cannot move: no other node takes part and has room`},
		"no owner":                       {ownerless, "c", "has no owner"},
	} {
		err := c.plan.checkRemoval(c.node)
		if (err == nil) != (c.want == "") || err != nil && !strings.Contains(err.Error(), c.want) {
			t.Errorf("%s: got %v, want %q", name, err, c.want)
		}
	}
}

func TestOnlyReplicasThatWereAskedForAreMissed(t *testing.T) {
	for want, plans := range map[string][]*plan{
		"5 replicas, but the cluster has only 3": {planOf("abc", 5, "abc")},
		"4 replicas, but the cluster has only 3": {planOf("abc", 4, "abc")},
		"5 replicas, but the cluster has only 4": {planOf("abcd", 5, "abcd"), planOf("abcd", 5, "abc")},
		"<nil>":                                  {planOf("abc", 0, "abc"), planOf("abc", 3, "abc"), planOf("abcde", 5, "abc"), planOf("abcde", 5, "abcde").fail("e")},
	} {
		for i, p := range plans {
			if got := fmt.Sprint(p.obstacle(p.channels[0])); !strings.Contains(got, want) {
				t.Errorf("plan %d: got %s, want %s", i, got, want)
			}
		}
	}
}

// settle carries a plan out as the cluster would, until nothing is left to do.
func settle(t *testing.T, p *plan, random *rand.Rand) {
	for range 1000 {
		s := p.evening(func(c *plannedChannel) bool { return len(c.Holders) != p.replicas(c) })
		for _, c := range p.channels {
			if staying := filter(c.Holders, func(node string) bool { return !p.leaving(node) }); p.leaving(c.owner) && staying != nil {
				c.owner = staying[0]
			}
			if next, err := p.needed(c); err == nil && next.channel != nil {
				s = next
			} else if err != nil && !errors.Is(err, errWait) {
				t.Fatalf("%s cannot move: %v", c.name, err)
			}
		}
		c := s.channel
		switch {
		case c == nil:
			return
		case s.holders != nil:
		case s.size < len(c.Holders):
			others := without(c.Holders, []string{c.owner})
			s.holders = without(c.Holders, others[random.IntN(len(others)):][:1])
		default:
			others := without(slices.Sorted(maps.Keys(p.nodes)), c.Holders)
			s.holders = slices.Sorted(slices.Values(append(others[random.IntN(len(others)):][:1], c.Holders...)))
		}
		if added := without(s.holders, c.Holders); len(s.holders)-len(added) <= len(s.holders)/2 || !slices.Contains(s.holders, c.owner) {
			t.Fatalf("%s goes from %v to %v, with owner %s", c.name, c.Holders, s.holders, c.owner)
		}
		p.take(s)
		c.Joining, c.fit, c.owner = nil, c.Holders, c.Holders[random.IntN(len(c.Holders))]
	}
	t.Fatal("the channels never come to rest")
}

func TestChannelsComeToRestOnTheNodesThatStay(t *testing.T) {
	for seed := range uint64(200) {
		random := rand.New(rand.NewPCG(seed, 0))
		names := "abcdefgh"[:3+random.IntN(6)]
		p := planOf(names, []int{0, 3, 4}[random.IntN(3)], slices.Repeat([]string{"abc"}, 1+random.IntN(12))...)
		for _, i := range random.Perm(len(names))[:random.IntN(len(names)-2)] {
			p.nodes[names[i:i+1]].leaving = true
		}
		settle(t, p, random)
		for _, c := range p.channels {
			if len(c.Holders) != p.replicas(c) || slices.ContainsFunc(c.Holders, p.leaving) {
				t.Fatalf("seed %d: %s ends on %v", seed, c.name, c.Holders)
			}
		}
		maps.DeleteFunc(p.nodes, func(_ string, n *plannedNode) bool { return n.leaving })
		settle(t, p, random)
		if nodes := p.staying(); nodes[len(nodes)-1].channels-nodes[0].channels > 2 {
			t.Errorf("seed %d: nodes hold from %d to %d channels", seed, nodes[0].channels, nodes[len(nodes)-1].channels)
		}
	}
}

func TestMoveToANodeThatStaysDownIsTakenBack(t *testing.T) {
	p := planOf("abcde", 3, "abd").fail("d")
	c := p.channels[0]
	c.Joining, c.Replaced, p.nodes["c"].channels = []string{"d"}, []string{"c"}, 9
	if _, err := p.needed(c); err == nil || !strings.Contains(err.Error(), `moving to node "d"`) {
		t.Errorf("at first, the reason is %v", err)
	}
	p.nodes["d"].givenUp = true
	if s, err := p.needed(c); err != nil || !slices.Equal(s.holders, []string{"a", "b", "c"}) {
		t.Errorf("then it goes to %v (%v)", s.holders, err)
	}
}

func TestNewStreamStartsWhereTheDataIs(t *testing.T) {
	p := planOf("abcdef", 3, "def")
	c := &plannedChannel{configured: 3, tips: map[string]broker.Tip{"e": {Term: 1, Index: 7}}}
	if got := p.first(c).holders; !slices.Equal(got, []string{"a", "b", "e"}) {
		t.Errorf("it starts on %v", got)
	}
}
