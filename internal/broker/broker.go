// Package broker drives channels. It gives each channel's rules a log, a
// checkpoint store and a clock, commits their batches, and carries their events
// to the edges. It knows no protocol.
package broker

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"
	"golang.org/x/sync/errgroup"

	"github.com/callsign-mq/callsign/internal/base/fault"
	"github.com/callsign-mq/callsign/internal/core/channel"
	"github.com/callsign-mq/callsign/internal/storage/datadir"
	"github.com/callsign-mq/callsign/internal/storage/state"
)

// Config describes a broker.
type Config struct {
	Dir      string
	FS       vfs.FS // nil: the operating system's
	Logger   *slog.Logger
	Channels map[string]ChannelConfig
	// Replicated makes each channel a copy that follows another node's log, until
	// it is told to Lead.
	Replicated bool
}

// ChannelConfig describes one channel.
type ChannelConfig struct {
	Rules channel.Settings
	// History that no durable needs is kept for replay within both bounds.
	RetainAge   time.Duration
	RetainBytes int64
	// MaxBytes bounds the log; zero leaves that to the disk.
	MaxBytes int64
	// Replicas is how many nodes of a cluster hold the channel; zero is the default.
	Replicas int
}

// Persistent reports whether the channel has a log.
func (c ChannelConfig) Persistent() bool { return c.Rules.Persistence != channel.None }

// A Broker is the channels of one data folder.
type Broker struct {
	fs         vfs.FS
	dir        *datadir.Dir
	disk       *disk
	logger     *slog.Logger
	replicated bool

	changing  sync.Mutex // held by Reconfigure and Close
	closed    atomic.Bool
	channels  atomic.Pointer[map[string]*Channel]
	unused    atomic.Pointer[[]string]
	copyTurns copyTurns
	freezes   freezeClock
}

// Open locks the data folder and brings every channel up to date. One whose files are
// damaged stays closed, unless that would leave a single server with nothing to serve.
func Open(config Config) (*Broker, error) {
	b := &Broker{fs: config.FS, replicated: config.Replicated, copyTurns: newCopyTurns(), logger: cmp.Or(config.Logger, slog.New(slog.DiscardHandler))}
	if b.fs == nil {
		b.fs = vfs.Default
	}
	dir, err := datadir.Open(b.fs, config.Dir)
	if err != nil {
		return nil, err
	}
	b.dir = dir
	b.disk = newDisk(b.fs, config.Dir, b.logger)
	b.channels.Store(&map[string]*Channel{})
	b.makeRoomToOpen()
	err = b.dir.Upgrade()
	if err == nil {
		err = b.dir.DiscardIncoming(func(name string) bool {
			c, configured := config.Channels[name]
			return b.replicated && configured && c.Persistent()
		})
	}
	if err == nil {
		err = b.Reconfigure(config.Channels)
	}
	if err != nil {
		return nil, errors.Join(err, b.dir.Close())
	}
	return b, nil
}

// makeRoomToOpen frees what it can on a full disk, since opening a channel writes.
func (b *Broker) makeRoomToOpen() {
	if b.disk.available() >= b.disk.floor() {
		return
	}
	stored, _ := b.dir.Channels() // opening the channels reports any trouble
	for _, name := range stored {
		_, stateDir := b.dir.Channel(name)
		if err := state.RemoveUnusedTables(b.fs, stateDir); err != nil {
			b.logger.Warn("cannot remove unused files", "channel", name, "error", err)
		}
	}
	b.disk.adjustBallast()
}

// Close ends every session, checkpoints every channel and unlocks the folder.
func (b *Broker) Close() error {
	b.changing.Lock()
	defer b.changing.Unlock()
	wasClosed := b.closed.Swap(true)
	if wasClosed {
		return nil
	}
	return errors.Join(closeAll(b.Channels(), "the server is stopping"), b.dir.Close())
}

func closeAll(channels []*Channel, why string) error {
	errs := make([]error, len(channels))
	var wg sync.WaitGroup
	for i, ch := range channels {
		wg.Go(func() { errs[i] = ch.close(fault.New(fault.Unavailable, "%s", why)) })
	}
	wg.Wait()
	return errors.Join(errs...)
}

// Channel returns a channel, or nil.
func (b *Broker) Channel(name string) *Channel { return (*b.channels.Load())[name] }

// Channels returns every channel, by name.
func (b *Broker) Channels() []*Channel {
	return slices.SortedFunc(maps.Values(*b.channels.Load()), func(a, b *Channel) int { return strings.Compare(a.name, b.name) })
}

// Reconfigure adds, changes and removes channels, or else changes nothing. The
// files of a channel that is removed or loses its persistence stay as they are.
func (b *Broker) Reconfigure(configs map[string]ChannelConfig) error {
	b.changing.Lock()
	defer b.changing.Unlock()
	if b.closed.Load() {
		return errors.New("the server has stopped")
	}
	next := make(map[string]*Channel, len(configs))
	var kept []*Channel
	var fresh []string
	for _, name := range slices.Sorted(maps.Keys(configs)) {
		if ch := b.Channel(name); ch != nil && ch.Config().Persistent() == configs[name].Persistent() {
			kept = append(kept, ch)
		} else {
			fresh = append(fresh, name)
		}
	}
	opened, err := b.openAll(fresh, configs)
	for _, ch := range slices.Concat(kept, opened) {
		next[ch.name] = ch
	}
	if err == nil {
		err = damageOfAll(slices.Concat(kept, opened))
	}
	if err == nil {
		err = reconfigureAll(kept, configs)
	}
	if err != nil {
		return errors.Join(err, closeAll(opened, "the configuration was refused"))
	}
	gone := slices.DeleteFunc(b.Channels(), func(ch *Channel) bool { return next[ch.name] == ch })
	b.noteUnusedFiles(configs) // first, so that a channel that has files is never missing from both lists for long
	b.channels.Store(&next)
	b.drop(gone)
	for _, ch := range slices.Concat(kept, opened) {
		if ch.ClosedByDamage() {
			ch.logger.Error("the channel stays closed because its files are damaged; the others are served", "error", ch.closedBy, "remedy", damageRemedy)
		}
	}
	b.disk.keepClaims(configs)
	return nil
}

// drop closes the channels that a reload has removed. No copy of them goes on.
func (b *Broker) drop(gone []*Channel) {
	errs := []error{closeAll(gone, "the channel has been reconfigured")}
	for _, ch := range gone {
		errs = append(errs, ch.DiscardPartialCopy())
	}
	if err := errors.Join(errs...); err != nil {
		b.logger.Error("cannot close a channel", "error", err)
	}
}

// damageOfAll returns nil unless damage has closed every channel.
func damageOfAll(channels []*Channel) error {
	errs := make([]error, len(channels))
	for i, ch := range channels {
		if errs[i] = ch.closedBy; errs[i] == nil {
			return nil
		}
	}
	return errors.Join(errs...)
}

// UnusedChannels returns those that had files here at the last start or reload, and are
// not configured with persistence. The slice is not to be changed.
func (b *Broker) UnusedChannels() []string { return *b.unused.Load() }

// noteUnusedFiles speaks up for backlogs that no list would show.
func (b *Broker) noteUnusedFiles(configs map[string]ChannelConfig) {
	stored, _ := b.dir.Channels() // it is only a warning
	var unused []string
	defer b.unused.Store(&unused)
	for _, name := range stored {
		if config, ok := configs[name]; !ok || !config.Persistent() {
			unused = append(unused, name)
			b.logger.Warn("the data folder holds a channel that is not configured with persistence; its files are kept until it is", "channel", name)
		}
	}
}

// openAll opens several channels at a time, since each mostly waits for syncs. It
// returns those that it has opened even with an error.
func (b *Broker) openAll(names []string, configs map[string]ChannelConfig) ([]*Channel, error) {
	opened := make([]*Channel, len(names))
	var opening errgroup.Group
	opening.SetLimit(8)
	for i, name := range names {
		opening.Go(func() (err error) {
			opened[i], err = openChannel(b, name, configs[name])
			return err
		})
	}
	err := opening.Wait()
	return slices.DeleteFunc(opened, func(ch *Channel) bool { return ch == nil }), err
}

// reconfigureAll holds every core's lock while it checks all and then changes all.
func reconfigureAll(channels []*Channel, configs map[string]ChannelConfig) (err error) {
	for _, ch := range channels {
		ch.opening.Lock()
		defer ch.opening.Unlock()
	}
	cores := map[*Channel]*channel.Channel{}
	withCores(channels, cores, func() { err = reconfigureLocked(channels, cores, configs) })
	if err != nil {
		return err
	}
	for _, ch := range channels {
		ch.engine.Load().applyTemplates()
	}
	return nil
}

// withCores adds to cores those of the channels that are open, and runs act under all their locks.
func withCores(channels []*Channel, cores map[*Channel]*channel.Channel, act func()) {
	if len(channels) == 0 {
		act()
		return
	}
	first, rest := channels[0], channels[1:]
	ran := first.engine.Load().core.do(func(core *channel.Channel) {
		cores[first] = core
		withCores(rest, cores, act)
	})
	if !ran {
		withCores(rest, cores, act)
	}
}

func reconfigureLocked(channels []*Channel, cores map[*Channel]*channel.Channel, configs map[string]ChannelConfig) error {
	for _, ch := range channels {
		if cores[ch] == nil {
			continue
		}
		if err := cores[ch].CheckSettings(configs[ch.name].Rules); err != nil {
			return fmt.Errorf("channel %q: %w", ch.name, err)
		}
	}
	for _, ch := range channels {
		ch.setConfig(configs[ch.name])
		if cores[ch] != nil {
			ch.engine.Load().configure(cores[ch])
		}
	}
	return nil
}

// Ready returns nil if every channel is open, and else the reason.
func (b *Broker) Ready() error {
	if b.closed.Load() {
		return errors.New("the server is stopping")
	}
	for _, ch := range b.Channels() {
		if err := ch.Ready(); err != nil {
			return err
		}
	}
	return nil
}

// ImplicitLogon reports whether a channel logs clients on at their first command.
func (b *Broker) ImplicitLogon(channelName string) bool {
	ch := b.Channel(channelName)
	return ch != nil && ch.Config().Rules.ImplicitLogon
}

// Logon opens a session, whose first event is Welcome or Closed. Commands may
// follow at once.
func (b *Broker) Logon(channelName string, l channel.Logon, sink Sink) *Session {
	s := &Session{sink: sink}
	if ch := b.Channel(channelName); ch != nil {
		ch.engine.Load().logon(s, l)
	} else {
		s.Post(channel.Closed{Err: fault.New(fault.NoChannel, "this server has no channel %.100q", channelName)})
	}
	return s
}
