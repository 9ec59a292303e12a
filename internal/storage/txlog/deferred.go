package txlog

import "sync"

// With Options.DeferSync, Append only writes, and Sync makes many batches durable at
// once. A power cut may then keep a later batch and lose an earlier one, which is
// otherwise a sign of damage. So before its first such batch a segment's header durably
// says that syncs are deferred, and after each Sync it says how far they have come. Only
// what is unsound before that point is damage; the rest is a torn tail.

// deferredSync is the state of Log.Sync.
type deferredSync struct {
	enabled bool
	turn    sync.Mutex     // held by a Sync from start to end; taken before writeMu
	running sync.WaitGroup // a Sync's system call, which runs without writeMu
	err     error          // of that call
}

// Sync returns once all batches that were appended before it are durable. Appends go on
// meanwhile. If it fails, so does every later write.
func (l *Log) Sync() error {
	l.deferred.turn.Lock()
	defer l.deferred.turn.Unlock()
	l.writeMu.Lock()
	defer l.writeMu.Unlock()
	if l.failure != nil || !l.writer.unsynced {
		return l.failure
	}
	w, end, length := l.writer, l.lockedActive().end, l.writer.length
	w.unsynced = false
	l.deferred.running.Add(1)
	l.writeMu.Unlock()
	l.deferred.err = w.file.SyncData()
	l.deferred.running.Done()
	l.writeMu.Lock()

	if err := l.fail(l.deferred.err); err != nil || l.writer != w || w.header.synced >= end {
		return err
	}
	w.header.synced, w.header.length, w.unsealed = end, length, true
	return l.fail(w.writeAt(w.header.append(nil, w.id), 0))
}

// awaitSync waits for a Sync's system call, whose failure no later one would report.
// The caller holds writeMu.
func (l *Log) awaitSync() error {
	l.deferred.running.Wait()
	return l.fail(l.deferred.err)
}

// syncLocked is Sync for a caller that holds writeMu, and leaves the header alone.
func (l *Log) syncLocked() error {
	if err := l.awaitSync(); err != nil || !l.writer.unsynced {
		return err
	}
	l.writer.unsynced = false
	return l.fail(l.writer.file.SyncData())
}

// writeDeferred is commit without the sync.
func (w *writer) writeDeferred(frames []frame, offset int64) error {
	if !w.header.deferred {
		w.header.deferred = true
		if err := w.writeHeader(offset); err != nil {
			return err
		}
		if err := w.file.SyncData(); err != nil {
			return err
		}
	}
	w.unsynced = true
	_, err := w.writeFrames(frames, offset, endMark[:])
	return err
}
