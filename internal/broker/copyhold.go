package broker

import (
	"errors"
	"sync"
	"time"

	"github.com/callsign-mq/callsign/internal/storage/datadir"
)

// A hold ends once its node has asked for nothing for this long. On a full disk it
// takes room that publishers need.
const holdTime, holdTimeWhenFull = 2 * time.Minute, 5 * time.Second

var errOfferGone = errors.New("the checkpoint is no longer kept")

// copyHolds are what a channel keeps for the nodes that copy it. Without them a long
// copy of a busy channel would end behind what compaction has left.
type copyHolds struct {
	mu     sync.Mutex
	byNode map[string]*copyHold
}

type copyHold struct {
	offer     uint64
	snapshot  *datadir.StateSnapshot // the offer's checkpoint; nil once the node has it
	fromBatch uint64                 // the first that compaction must leave, or zero
	used      time.Time
}

// set replaces a node's hold, or with nil ends it.
func (h *copyHolds) set(node string, hold *copyHold) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.end(node)
	if hold == nil {
		return
	}
	if h.byNode == nil {
		h.byNode = map[string]*copyHold{}
	}
	hold.used, h.byNode[node] = time.Now(), hold
}

func (h *copyHolds) end(node string) {
	if hold := h.byNode[node]; hold != nil && hold.snapshot != nil {
		hold.snapshot.Close()
	}
	delete(h.byNode, node)
}

// renew counts as a use of a node's hold.
func (h *copyHolds) renew(node string) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if hold := h.byNode[node]; hold != nil {
		hold.used = time.Now()
	}
}

// statePiece reads from the checkpoint of a node's offer.
func (h *copyHolds) statePiece(node string, offer uint64, from []byte) (datadir.StatePiece, error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	hold := h.byNode[node]
	if hold == nil || hold.snapshot == nil || hold.offer != offer {
		return datadir.StatePiece{}, errOfferGone
	}
	hold.used = time.Now()
	return hold.snapshot.PieceFrom(from)
}

// oldestBatch returns the first batch that any node needs.
func (h *copyHolds) oldestBatch() (index uint64, held bool) {
	h.mu.Lock()
	defer h.mu.Unlock()
	for _, hold := range h.byNode {
		if hold.fromBatch != 0 && (!held || hold.fromBatch < index) {
			index, held = hold.fromBatch, true
		}
	}
	return index, held
}

// stopKeepingBatches lets compaction make room. A node that then misses batches copies the files.
func (h *copyHolds) stopKeepingBatches() {
	h.mu.Lock()
	defer h.mu.Unlock()
	for _, hold := range h.byNode {
		hold.fromBatch = 0
	}
}

// expire ends the holds that have not been used for some time.
func (h *copyHolds) expire(unused time.Duration) {
	h.mu.Lock()
	defer h.mu.Unlock()
	for node, hold := range h.byNode {
		if time.Since(hold.used) >= unused {
			h.end(node)
		}
	}
}
