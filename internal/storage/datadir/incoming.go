package datadir

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"strings"
	"sync/atomic"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/callsign-mq/callsign/internal/base/codec"
	"github.com/callsign-mq/callsign/internal/storage/disk"
	"github.com/callsign-mq/callsign/internal/storage/state"
	"github.com/callsign-mq/callsign/internal/storage/txlog"
)

// A copy from another node gathers in name@incoming, which outlives a restart:
//
//	plan              the offer that is being fetched, and how far its checkpoint has come
//	log/<file>        a file of that offer, whole and synced
//	log/<file>.part   its beginning, which only the process that wrote it trusts
//	state/            the checkpoint's pieces so far
const (
	planName   = "plan"
	partSuffix = ".part"

	// syncBytes are written between two syncs. More would hold up others' syncs of the disk.
	syncBytes = 4 << 20
)

var planNote = disk.Note{Magic: "CSGN-INCOMING", Version: 1}

type plan struct {
	source     string
	offer      Offer
	stateFrom  []byte
	stateBytes int64
	stateDone  bool
}

func (p *plan) code(c *codec.Coder) {
	codec.String(c, &p.source)
	p.offer.code(c)
	codec.Bytes(c, &p.stateFrom)
	codec.Uint(c, &p.stateBytes)
	codec.Bool(c, &p.stateDone)
}

// An Incoming is as much of another node's copy of a channel as has arrived. After any
// error it goes on from there. It is for one goroutine, but for Progress.
type Incoming struct {
	dir     *Dir
	channel string
	plan
	has         map[uint64]int64 // bytes of the offer's files, by fingerprint
	done, total atomic.Int64
}

// Incoming returns what has arrived of a channel, which may be nothing.
func (d *Dir) Incoming(channel string) *Incoming {
	in := &Incoming{dir: d, channel: channel, has: map[uint64]int64{}}
	if planNote.Read(d.fs, in.path(planName), in.code) != nil {
		in.plan = plan{} // Accept deletes whatever is there
	}
	for _, f := range in.offer.Log {
		if info, err := d.fs.Stat(in.path(logName, f.Name)); err == nil && info.Size() == f.Size {
			in.has[f.Fingerprint] = f.Size
		}
	}
	in.count()
	return in
}

func (in *Incoming) path(names ...string) string {
	return in.dir.fs.PathJoin(append([]string{in.dir.channelPath(in.channel) + incomingSuffix}, names...)...)
}

// Progress returns how many bytes have arrived, of about how many. Both are zero
// unless a copy has begun.
func (in *Incoming) Progress() (done, total int64) {
	done = in.done.Load()
	return done, max(done, in.total.Load())
}

func (in *Incoming) count() {
	logBytes := in.offer.Lacking(nil)
	in.total.Store(logBytes + max(in.offer.StateBytes, in.stateBytes))
	in.done.Store(logBytes - in.offer.Lacking(in.has) + in.stateBytes)
}

// Offer returns the last offer that was accepted, and whose it was.
func (in *Incoming) Offer() (source string, offer Offer) { return in.source, in.offer }

// Has returns how many bytes have arrived of each file, by its fingerprint. The map is
// not to be changed.
func (in *Incoming) Has() map[uint64]int64 { return in.has }

// AwaitsState reports whether all of the log is there, and the offer has a checkpoint.
func (in *Incoming) AwaitsState() bool { return in.offer.ID != 0 && in.offer.Lacking(in.has) == 0 }

// Accept turns to another offer. It keeps the files that this has too, and deletes the rest.
func (in *Incoming) Accept(source string, offer Offer) error {
	fs, kept, has := in.dir.fs, map[string]bool{}, map[uint64]int64{}
	for _, f := range offer.Log {
		if !txlog.IsCopied(f.Name) {
			return fmt.Errorf("the offer has the foreign file %.200q", f.Name)
		}
		if n := in.has[f.Fingerprint]; n > 0 {
			kept[f.Name], has[f.Fingerprint] = true, n
		}
	}
	in.has = has
	in.ForgetState()
	if err := disk.MakeDir(fs, in.path(logName)); err != nil {
		return err
	}
	names, err := fs.List(in.path(logName))
	for _, name := range names {
		if err == nil && !kept[strings.TrimSuffix(name, partSuffix)] {
			err = fs.Remove(in.path(logName, name))
		}
	}
	if err == nil {
		err = disk.SyncDir(fs, in.path(logName)) // or an old file could pass for one of the new plan
	}
	if err == nil {
		err = in.save(plan{source: source, offer: offer})
	}
	if err != nil {
		return err
	}
	return disk.RemoveAll(fs, in.path(stateName))
}

func (in *Incoming) save(next plan) error {
	if err := planNote.Write(in.dir.fs, in.path(planName), next.code); err != nil {
		return err
	}
	in.plan = next
	in.count()
	return nil
}

// ReceiveLog reads the bytes of the offer's files that have not arrived.
func (in *Incoming) ReceiveLog(r io.Reader) error {
	defer in.count()
	buffer := make([]byte, streamBufferBytes)
	for _, f := range in.offer.Log {
		if in.has[f.Fingerprint] == f.Size {
			continue
		}
		path := in.path(logName, f.Name)
		readErr, writeErr := in.receiveFile(f, path+partSuffix, r, buffer)
		if readErr == nil && writeErr == nil {
			writeErr = in.dir.fs.Rename(path+partSuffix, path)
		}
		if writeErr != nil {
			delete(in.has, f.Fingerprint) // a failed sync leaves pages that the disk does not have
		}
		if err := cmp.Or(writeErr, readErr); err != nil {
			return err
		}
	}
	return nil
}

func (in *Incoming) receiveFile(f txlog.File, path string, r io.Reader, buffer []byte) (readErr, writeErr error) {
	file, err := in.dir.fs.OpenReadWrite(path, vfs.WriteCategoryUnspecified)
	if err != nil {
		return nil, err
	}
	offset, unsynced := in.has[f.Fingerprint], 0
	for offset < f.Size && readErr == nil && writeErr == nil {
		var n int
		n, readErr = io.ReadFull(r, buffer[:min(int64(len(buffer)), f.Size-offset)])
		_, writeErr = file.WriteAt(buffer[:n], offset)
		offset, unsynced = offset+int64(n), unsynced+n
		in.done.Add(int64(n))
		if writeErr == nil && (unsynced >= syncBytes || offset == f.Size || readErr != nil) {
			unsynced, writeErr = 0, file.SyncData()
		}
	}
	in.has[f.Fingerprint] = offset
	return readErr, errors.Join(writeErr, file.Close())
}

// StateFrom returns the key from which the checkpoint is yet to arrive, unless it all has.
func (in *Incoming) StateFrom() (key []byte, done bool) { return in.stateFrom, in.stateDone }

// ForgetState gives up the offer's checkpoint, so that another offer is needed.
func (in *Incoming) ForgetState() { in.offer.ID = 0 }

// ReceiveState stores pieces of the checkpoint, from StateFrom to the last.
func (in *Incoming) ReceiveState(next func() (StatePiece, error)) error {
	readErr, writeErr := in.receiveState(next)
	if writeErr != nil {
		in.ForgetState()
	}
	return cmp.Or(writeErr, readErr)
}

func (in *Incoming) receiveState(next func() (StatePiece, error)) (readErr, writeErr error) {
	fs, dir := in.dir.fs, in.path(stateName)
	if len(in.stateFrom) == 0 { // it may have pieces of an earlier offer
		if err := disk.RemoveAll(fs, dir); err != nil {
			return nil, err
		}
	}
	store, err := state.Open(fs, dir, nil)
	if err != nil {
		return nil, err
	}
	defer store.Close() // each Import was durable
	for !in.stateDone {
		piece, err := next()
		if err != nil {
			return err, nil
		}
		if err := store.Import("a piece of the checkpoint", piece.Entries); err != nil {
			return nil, err
		}
		after := in.plan
		after.stateFrom, after.stateDone = piece.Next, len(piece.Next) == 0
		after.stateBytes += int64(len(piece.Entries))
		if err := in.save(after); err != nil {
			return nil, err
		}
	}
	return nil, nil
}

// Install gives the channel, which must not be running, the files that have all arrived.
// After a crash or an error it has all of its old files or all of the new. If the disk
// itself failed, it may have none until the next change to them or the next Open.
func (in *Incoming) Install(old Fate) error {
	if !in.AwaitsState() || !in.stateDone {
		return errors.New("the copy is not complete")
	}
	d, folder := in.dir, in.dir.channelPath(in.channel)
	err := d.finishSwap(folder)
	if err == nil {
		err = disk.SyncDir(d.fs, in.path(logName))
	}
	if err == nil {
		err = disk.RemoveAll(d.fs, in.path(planName))
	}
	if err == nil {
		defer in.forget() // not before, or the plan could no longer be discarded
		err = d.swapIn(folder, in.path(), old)
	}
	if err != nil {
		return fmt.Errorf("replace the files of channel %q: %w", in.channel, err)
	}
	return nil
}

// Discard deletes what has arrived.
func (in *Incoming) Discard() error {
	// A folder that is half deleted must have no plan.
	if err := disk.RemoveAll(in.dir.fs, in.path(planName)); err != nil {
		return err
	}
	in.forget()
	return disk.RemoveAll(in.dir.fs, in.path())
}

func (in *Incoming) forget() {
	in.plan, in.has = plan{}, map[uint64]int64{}
	in.count()
}

// DiscardIncoming deletes what has arrived of the channels that will not go on copying.
func (d *Dir) DiscardIncoming(goesOn func(channel string) bool) error {
	entries, err := d.fs.List(d.join(channelsName))
	for _, entry := range entries {
		folder, incoming := strings.CutSuffix(entry, incomingSuffix)
		if name, ours := channelOf(folder); err == nil && incoming && ours && !goesOn(name) {
			err = d.Incoming(name).Discard()
		}
	}
	return err
}
