package broker

import (
	"context"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/callsign-mq/callsign/internal/base/fault"
	"github.com/callsign-mq/callsign/internal/base/message"
	"github.com/callsign-mq/callsign/internal/core/channel"
)

// A Channel keeps one channel running. When its engine fails, because a write
// or a sync did, the Channel opens another from what is really on disk.
type Channel struct {
	copyStatus
	Refusals Refusals

	broker *Broker
	name   string
	logger *slog.Logger
	config atomic.Pointer[ChannelConfig]
	digest atomic.Uint64 // of config, in a cluster
	// Commits says how long batches have taken to become durable.
	Commits  CommitTimes
	damaged  atomic.Bool // some of its files have been found unsound
	closedBy error       // see stayClosed

	engine    atomic.Pointer[engine] // the newest, which may have failed
	reopening sync.Mutex             // held from closing one engine's files until the next has them
	opening   sync.Mutex             // keeps a new engine from missing a new configuration
	stop      chan struct{}
	watcher   sync.WaitGroup
}

func openChannel(b *Broker, name string, config ChannelConfig) (*Channel, error) {
	ch := &Channel{broker: b, name: name, logger: b.logger.With("channel", name), stop: make(chan struct{})}
	ch.setConfig(config)
	if err := ch.open(); err != nil && ch.Damaged() {
		if !b.replicated {
			ch.stayClosed(err)
			return ch, nil
		}
		ch.engine.Store(stoppedEngine(ch, err)) // until another node's copy replaces it
	} else if err != nil {
		return nil, fmt.Errorf("open channel %q: %w", name, err)
	}
	ch.watcher.Go(ch.watch)
	return ch, nil
}

func (ch *Channel) open() error {
	ch.opening.Lock()
	defer ch.opening.Unlock()
	if ch.lacksFiles() {
		ch.engine.Store(engineWithoutFiles(ch))
		return nil
	}
	ch.broker.disk.adjustBallast()
	e, err := openEngine(ch)
	if err == nil && ch.broker.replicated && e.isOwner() {
		// It has started by itself, for the new epoch that restored files need.
		err = e.close(errNotOwner)
		if err == nil {
			e, err = openEngine(ch)
		}
	}
	if err == nil {
		ch.engine.Store(e)
	}
	return ch.noteDamage(err)
}

// reopen replaces an engine that has stopped, unless that has been done.
func (ch *Channel) reopen(stopped *engine) error {
	ch.reopening.Lock()
	defer ch.reopening.Unlock()
	if ch.engine.Load() != stopped {
		return nil
	}
	return ch.open()
}

func (ch *Channel) watch() {
	const firstPause, longestPause = 20 * time.Millisecond, 2 * time.Second
	ch.broker.disk.beginWatching()
	defer ch.broker.disk.endWatching()
	for {
		e := ch.engine.Load()
		select {
		case <-ch.stop:
			return
		case <-e.core.stopped:
		}
		failure := e.core.failure.Load()
		if failure != errNotOwner {
			ch.logger.Error("channel stopped; reopening it from disk", "error", failure.Reason)
		}
		_ = e.release() // its files may well be in trouble
		pause := firstPause
		if failure == errNotOwner {
			pause = 0
		}
		for ; ; pause = min(max(2*pause, firstPause), longestPause) {
			select {
			case <-ch.stop:
				return
			case <-time.After(pause):
			}
			err := ch.reopen(e)
			if err == nil {
				break
			}
			ch.logger.Error("cannot reopen the channel", "error", err)
		}
		if failure != errNotOwner {
			ch.logger.Info("channel reopened")
		}
	}
}

// storageFailure returns what clients are told when a read or a write has failed.
func (ch *Channel) storageFailure(err error) *fault.Error {
	return fault.New(fault.Unavailable, "the channel is recovering from a storage failure: %v", ch.noteDamage(err))
}

func (ch *Channel) close(cause *fault.Error) error {
	if ch.closedBy != nil {
		return nil
	}
	close(ch.stop)
	ch.watcher.Wait()
	ch.reopening.Lock()
	defer ch.reopening.Unlock()
	if err := ch.engine.Load().close(cause); err != nil {
		return fmt.Errorf("close channel %q: %w", ch.name, err)
	}
	return nil
}

// Name returns the channel's name.
func (ch *Channel) Name() string { return ch.name }

// Config returns the channel's configuration.
func (ch *Channel) Config() ChannelConfig { return *ch.config.Load() }

func (ch *Channel) setConfig(config ChannelConfig) {
	ch.config.Store(&config)
	if ch.broker.replicated {
		ch.digest.Store(config.digest())
	}
}

// ConfigDigest is the same on all nodes that configure the channel alike.
func (ch *Channel) ConfigDigest() uint64 { return ch.digest.Load() }

// Ready returns nil if the channel is open, and else the reason.
func (ch *Channel) Ready() error {
	if err := ch.engine.Load().core.err(); err != nil {
		return fmt.Errorf("channel %q: %w", ch.name, err)
	}
	return nil
}

// View runs look under the core's lock. It must change nothing, and not block.
func (ch *Channel) View(look func(*channel.Channel)) error {
	return ch.ViewInSlices(func(core *channel.Channel, _ channel.Yield) { look(core) })
}

// ViewInSlices is View for a job that is long or reads the store, and yields for that.
func (ch *Channel) ViewInSlices(look func(*channel.Channel, channel.Yield)) error {
	e := ch.engine.Load()
	if refusal := e.role.get().refusal(); refusal != nil {
		return refusal
	}
	e.core.doInSlices(look)
	return e.core.err()
}

// Change runs change under the core's lock, and returns once what it did is on disk.
func (ch *Channel) Change(change func(*channel.Channel)) error {
	e := ch.engine.Load()
	if refusal := e.role.get().refusal(); refusal != nil {
		return refusal
	}
	return e.commits.change(change)
}

// Read yields the messages at the wanted positions that the log has.
func (ch *Channel) Read(want message.Ranges, visit func(message.Chunk) bool) error {
	return ch.engine.Load().storage.Read(want, visit)
}

// Bytes returns the size of the channel's log.
func (ch *Channel) Bytes() int64 { return ch.engine.Load().storage.Bytes() }

// Disconnects returns the recent disconnects, newest first, while the channel is open. A
// follower has those that its owner has recorded.
func (ch *Channel) Disconnects() []channel.Disconnect {
	var history channel.Disconnects
	ch.engine.Load().core.look(func(core *channel.Channel) { history = core.Disconnects() })
	return history.List()
}

func (ch *Channel) disconnected(d channel.Disconnect) {
	level := slog.LevelInfo
	if d.Cause.Code == fault.Closed || d.Cause.Code == fault.Unavailable {
		level = slog.LevelDebug
	}
	ch.logger.Log(context.Background(), level, "client disconnected",
		"name", d.Name, "user", d.User, "protocol", d.Protocol, "address", d.Address, "cause", d.Cause.Error())
}

// interruption returns channel.Env.Interruption for the engine that is being opened.
func (ch *Channel) interruption(recovered bool) string {
	last := ch.engine.Load()
	switch {
	case recovered:
		return "the channel was restored from a backup, or salvaged"
	case ch.broker.replicated:
		return "the channel's owner failed, or lost touch with its cluster"
	case last != nil && last.core.err() != nil:
		return last.core.failure.Load().Reason
	}
	return "the server crashed, was killed or lost power"
}
