package receiver

import "github.com/callsign-mq/callsign/internal/transport/wire"

// A Gap says that messages may be missing, and why.
type Gap struct {
	Dropped   uint64
	Recreated bool
	Restored  bool
	Reason    string
}

// gaps follows the server's notices, which come again on each connection until they
// are acknowledged, so that the program gets each once.
type gaps struct {
	queued wire.GapMark // the latest that has arrived
	taken  wire.GapMark // the latest that the program has been handed
	ackDue bool
	// recreated says that the Receiver has found out by itself that the durable is new.
	recreated bool
}

// Gap takes a notice from the server.
func (r *Receiver) Gap(g *wire.Gap) {
	gap, known := Gap{Dropped: g.Dropped}, r.gaps.queued
	if g.Mark.Durable != 0 && g.Mark.Durable == known.Durable {
		gap.Dropped = min(g.Dropped, g.Mark.Total-min(g.Mark.Total, known.Total))
	} else if g.Deleted != "" && !r.gaps.recreated {
		gap.Recreated, gap.Reason = true, g.Deleted
	}
	r.gaps.queued, r.gaps.recreated = g.Mark, false
	last := r.lastGap()
	switch {
	case gap == Gap{} && last == nil:
		r.acknowledgeGap(g.Mark)
	case gap == Gap{}:
		last.mark = g.Mark
	case !gap.Recreated && r.back(GapFound) != nil:
		last.gap.Dropped += gap.Dropped
		last.mark = g.Mark
	default:
		r.queue = append(r.queue, item{event: GapFound, gap: gap, mark: g.Mark})
	}
}

// lastGap returns the latest gap that waits for the program, or nil.
func (r *Receiver) lastGap() *item {
	for i := len(r.queue) - 1; i >= 0; i-- {
		if r.queue[i].event == GapFound {
			return &r.queue[i]
		}
	}
	return nil
}

// TakeGap removes the gap that Next has just found, and acknowledges it.
func (r *Receiver) TakeGap() Gap {
	it := r.queue[0]
	r.queue = popFront(r.queue)
	r.acknowledgeGap(it.mark)
	return it.gap
}

func (r *Receiver) acknowledgeGap(mark wire.GapMark) {
	if mark.Durable != 0 {
		r.gaps.taken, r.gaps.ackDue = mark, true
		r.raise(Now)
	}
}

// forgetGapMarks is for a new epoch, in which the marks may mean other gaps.
func (r *Receiver) forgetGapMarks() {
	r.gaps = gaps{}
	for i := range r.queue {
		r.queue[i].mark = wire.GapMark{}
	}
}
