package broker

import (
	"errors"
	"io"
	"syscall"

	"github.com/callsign-mq/callsign/internal/datadir"
	"github.com/callsign-mq/callsign/internal/fault"
	"github.com/callsign-mq/callsign/internal/message"
	"github.com/callsign-mq/callsign/internal/txlog"
)

// A watchedLog notes the damage that its readers come across.
type watchedLog struct {
	*txlog.Log
	channel *Channel
}

func (l watchedLog) Read(want message.Ranges, visit func(message.Chunk) bool) error {
	return l.channel.noteDamage(l.Log.Read(want, visit))
}

// noteDamage passes an error on.
func (ch *Channel) noteDamage(err error) error {
	if errors.Is(err, fault.Damaged) {
		ch.damaged.Store(true)
	}
	return err
}

// Damaged reports whether any of the channel's files has been found unsound.
func (ch *Channel) Damaged() bool { return ch.damaged.Load() }

// Replace swaps a following copy's files for those that another node's WriteCopy
// sends. With setAside, the old ones are kept for an administrator.
func (ch *Channel) Replace(from io.Reader, setAside bool) error {
	ch.reopening.Lock()
	defer ch.reopening.Unlock()
	select {
	case <-ch.stop:
		return errors.New("the channel is closed")
	default:
	}
	e, dir := ch.engine.Load(), ch.broker.dir
	e.halt(errNotOwner)
	_ = e.release() // its files are about to go
	if setAside {
		path, err := dir.SetAside(ch.name)
		if err != nil {
			return err
		}
		ch.damaged.Store(false) // what is left is an empty copy
		ch.logger.Warn("this node's copy of the channel has been set aside", "path", path)
	}
	err := dir.Replace(ch.name, from)
	if errors.Is(err, syscall.ENOSPC) {
		// The old files cannot be brought up to date, and the next try needs their room.
		return errors.Join(err, dir.Remove(ch.name))
	} else if err != nil {
		return err
	}
	return ch.open()
}

// WriteCopy writes the channel's files for another node's Replace.
func (ch *Channel) WriteCopy(w io.Writer) error {
	if !ch.Config().Persistent() {
		return errors.New("the channel has no files")
	}
	snapshot, err := ch.snapshot()
	if err != nil {
		return err
	}
	defer snapshot.Close()
	return ch.noteDamage(datadir.WriteBackup(w, snapshot))
}
