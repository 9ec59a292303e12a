package broker

import (
	"container/list"
	"net"
	"strings"
	"sync"

	"github.com/callsign-mq/callsign/internal/base/fault"
	"github.com/callsign-mq/callsign/internal/base/limit"
	"github.com/callsign-mq/callsign/internal/core/channel"
)

const (
	refusalsKept       = 1000 // of each kind
	refusalReasonBytes = 1024
)

// A RepeatedRefusal is the last of some refusals that differ only in their time and port.
type RepeatedRefusal struct {
	channel.Refusal
	Count int
}

// Refusals remembers a channel's recent refusals of access, in memory.
type Refusals struct {
	mu sync.Mutex
	// Strangers are kept apart, so that they cannot push out the users.
	strangers, users recentRefusals
}

type recentRefusals struct {
	byKey map[refusalKey]*list.Element
	order list.List // of *keyedRefusal, newest first
}

type refusalKey struct{ name, user, protocol, host, reason string }

type keyedRefusal struct {
	key refusalKey
	RepeatedRefusal
}

// Add notes a refusal. It does not block.
func (rs *Refusals) Add(r channel.Refusal) {
	r.Name, r.User = shortCopy(r.Name, limit.NameBytes), shortCopy(r.User, limit.NameBytes)
	r.Cause = &fault.Error{Code: r.Cause.Code, Reason: shortCopy(r.Cause.Reason, refusalReasonBytes)}
	rs.mu.Lock()
	defer rs.mu.Unlock()
	if r.Cause.Code == fault.Unauthenticated {
		rs.strangers.add(r)
	} else {
		rs.users.add(r)
	}
}

func (recent *recentRefusals) add(r channel.Refusal) {
	host, _, err := net.SplitHostPort(r.Address)
	if err != nil { // a proxy gave no port
		host = r.Address
	}
	key := refusalKey{r.Name, r.User, r.Protocol, host, r.Cause.Reason}
	if known := recent.byKey[key]; known != nil {
		entry := known.Value.(*keyedRefusal)
		entry.RepeatedRefusal = RepeatedRefusal{r, entry.Count + 1}
		recent.order.MoveToFront(known)
		return
	}
	if recent.byKey == nil {
		recent.byKey = map[refusalKey]*list.Element{}
	}
	recent.byKey[key] = recent.order.PushFront(&keyedRefusal{key, RepeatedRefusal{r, 1}})
	if len(recent.byKey) > refusalsKept {
		oldest := recent.order.Remove(recent.order.Back()).(*keyedRefusal)
		delete(recent.byKey, oldest.key)
	}
}

// All returns what is remembered, in no order.
func (rs *Refusals) All() (all []RepeatedRefusal) {
	rs.mu.Lock()
	defer rs.mu.Unlock()
	for _, recent := range []*recentRefusals{&rs.strangers, &rs.users} {
		for e := recent.order.Front(); e != nil; e = e.Next() {
			all = append(all, e.Value.(*keyedRefusal).RepeatedRefusal)
		}
	}
	return all
}

// shortCopy keeps none of text's memory, which may be a whole request's.
func shortCopy(text string, mostBytes int) string {
	if len(text) > mostBytes {
		return strings.ToValidUTF8(text[:mostBytes], "") + "..."
	}
	return strings.Clone(text)
}
