package auth

import (
	"hash/maphash"
	"maps"
	"slices"
	"sync/atomic"

	"github.com/callsign-mq/callsign/internal/core/channel"
)

// A User is one entry of the configuration.
type User struct {
	Hash   Hash
	Groups []string
}

// A table is one version of the users. It never changes.
type table struct {
	version uint64
	users   map[string]User
	secrets map[hashID]*secret
	decoys  []Hash
}

// A secret is a hash with what is known of the password behind it.
type secret struct {
	hash  Hash
	seen  atomic.Pointer[digest] // the password, once this process has checked it
	proof atomic.Pointer[proof]  // the password, once any process has
}

// next returns the table that follows t. Hashes that stay keep what is known.
func (t *table) next(users map[string]User) *table {
	n := &table{version: t.version + 1, users: users, secrets: map[hashID]*secret{}}
	for _, user := range users {
		id := user.Hash.id()
		n.secrets[id] = t.secrets[id]
		if n.secrets[id] == nil {
			n.secrets[id] = &secret{hash: user.Hash}
		}
		n.decoys = append(n.decoys, user.Hash)
	}
	return n
}

func (t *table) holds(users map[string]User) bool {
	return maps.EqualFunc(t.users, users, func(a, b User) bool {
		return a.Hash.Text() == b.Hash.Text() && slices.Equal(a.Groups, b.Groups)
	})
}

var decoySeed = maphash.MakeSeed()

// secretOf returns a user's secret. An unknown user gets a real user's hash with
// nothing known of it, so that refusing takes the same work.
func (t *table) secretOf(name string) (s *secret, exists bool) {
	if user, ok := t.users[name]; ok {
		return t.secrets[user.Hash.id()], true
	}
	return &secret{hash: t.decoys[maphash.String(decoySeed, name)%uint64(len(t.decoys))]}, false
}

// SetUsers replaces the users. It returns the judge of sessions that logged on
// before: their user's new identity, or false if the user is gone or has another
// password.
func (a *Authenticator) SetUsers(users map[string]User) func(user string) (channel.Identity, bool) {
	a.mu.Lock()
	defer a.mu.Unlock()
	old := a.table.Load()
	if !old.holds(users) {
		a.table.Store(old.next(users))
		a.saveProofs()
	}
	return func(name string) (channel.Identity, bool) {
		if name == "" {
			return channel.Identity{}, len(users) == 0
		}
		user, ok := users[name]
		return channel.Identity{User: name, Groups: user.Groups}, ok && user.Hash.Text() == old.users[name].Hash.Text()
	}
}

// Version changes whenever the users do.
func (a *Authenticator) Version() uint64 { return a.table.Load().version }

func (a *Authenticator) loadProofs() {
	if a.proofFile == "" {
		return
	}
	proofs, err := readProofs(a.proofFile)
	a.reportProofs(err)
	for id, s := range a.table.Load().secrets {
		if p, ok := proofs[id]; ok {
			s.proof.Store(&p)
		}
	}
	a.saveProofs()
}

// saveProofs keeps only the proofs of current hashes. The caller holds a.mu.
func (a *Authenticator) saveProofs() {
	if a.proofFile == "" {
		return
	}
	proofs := map[hashID]proof{}
	for id, s := range a.table.Load().secrets {
		if p := s.proof.Load(); p != nil {
			proofs[id] = *p
		}
	}
	a.reportProofs(writeProofs(a.proofFile, proofs))
}

func (a *Authenticator) remember(s *secret, p proof) {
	a.mu.Lock()
	defer a.mu.Unlock()
	s.proof.Swap(&p)
	if a.proofFile != "" {
		a.reportProofs(appendProof(a.proofFile, s.hash.id(), p))
	}
}

func (a *Authenticator) reportProofs(err error) {
	if err != nil {
		a.logger.Warn("cannot remember logons, so they will be slower after a restart", "error", err)
	}
}
