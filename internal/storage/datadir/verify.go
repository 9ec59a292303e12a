package datadir

import (
	"errors"
	"fmt"
	"log/slog"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/callsign-mq/callsign/internal/base/fault"
	"github.com/callsign-mq/callsign/internal/core/channel"
	"github.com/callsign-mq/callsign/internal/storage/disk"
	"github.com/callsign-mq/callsign/internal/storage/state"
	"github.com/callsign-mq/callsign/internal/storage/txlog"
)

// Findings are what Verify learns of one channel.
type Findings struct {
	Messages  int   // that are sound
	Bytes     int64 // of the log that is sound
	TornBytes int64 // of an unfinished write, which the next start will cut off
	Damage    []*disk.DamageError

	stateDamaged bool
	logComplete  bool // the state can be made again from the log alone
}

// Verify checks every file of a channel that is not running, and that a server
// could load it. It changes nothing. The error is for what could not be read at all.
func (d *Dir) Verify(name string) (Findings, error) {
	found, err := d.verify(name)
	if err != nil {
		return found, fmt.Errorf("channel %q: %w", name, err)
	}
	return found, nil
}

func (d *Dir) verify(name string) (Findings, error) {
	logDir, stateDir := d.Channel(name)
	log, err := txlog.Verify(d.fs, logDir)
	if err != nil {
		return Findings{}, err
	}
	damage, err := state.Verify(d.fs, stateDir)
	found := Findings{log.Messages, log.Bytes, log.TornBytes, append(log.Damage, damage...), damage != nil, log.Complete}
	if err == nil && found.Damage == nil {
		err = found.note(replay(d.fs, d.channelPath(name)), d.channelPath(name))
	}
	if err == nil {
		_, _, err = d.Recovery(name)
		err = found.note(err, "")
	}
	return found, err
}

// note keeps err if it is damage, of the given place unless it names a file, and
// returns any other error.
func (f *Findings) note(err error, place string) error {
	if !errors.Is(err, fault.Damaged) {
		return err
	}
	damage := &disk.DamageError{File: place, Offset: disk.NoOffset, Reason: err.Error()}
	errors.As(err, &damage)
	f.Damage = append(f.Damage, damage)
	return nil
}

// CheckBeforeOpen returns the damage of a channel that has lost its log or its state as a
// whole. Opening it would first make an empty one in that place.
func (d *Dir) CheckBeforeOpen(name string) error {
	logDir, stateDir := d.Channel(name)
	logFiles, _ := d.fs.List(logDir) // opening reports any trouble
	stateFiles, _ := d.fs.List(stateDir)
	if (len(logFiles) == 0) == (len(stateFiles) == 0) {
		return nil
	}
	return replay(d.fs, d.channelPath(name))
}

// replay loads a channel's folder as a server would.
func replay(fs vfs.FS, folder string) error {
	own, err := openStores(fs, folder)
	if err != nil {
		return err
	}
	core, err := loadCheckpoint(own.state)
	if err == nil {
		err = own.log.Replay(core.Index(), core.Apply)
	}
	return errors.Join(err, own.close())
}

func loadCheckpoint(store *state.Store) (*channel.Channel, error) {
	core := channel.New(channel.Env{Store: store, Logger: slog.New(slog.DiscardHandler)})
	return core, core.Load()
}
