package cluster

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"sync"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"
	"golang.org/x/time/rate"

	"github.com/callsign-mq/callsign/internal/broker"
	"github.com/callsign-mq/callsign/internal/cluster/clusterstate"
	"github.com/callsign-mq/callsign/internal/storage/disk"
)

// firstPatience is how long a replica may be of no use before it is made anew.
const firstPatience = 20 * time.Second

// A standing is whether this node votes in JetStream's elections. Raft is safe only
// if voters remember what they have stored, so a node starts without a vote, and
// takes it up once it has met a majority. It abstains
//
//   - while it is blank: its JetStream files are gone, or older than other nodes have
//     known them. It starts anew when the guard consents, or the loss is accepted.
//   - for a moment after JetStream has failed. If that keeps happening, it starts anew
//     when the guard consents, and else tries again with the files that it has.
//   - while it is not a member, or its release is too old.
//   - while its disk is full or its link too slow, as long as a majority votes without it.
//
// Only the supervising goroutine changes it.
type standing struct {
	node *Node

	mu       sync.Mutex
	told     standingState
	guard    *guard             // of JetStream's files, while the node abstains
	withheld string             // why the guard last refused its consent
	renewals map[string]renewal // by channel

	marks      marks
	unreadable error // the marks were written by a newer release
	founding   bool  // it has deleted its files for an acceptance, and waits until all have
	unfit      bool  // its files seem to be why JetStream fails
	diskFull   bool
	excluded   string // why it last said that it takes no part
	patience   time.Duration
	failed     time.Time
	complaints rate.Sometimes
	losses     losses
	congestion congestion
}

// standingState is what a beat tells of a standing.
type standingState struct {
	Votes     bool
	Slow      bool // it abstains because its link is too slow
	Blank     bool
	Mark      uint64            // see marks
	Seen      map[string]uint64 // never changed
	Accepted  acceptance        // the last for which it has deleted its files
	Asks      acceptance        // the last that an administrator has given this node
	Keeps     []string          `json:",omitzero"` // the channels that had an owner then, until all nodes have acted; never changed
	Rate      int64             // bytes a second that it sends to a node that keeps up
	Congested []string          // the nodes that take its entries too slowly; never changed
}

// jetStreamDir is where NATS keeps all that Raft knows.
func (c Config) jetStreamDir() string { return filepath.Join(c.streamDir(), "jetstream") }

// asideDir has JetStream's files from before the last accepted loss.
func (c Config) asideDir() string { return c.jetStreamDir() + "@aside" }

func (s *standing) load(n *Node) {
	s.node, s.patience, s.complaints.Interval = n, firstPatience, warningInterval
	s.marks, s.unreadable = readMarks(n.config)
	_, err := os.Stat(n.config.jetStreamDir())
	s.change(func(told *standingState) {
		told.Blank, told.Mark, told.Seen = disk.IsAbsent(err), s.marks.own, s.marks.seen
		s.guard = n.newGuard(streamFiles)
	})
}

func (s *standing) state() standingState {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.told
}

// whyBlank says what a blank node waits for.
func (s *standing) whyBlank() string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return fmt.Sprintf("it is new or has lost files, and does not vote yet (%s)", cmp.Or(s.withheld, "it waits for the other nodes"))
}

func (s *standing) change(change func(*standingState)) {
	s.mu.Lock()
	defer s.mu.Unlock()
	change(&s.told)
}

// awaitsCopy reports whether this node is blank, and its copy lacks what the guard
// wants a majority to have.
func (s *standing) awaitsCopy(channelName string, tip broker.Tip) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.told.Blank && s.guard != nil && tip.Compare(s.guard.goal(channelName)) < 0
}

// review reports whether the bus must end, so that the node starts or stops voting.
func (s *standing) review() (restart bool) {
	n, told := s.node, s.state()
	leased := n.roster.hasMajority(n.roster.members()) // first, so that the marks are held against that majority's
	if node := s.marks.knownLater(n.roster); node != "" && !told.Blank {
		n.config.Logger.Warn("this node's data folder is older than another node has known it; it does not vote until the others hold all that it may have lost", "node", node)
		s.change(func(told *standingState) { told.Blank = true })
		told.Blank = true
	}
	accepted, due := s.dueAcceptance()
	if told.Votes {
		if !told.Blank {
			s.advanceMarks()
		}
		if n.broker.FreeBytes() < 0 && s.othersHaveRoom() {
			n.config.Logger.Warn("this node's disk is full; it stops following until it has room")
			s.diskFull = true
		}
		congested := n.congested()
		if congested {
			n.config.Logger.Warn("this node takes batches more slowly than a majority does; it stops following for a while", "for", s.congestion.beginAbsence())
			s.change(func(told *standingState) { told.Slow = true })
		}
		return told.Blank || s.diskFull || congested || due || n.exclusion() != ""
	}
	var err error
	switch {
	case n.exclusion() != "":
		return s.stayOut()
	case due:
		err = s.obey(accepted)
	default:
		restart, err = s.tryToVote(told.Blank, leased)
	}
	if err != nil && n.roster.since(s.guard.since) > 2*settleTime {
		s.complaints.Do(func() { n.config.Logger.Warn("this node does not vote yet", "cause", err) })
	}
	return restart
}

func (s *standing) othersHaveRoom() bool {
	free, ok := s.node.dispensable()
	return ok && free > marginBytes
}

// stayOut says why the node takes no part. Once it has been removed, nothing rests on its votes.
func (s *standing) stayOut() (restart bool) {
	n := s.node
	if why := n.exclusion(); why != s.excluded {
		n.config.Logger.Warn("this node takes no part in the cluster", "cause", why)
		s.excluded = why
	}
	if n.roster.layout().stateOf(n.config.Node) == clusterstate.Removed && !s.state().Blank {
		if err := s.deleteFiles(); err != nil {
			s.complaints.Do(func() { n.config.Logger.Error("cannot delete the stream files", "error", err) })
		}
	}
	return false
}

// tryToVote reports whether a node that abstains may stop that. It deletes JetStream's
// files first if they are not to be used again.
func (s *standing) tryToVote(blank, leased bool) (bool, error) {
	n := s.node
	if s.unreadable != nil || !leased || time.Since(s.failed) < time.Second {
		return false, s.unreadable
	}
	_, othersSuffice := n.dispensable()
	if othersSuffice && s.diskFull && n.broker.FreeBytes() < marginBytes {
		return false, broker.ErrNoRoom
	}
	if othersSuffice && s.state().Slow && n.staysAway() {
		return false, nil
	}
	if s.founding {
		if waiting := s.awaitFounders(); waiting {
			return false, nil
		}
	}
	if !blank && !s.unfit {
		return true, nil
	}
	if err := s.consent(); err != nil {
		return !blank && time.Since(s.failed) > 2*settleTime, err
	}
	if !blank {
		n.config.Logger.Warn("discarding this node's replicas of the streams; a majority has all that they held")
		s.patience *= 2
	}
	if err := s.startAnew(); err != nil {
		return false, err
	}
	return true, nil
}

// consent asks the guard about every channel.
func (s *standing) consent() error {
	if s.founding {
		return nil
	}
	var errs []error
	for _, ch := range s.node.broker.Channels() {
		if !ch.Config().Persistent() {
			continue
		}
		if err := s.guard.check(ch.Name()); err != nil {
			errs = append(errs, fmt.Errorf("channel %q: %w", ch.Name(), err))
		}
	}
	s.change(func(*standingState) {
		s.withheld = ""
		if len(errs) > 0 {
			s.withheld = errs[0].Error()
		}
	})
	return errors.Join(errs...)
}

// startAnew leaves the node with an empty folder for JetStream, and a mark that no
// other node has seen.
func (s *standing) startAnew() error {
	if err := s.deleteFiles(); err != nil {
		return err
	}
	next := s.marks
	for _, b := range s.node.roster.known() {
		next.own = max(next.own, b.Seen[s.node.config.Node])
	}
	next.own++
	if err := s.saveMarks(next); err != nil {
		return err
	}
	if err := disk.MakeDir(vfs.Default, s.node.config.jetStreamDir()); err != nil {
		return err
	}
	s.founding = false
	s.change(func(told *standingState) { told.Blank = false })
	return nil
}

// deleteFiles deletes all of JetStream's files or none, and leaves the node blank.
func (s *standing) deleteFiles() error {
	dir := s.node.config.jetStreamDir()
	err := disk.RemoveAll(vfs.Default, dir+"@removed")
	if _, statErr := os.Stat(dir); err == nil && statErr == nil {
		err = disk.Rename(vfs.Default, dir, dir+"@removed")
	}
	if err != nil {
		return err
	}
	s.change(func(told *standingState) { told.Blank = true })
	return disk.RemoveAll(vfs.Default, dir+"@removed")
}

// setFilesAside is deleteFiles for files that may hold the last trace of some batches.
func (s *standing) setFilesAside() error {
	config := s.node.config
	if _, err := os.Stat(config.jetStreamDir()); disk.IsAbsent(err) {
		return s.deleteFiles()
	}
	if err := disk.RemoveAll(vfs.Default, config.asideDir()); err != nil {
		return err
	}
	if err := disk.Rename(vfs.Default, config.jetStreamDir(), config.asideDir()); err != nil {
		return err
	}
	config.Logger.Warn("this node's stream files have been set aside", "path", config.asideDir())
	return s.deleteFiles()
}

// busEnded turns from voting to abstaining, or back. The error is the bus's, if it failed.
func (s *standing) busEnded(err error) {
	switch {
	case s.state().Votes:
		if err != nil && !errors.As(err, new(portError)) {
			s.diskFull = s.node.broker.FreeBytes() < 0
			s.unfit = !s.diskFull && (errors.Is(err, errUnhealthy) || time.Since(s.failed) < time.Minute)
			s.failed = time.Now()
		}
		s.change(func(told *standingState) {
			told.Votes = false
			s.guard = s.node.newGuard(streamFiles)
		})
	case err == nil:
		s.diskFull, s.unfit = false, false
		s.change(func(told *standingState) { told.Votes, told.Slow = true, false })
	}
}

// advanceMarks stores a new mark if the cluster has written since the last, and what
// has been heard of the other nodes' marks.
func (s *standing) advanceMarks() {
	if time.Since(s.marks.tried) < markEvery {
		return
	}
	s.marks.tried = time.Now()
	next := s.marks.advanced(s.node.roster.everyone(), s.node.config.Node)
	if next.own == s.marks.own && maps.Equal(next.seen, s.marks.seen) {
		return
	}
	if err := s.saveMarks(next); err != nil {
		s.node.config.Logger.Debug("cannot store the node's marks", "error", err)
	}
}

func (s *standing) saveMarks(next marks) error {
	if err := next.write(s.node.config); err != nil {
		return err
	}
	s.marks = next
	s.change(func(told *standingState) { told.Mark, told.Seen = next.own, next.seen })
	return nil
}
