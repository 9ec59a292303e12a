package datadir

import (
	"errors"

	"github.com/callsign-mq/callsign/internal/base/fault"
	"github.com/callsign-mq/callsign/internal/base/message"
	"github.com/callsign-mq/callsign/internal/storage/disk"
)

const recoveryName = "recovery"

// recoveryNote holds the positions that a channel has lost.
var recoveryNote = disk.Note{Magic: "CSGN-RECOVERY", Version: 1}

// Recovery reports whether a restore or a salvage has touched the channel since
// it last ran, and which positions are lost. If so, the channel must commit a
// new epoch and forget those positions before it calls ClearRecovery.
func (d *Dir) Recovery(channel string) (lost message.Ranges, pending bool, err error) {
	err = recoveryNote.Read(d.fs, d.channelPath(channel, recoveryName), lost.Code)
	if disk.IsAbsent(err) {
		return nil, false, nil
	}
	return lost, err == nil, err
}

// ClearRecovery records that the channel has acted on Recovery.
func (d *Dir) ClearRecovery(channel string) error {
	if err := d.fs.Remove(d.channelPath(channel, recoveryName)); err != nil {
		if disk.IsAbsent(err) {
			return nil
		}
		return err
	}
	return disk.SyncDir(d.fs, d.channelPath(channel))
}

// addRecovery leaves a note in folder, which is or will be the channel's, with
// the given losses and those that the channel has yet to act on.
func (d *Dir) addRecovery(channel, folder string, lost message.Ranges) error {
	earlier, _, err := d.Recovery(channel)
	if err != nil && !errors.Is(err, fault.Damaged) { // salvage lists anew all that the log lacks
		return err
	}
	lost = lost.Union(earlier)
	return recoveryNote.Write(d.fs, d.fs.PathJoin(folder, recoveryName), lost.Code)
}
