package broker

import (
	"errors"

	"github.com/callsign-mq/callsign/internal/base/message"
	"github.com/callsign-mq/callsign/internal/core/channel"
	"github.com/callsign-mq/callsign/internal/storage/datadir"
)

// A storage is where an engine keeps its channel: a diskStorage or a memoryStorage.
// Only the methods that are given a core run under its lock, and they do no I/O.
type storage interface {
	batchLog
	roomKeeper

	// load returns a core that has all that is stored. It is not started.
	load(channel.Env) (*channel.Channel, error)
	// recovery reports whether the files come from a restore or a salvage, and what
	// that has lost. It goes on doing so until clearRecovery.
	recovery() (lost message.Ranges, recovered bool, err error)
	clearRecovery() error
	// configure follows a change to the channel's configuration, and the core's start.
	configure(*channel.Channel)
	// maintain does the slow work that is due. It is called at each tick, from one goroutine.
	maintain()
	// checkpointAndCompact leaves nothing to replay, and removes what is neither retained nor owed.
	checkpointAndCompact() error
	// snapshot captures the files for a backup or another node.
	snapshot() (*datadir.Snapshot, error)
	// close waits for a commit or checkpoint under way.
	close() error
}

// A batchLog is the part of a storage that takes batches and gives their messages back.
type batchLog interface {
	Read(want message.Ranges, visit func(message.Chunk) bool) error
	Bytes() int64
	// head returns the position of the next message on disk, or zero if none go there.
	head() message.Position
	// In a cluster append does not sync. sync does, and syncedTip tells how far that has come.
	sync() error
	syncedTip() Tip

	// The caller of these holds the commit lock.
	append(message.Batch) error
	seal() error // the channel is idle
	tip(last channel.Term) Tip
}

// A roomKeeper is the part of a storage that decides how much more it can take.
type roomKeeper interface {
	// hasRoom reports whether a demand can do without prepareForEntry and runWithRoom.
	hasRoom(*channel.Channel, demand) bool
	// prepareForEntry precedes what may add a name or a durable, which the core judges.
	prepareForEntry()
	// runWithRoom is lockedCore.doWhen, once the core has been given room for this many
	// bytes or told why there is none.
	runWithRoom(bytes int64, ready func(*channel.Channel) bool, act func(*channel.Channel)) (ran bool)
	// reviewRoom is called at each tick.
	reviewRoom()
	// reclaimHistory deletes messages that are kept only for replay, oldest first, until
	// it has freed this many bytes and a margin, or none is left.
	reclaimHistory(bytes int64)
	// diskBytes returns the sizes of the log's files and of the checkpoints'.
	diskBytes() (log, state int64)
}

// A memoryStorage is that of a channel without persistence. It always has room, since
// its log drops the oldest messages.
type memoryStorage struct {
	*memoryLog
	core *lockedCore
}

func newMemoryStorage(core *lockedCore) memoryStorage { return memoryStorage{newMemoryLog(), core} }

func (m memoryStorage) load(env channel.Env) (*channel.Channel, error) {
	env.History = m.memoryLog
	return channel.New(env), nil
}

func (m memoryStorage) append(b message.Batch) error { return m.Append(b) }

func (m memoryStorage) runWithRoom(_ int64, ready func(*channel.Channel) bool, act func(*channel.Channel)) bool {
	return m.core.doWhen(ready, act)
}

// reviewRoom drops what every subscriber has acknowledged.
func (m memoryStorage) reviewRoom() {
	if m.Bytes() > 0 {
		m.core.do(func(core *channel.Channel) { m.trim(core.OldestUnacknowledged()) })
	}
}

func (memoryStorage) snapshot() (*datadir.Snapshot, error) {
	return nil, errors.New("the channel has no files")
}

// The rest concerns files.

func (memoryStorage) recovery() (message.Ranges, bool, error) { return nil, false, nil }
func (memoryStorage) clearRecovery() error                    { return nil }
func (memoryStorage) configure(*channel.Channel)              {}
func (memoryStorage) maintain()                               {}
func (memoryStorage) checkpointAndCompact() error             { return nil }
func (memoryStorage) close() error                            { return nil }
func (memoryStorage) head() message.Position                  { return 0 }
func (memoryStorage) sync() error                             { return nil }
func (memoryStorage) syncedTip() Tip                          { return Tip{} }
func (memoryStorage) seal() error                             { return nil }
func (memoryStorage) tip(channel.Term) Tip                    { return Tip{} }
func (memoryStorage) hasRoom(*channel.Channel, demand) bool   { return true }
func (memoryStorage) prepareForEntry()                        {}
func (memoryStorage) reclaimHistory(int64)                    {}
func (memoryStorage) diskBytes() (log, state int64)           { return 0, 0 }
