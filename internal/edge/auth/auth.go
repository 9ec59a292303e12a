// Package auth checks users' passwords. It slows guessing without slowing a crowd
// of honest clients.
//
// A right password can be recognised quickly, so delaying only the refusals would
// be useless: a guesser would take silence for "no" and hang up. Every attempt,
// right or wrong, therefore waits for its turn before anything is compared. A right
// password gives the turn back at once and a wrong one keeps it for a while.
// Clients that offer the same password at the same time share one turn.
package auth

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"crypto/subtle"
	"fmt"
	"log/slog"
	"net/netip"
	"runtime"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/golang-lru/v2/simplelru"
	"golang.org/x/sync/singleflight"

	"github.com/callsign-mq/callsign/internal/base/fault"
	"github.com/callsign-mq/callsign/internal/base/limit"
	"github.com/callsign-mq/callsign/internal/core/channel"
)

const (
	// A source gets one turn at a time for each user, so guesses at one user leave
	// the source's other turns free for everybody else there.
	turnsPerSource = 4
	wrongTurn      = 50 * time.Millisecond // the least that a wrong password keeps its turn

	waitingPerUser   = 256 // different passwords, from one source
	waitingPerSource = 50_000
	maxWait          = 30 * time.Second

	// Refusals to a source that keeps failing are also held back, for ever longer.
	freeFailures   = 3
	maxRefusalWait = 4 * time.Second
	forgiveAfter   = time.Minute
	trackedSources = 10_000
)

// An Authenticator knows the users. It is safe for concurrent use.
type Authenticator struct {
	table     atomic.Pointer[table]
	key       string // makes digests useless outside this process
	proofFile string
	logger    *slog.Logger

	flights singleflight.Group
	users   *gates[target]
	sources *gates[netip.Addr]
	hashing chan struct{} // keeps half the processors for messages

	open  context.Context
	close context.CancelFunc

	mu       sync.Mutex // guards failures and the proof file, and orders SetUsers
	failures *simplelru.LRU[netip.Addr, failures]
}

type (
	digest [sha256.Size]byte
	target struct {
		source netip.Addr
		user   string
	}
	failures struct {
		count int
		last  time.Time
	}
)

// New returns an Authenticator. With no users it admits everyone. It remembers
// successful checks across restarts in proofFile, unless that is empty.
func New(users map[string]User, proofFile string, logger *slog.Logger) *Authenticator {
	a := &Authenticator{
		key: rand.Text(), proofFile: proofFile, logger: logger,
		users:   newGates[target](1, waitingPerUser),
		sources: newGates[netip.Addr](turnsPerSource, waitingPerSource),
		hashing: make(chan struct{}, max(1, runtime.GOMAXPROCS(0)/2)),
	}
	a.failures, _ = simplelru.NewLRU[netip.Addr, failures](trackedSources, nil) // fails only for size 0
	a.open, a.close = context.WithCancel(context.Background())
	a.table.Store(new(table).next(users))
	a.loadProofs()
	return a
}

// Close sends away all who are waiting, and stops writing the proof file.
func (a *Authenticator) Close() {
	a.close()
	a.mu.Lock()
	defer a.mu.Unlock()
	a.proofFile = ""
}

var (
	errWrong   = fault.New(fault.Unauthenticated, "unknown user or wrong password")
	errMissing = fault.New(fault.Unauthenticated, "this server needs a user and a password")
	errBusy    = fault.New(fault.Unavailable, "too many passwords are waiting to be checked; try again")
)

// Authenticate returns who the client at address (an IP address, with or without a port) is. It fails with
// fault.Unauthenticated, the same for an unknown user as for a wrong password, or
// with fault.Unavailable if its turn does not come before ctx ends.
func (a *Authenticator) Authenticate(ctx context.Context, address, user, password string) (channel.Identity, *fault.Error) {
	t := a.table.Load()
	switch {
	case len(t.users) == 0:
		return channel.Identity{}, nil
	case user == "":
		return channel.Identity{}, errMissing
	case len(user) > limit.NameBytes || checkPassword(password) != nil:
		return channel.Identity{}, errWrong
	}

	who := target{sourceOf(address), user}
	offered := digest(sha256.Sum256([]byte(a.key + password)))
	flight := fmt.Sprintf("%d %s %s%s", t.version, who.source, offered[:], user)
	select {
	case result := <-a.flights.DoChan(flight, func() (any, error) { return a.attempt(t, who, password, offered), nil }):
		if err := result.Val.(*fault.Error); err != nil {
			return channel.Identity{}, err
		}
		return channel.Identity{User: user, Groups: t.users[user].Groups}, nil
	case <-ctx.Done():
		return channel.Identity{}, errBusy
	}
}

// attempt runs to its end even if the client has gone, or hanging up would free
// the turn.
func (a *Authenticator) attempt(t *table, who target, password string, offered digest) *fault.Error {
	ctx, cancel := context.WithTimeout(a.open, maxWait)
	defer cancel()
	err := a.takeTurn(ctx, t, who, password, offered)
	if err == errWrong {
		a.sleep(a.countFailure(who.source))
	}
	return err
}

func (a *Authenticator) takeTurn(ctx context.Context, t *table, who target, password string, offered digest) *fault.Error {
	leaveUser, ok := a.users.enter(ctx, who)
	if !ok {
		return errBusy
	}
	defer leaveUser()
	leaveSource, ok := a.sources.enter(ctx, who.source)
	if !ok {
		return errBusy
	}
	defer leaveSource()

	start := time.Now()
	s, exists := t.secretOf(who.user)
	err := a.compare(ctx, s, exists, password, offered)
	if err != nil {
		a.sleep(wrongTurn - time.Since(start))
	}
	return err
}

// compare tries the quick ways to recognise the password, then the hash. Only the
// hash can refuse, so all refusals take equally long.
func (a *Authenticator) compare(ctx context.Context, s *secret, exists bool, password string, offered digest) *fault.Error {
	if s.hasSeen(offered) {
		return nil
	}
	p, err := s.hash.prove(password)
	if err != nil {
		return fault.New(fault.Unavailable, "cannot check passwords: %v", err)
	}
	if known := s.proof.Load(); known == nil || subtle.ConstantTimeCompare(known[:], p[:]) == 0 {
		select {
		case a.hashing <- struct{}{}:
			defer func() { <-a.hashing }()
		case <-ctx.Done():
			return errBusy
		}
		if s.hasSeen(offered) { // by another source, while we waited
			return nil
		}
		if !s.hash.matches(password) || !exists {
			return errWrong
		}
		a.remember(s, p)
	}
	s.seen.Store(&offered)
	return nil
}

func (s *secret) hasSeen(offered digest) bool {
	seen := s.seen.Load()
	return seen != nil && subtle.ConstantTimeCompare(seen[:], offered[:]) == 1
}

// countFailure returns how long to hold the refusal back.
func (a *Authenticator) countFailure(source netip.Addr) time.Duration {
	a.mu.Lock()
	defer a.mu.Unlock()
	f, _ := a.failures.Get(source)
	if time.Since(f.last) > forgiveAfter {
		f.count = 0
	}
	f.count, f.last = f.count+1, time.Now()
	a.failures.Add(source, f)
	if f.count <= freeFailures {
		return 0
	}
	return min(wrongTurn<<min(f.count-freeFailures, 10), maxRefusalWait)
}

func (a *Authenticator) sleep(d time.Duration) {
	select {
	case <-time.After(d):
	case <-a.open.Done():
	}
}
