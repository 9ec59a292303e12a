package cluster

import (
	"runtime"
	"strings"
	"syscall"
)

// endReplicaOnFullDisk is called with each error that NATS logs, and does not return
// if a stream's replica has found the disk full.
//
// JetStream then begins to shut down, but meanwhile the replica's goroutine applies the
// next entry, finds the one before it missing, and deletes its Raft log. That would
// destroy acknowledged batches behind the guard's back, and NATS has no option against
// it. The goroutine holds no lock here and cleans up in deferred calls, so ending it is
// what NATS does itself on any other write error. The node then starts a new bus.
func (l *natsLog) endReplicaOnFullDisk(text string) {
	if strings.HasPrefix(text, "Error applying stream entries") && strings.Contains(text, syscall.ENOSPC.Error()) {
		l.fatal.CompareAndSwap(nil, &text)
		runtime.Goexit()
	}
}
