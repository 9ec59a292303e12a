package broker

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"syscall"

	"github.com/callsign-mq/callsign/internal/base/fault"
	"github.com/callsign-mq/callsign/internal/storage/datadir"
)

// noteDamage passes an error on. What a newer release has written is not damage.
func (ch *Channel) noteDamage(err error) error {
	if errors.Is(err, fault.Damaged) && !errors.Is(err, fault.Unsupported) {
		ch.damaged.Store(true)
	}
	return err
}

// Damaged reports whether any of the channel's files has been found unsound.
func (ch *Channel) Damaged() bool { return ch.damaged.Load() }

// Replace swaps a following copy's files for those that another node's WriteCopy
// sends, if they have come at least as far as a given tip. The old ones stay in place
// until the new ones are complete.
func (ch *Channel) Replace(from io.Reader, atLeast Tip, old datadir.Fate) error {
	var offered Tip
	if err := binary.Read(from, binary.LittleEndian, &offered); err != nil {
		return fmt.Errorf("read the start of the copy: %w", err)
	}
	if offered.Compare(atLeast) < 0 {
		return fmt.Errorf("the copy ends at batch %d, and no longer has batch %d", offered.Index, atLeast.Index)
	}
	err := ch.changeFiles(func(dir *datadir.Dir) error { return dir.Supersede(ch.name, ch.broker.disk.limitCopy(from), old) })
	if errors.Is(err, syscall.ENOSPC) {
		return fmt.Errorf("%w: %w", ErrNoRoom, err)
	}
	if err == nil && old != datadir.Deleted {
		ch.logger.Warn("this node's old copy of the channel has been set aside", "path", ch.broker.dir.FormerPath(ch.name, old))
	}
	return err
}

// DeleteCopy leaves this node with an empty copy. Only the cluster can know that
// the other nodes hold all that it had.
func (ch *Channel) DeleteCopy() error {
	return ch.changeFiles(func(dir *datadir.Dir) error { return dir.Remove(ch.name) })
}

// DeleteAside deletes the files that Replace has set aside.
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
	if !ch.Config().Persistent() {
		return 0
	}
	return ch.Bytes() + ch.broker.dir.StateBytes(ch.name)
}

// StoredBytes returns how much room DeleteCopy and DeleteAside would make.
func (ch *Channel) StoredBytes() (inUse, aside int64) { return ch.broker.dir.StoredBytes(ch.name) }

// WriteCopy writes, for another node's Replace, a tip and files that have come at
// least that far.
func (ch *Channel) WriteCopy(w io.Writer) error {
	if !ch.Config().Persistent() {
		return errors.New("the channel has no files")
	}
	tip, err := ch.Tip()
	if err != nil {
		return err
	}
	snapshot, err := ch.snapshot()
	if err != nil {
		return err
	}
	defer snapshot.Close()
	if err := binary.Write(w, binary.LittleEndian, tip); err != nil {
		return err
	}
	return ch.noteDamage(datadir.WriteBackup(w, snapshot))
}
