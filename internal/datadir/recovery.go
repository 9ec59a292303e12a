package datadir

import (
	"github.com/callsign-mq/callsign/internal/disk"
	"github.com/callsign-mq/callsign/internal/message"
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
