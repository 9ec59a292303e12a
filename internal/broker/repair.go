package broker

import (
	"errors"
	"fmt"
	"io/fs"
	"syscall"

	"github.com/callsign-mq/callsign/internal/base/fault"
	"github.com/callsign-mq/callsign/internal/core/channel"
	"github.com/callsign-mq/callsign/internal/storage/datadir"
)

// noteDamage passes an error on. What a newer release has written is not damage. In a
// cluster a file that the disk cannot read is, since another node's copy can replace it.
func (ch *Channel) noteDamage(err error) error {
	unsound := errors.Is(err, fault.Damaged) && !errors.Is(err, fault.Unsupported)
	if unsound || ch.broker.replicated && isUnreadable(err) {
		ch.damaged.Store(true)
	}
	return err
}

func isUnreadable(err error) bool {
	failure, ok := errors.AsType[*fs.PathError](err)
	return ok && failure.Op == "read" && errors.Is(failure, syscall.EIO)
}

// noteReadDamage is noteDamage for a read that may outlast its engine. The next engine
// reuses the files, so what such a read has found says nothing about them.
func (ch *Channel) noteReadDamage(core *lockedCore, err error) error {
	if stopped := core.err(); err != nil && stopped != nil {
		return stopped
	}
	return ch.noteDamage(err)
}

// Damaged reports whether any of the channel's files has been found unsound.
func (ch *Channel) Damaged() bool { return ch.damaged.Load() }

const damageRemedy = "stop the server, run 'callsign verify', then restore a backup or run 'callsign salvage'"

// stayClosed makes a single server's channel, which damage has kept from opening, refuse
// everyone. Nothing opens its files again. Clients may retry, as they would if the server
// were down, so those that are running go on after the repair.
func (ch *Channel) stayClosed(damage error) {
	e := engineWithoutFiles(ch)
	ch.Halt(fmt.Sprintf("the channel is closed because its files are damaged: %v; %s", damage, damageRemedy))
	e.core.halt(ch.notOwner())
	ch.closedBy = fmt.Errorf("open channel %q: %w", ch.name, damage)
	ch.engine.Store(e)
}

// ClosedByDamage reports whether the channel serves nobody until the server has been
// stopped and its files repaired. Ready then names the damage and the remedy.
func (ch *Channel) ClosedByDamage() bool { return ch.closedBy != nil }

// A cluster's node has no files of a channel until it is given a batch or a copy, so a
// channel that it does not hold costs it next to nothing.
func (ch *Channel) lacksFiles() bool {
	return ch.broker.replicated && ch.Config().Persistent() && ch.broker.dir.Lacks(ch.name)
}

// engineWithoutFiles returns a follower of an empty log that has no workers, and takes no batch.
func engineWithoutFiles(ch *Channel) *engine {
	e := newEngine(ch)
	e.core.core = channel.New(channel.Env{Logger: ch.logger})
	e.commits.tip.Store(&Tip{})
	return e
}

// withFiles returns the engine, once a persistent channel has one that can take a batch.
func (ch *Channel) withFiles(e *engine) (*engine, error) {
	if _, hasFiles := e.storage.(*diskStorage); hasFiles || !ch.Config().Persistent() {
		return e, nil
	}
	if err := ch.changeFiles(func(dir *datadir.Dir) error { return dir.Create(ch.name) }); err != nil {
		return nil, err
	}
	if e = ch.engine.Load(); *e.commits.tip.Load() != (Tip{}) {
		return nil, errCopyChanged
	}
	return e, nil
}

// DropCopy leaves this node with an empty copy, and no files but those that are set
// aside. Only the cluster can know that the other nodes hold all that it had.
func (ch *Channel) DropCopy(fate datadir.Fate) error {
	if err := ch.DiscardPartialCopy(); err != nil {
		return err
	}
	return ch.dropCopyInUse(fate)
}

// DeleteCopyInUse is DropCopy for good, but keeps what a broken CopyFiles has left.
func (ch *Channel) DeleteCopyInUse() error { return ch.dropCopyInUse(datadir.Deleted) }

func (ch *Channel) dropCopyInUse(fate datadir.Fate) error {
	if !ch.Config().Persistent() {
		return errors.New("the channel has no files of its own")
	}
	return ch.changeFiles(func(dir *datadir.Dir) error {
		ch.broker.disk.setClaim(ch.name, claim{})
		return dir.Remove(ch.name, fate)
	})
}

// DeleteAside deletes the files that CopyFiles has set aside.
func (ch *Channel) DeleteAside() error { return ch.broker.dir.RemoveAside(ch.name) }

// changeFiles closes the copy, has its files changed, and opens what is there then.
func (ch *Channel) changeFiles(change func(*datadir.Dir) error) error {
	ch.reopening.Lock()
	defer ch.reopening.Unlock()
	select {
	case <-ch.stop:
		return errors.New("the channel is closed")
	default:
	}
	e := ch.engine.Load()
	e.core.halt(errNotOwner)
	_ = e.release() // its files are about to go
	if err := change(ch.broker.dir); err != nil {
		return err
	}
	ch.damaged.Store(false)
	ch.lastTip.Store(nil)
	return ch.open()
}

// CopyBytes returns about how much room another node needs for a copy.
func (ch *Channel) CopyBytes() int64 {
	log, state := ch.engine.Load().storage.diskBytes()
	return log + state
}

// StoredBytes returns how much room DeleteCopyInUse and DeleteAside would make.
func (ch *Channel) StoredBytes() (inUse, aside int64) { return ch.broker.dir.StoredBytes(ch.name) }

// fitsCopy reports whether a batch or a part of a copy may be stored. Half of the reserve
// is open to them: batches that drain a backlog free more than they take.
func (d *disk) fitsCopy(bytes int64) bool { return d.free()+d.reserve/2 >= bytes }
