package datadir

import (
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/callsign-mq/callsign/internal/base/fault"
	"github.com/callsign-mq/callsign/internal/base/message"
	"github.com/callsign-mq/callsign/internal/core/channel"
	"github.com/callsign-mq/callsign/internal/storage/disk"
	"github.com/callsign-mq/callsign/internal/storage/state"
	"github.com/callsign-mq/callsign/internal/storage/txlog"
)

const damagedName = "damaged"

var errDryRun = errors.New("a dry run")

// A StateFate is what became of a channel's names, durables and maps.
type StateFate string

// The fates, from best to worst.
const (
	StateSound   StateFate = "sound"
	StateRebuilt StateFate = "rebuilt" // from the log or from sound tables; nothing is lost
	StatePatchy  StateFate = "patchy"  // some entries may be missing or older
	StateLost    StateFate = "lost"    // but for readable map values, and what the log still records
)

// Salvaged is what Salvage did to one channel.
type Salvaged struct {
	Findings
	txlog.Salvaged
	State StateFate
	Kept  string // the folder with the damaged files; empty if nothing was done
}

// Salvage mends a channel that is not running, if Verify finds damage in it, and
// has it start a new epoch. The damaged files are kept. The channel's folder is
// replaced in one step, so Salvage can simply be run again after a crash. A dry
// run does all the work, and then throws it away.
func (d *Dir) Salvage(name string, dryRun bool) (Salvaged, error) {
	found, err := d.Verify(name)
	result := Salvaged{Findings: found, State: StateSound}
	if err != nil || found.Damage == nil {
		return result, err
	}
	err = d.swap(name, func(folder string) error {
		if err := d.repair(name, folder, &result); err != nil {
			return err
		}
		if dryRun {
			return errDryRun
		}
		return d.keepDamaged(name, &result)
	})
	if err != nil && !errors.Is(err, errDryRun) {
		return result, fmt.Errorf("salvage channel %q: %w", name, err)
	}
	return result, nil
}

// repair fills folder with what is sound of a channel.
func (d *Dir) repair(name, folder string, result *Salvaged) error {
	oldLog, oldState := d.Channel(name)
	newState := d.fs.PathJoin(folder, stateName)
	err := disk.MakeDir(d.fs, newState)
	switch {
	case err != nil:
	case !result.stateDamaged:
		err = linkAll(d.fs, oldState, newState)
	case result.logComplete:
		result.State = StateRebuilt
	default:
		var outcome state.Salvaged
		outcome, err = state.Salvage(d.fs, oldState, newState, channel.StandsAlone)
		result.State = [...]StateFate{state.Whole: StateRebuilt, state.Patchy: StatePatchy, state.Headless: StateLost}[outcome]
	}
	if err != nil {
		return err
	}

	store, err := state.OpenReadOnly(d.fs, newState)
	if err != nil {
		return err
	}
	core, err := loadCheckpoint(store)
	if err = errors.Join(err, store.Close()); err != nil {
		return err
	}
	head := message.Position(core.Stats().Stored + 1)
	if result.Salvaged, err = txlog.Salvage(d.fs, oldLog, d.fs.PathJoin(folder, logName), core.Index(), head); err != nil {
		return err
	}
	if core.Index() == 0 && result.RecordsLost && result.Losses == nil && result.Absent != nil {
		result.State = StateLost // its folder is gone, and the log has been compacted
	}
	if err := replay(d.fs, folder); err != nil {
		return err
	}
	return d.addRecovery(name, folder, result.Absent)
}

// keepDamaged gives the damaged files a second name outside the channel's folder.
// The state's files are of no use apart, so they are all kept.
func (d *Dir) keepDamaged(name string, result *Salvaged) error {
	stamp := time.Now().UTC().Format("20060102-150405.000")
	result.Kept = d.join(damagedName, folderName(name)+"-"+stamp)
	if err := disk.MakeDir(d.fs, result.Kept); err != nil {
		return err
	}
	_, oldState := d.Channel(name)
	if result.stateDamaged {
		if err := linkAll(d.fs, oldState, d.fs.PathJoin(result.Kept, stateName)); err != nil {
			return err
		}
	}
	for _, damage := range result.Damage {
		rest, inside := strings.CutPrefix(damage.File, d.channelPath(name))
		if !inside || rest == "" || strings.HasPrefix(damage.File, oldState) {
			continue
		}
		if err := link(d.fs, damage.File, d.fs.PathJoin(result.Kept, rest)); err != nil {
			return err
		}
	}
	return nil
}

// link gives a file a second name, unless it is gone or has that name already.
func link(fs vfs.FS, from, to string) error {
	if found, err := disk.Exists(fs, from); !found {
		return err
	}
	if done, err := disk.Exists(fs, to); done || err != nil {
		return err
	}
	if err := disk.MakeDir(fs, fs.PathDir(to)); err != nil {
		return err
	}
	if err := vfs.LinkOrCopy(fs, from, to); err != nil {
		return err
	}
	return disk.SyncDir(fs, fs.PathDir(to))
}

func linkAll(fs vfs.FS, from, to string) error {
	names, err := fs.List(from)
	if disk.IsAbsent(err) {
		return nil
	}
	for i := 0; i < len(names) && err == nil; i++ {
		err = link(fs, fs.PathJoin(from, names[i]), fs.PathJoin(to, names[i]))
	}
	return err
}

// SalvageFormat writes the format file of a data folder anew if it is damaged or
// missing, and returns that damage. Every other file has a version of its own,
// so a folder of a newer release is still refused.
func SalvageFormat(fs vfs.FS, path string) (*disk.DamageError, error) {
	d := &Dir{fs: fs, path: fs.PathJoin(path)}
	var damage *disk.DamageError
	if _, err := d.checkFormat(); !errors.Is(err, fault.Damaged) || !errors.As(err, &damage) {
		return nil, nil // Open reports whatever else is wrong.
	}
	if ours, err := disk.Exists(fs, d.join(channelsName)); !ours {
		return nil, err
	}
	err := d.takeLock()
	if err == nil {
		err = formatNote.Write(fs, d.join(formatName), noFields)
	}
	return damage, errors.Join(err, d.Close())
}
