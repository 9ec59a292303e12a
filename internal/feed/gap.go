package feed

import "github.com/callsign-mq/callsign/internal/wire"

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
	// recreated says that the Feed has found out by itself that the durable is new.
	recreated bool
}

// Gap takes a notice from the server.
func (f *Feed) Gap(g *wire.Gap) {
	gap, known := Gap{Dropped: g.Dropped}, f.gaps.queued
	if g.Mark.Durable != 0 && g.Mark.Durable == known.Durable {
		gap.Dropped = min(g.Dropped, g.Mark.Total-min(g.Mark.Total, known.Total))
	} else if g.Deleted != "" && !f.gaps.recreated {
		gap.Recreated, gap.Reason = true, g.Deleted
	}
	f.gaps.queued, f.gaps.recreated = g.Mark, false
	last := f.lastGap()
	switch {
	case gap == Gap{} && last == nil:
		f.acknowledgeGap(g.Mark)
	case gap == Gap{}:
		last.mark = g.Mark
	case !gap.Recreated && f.back(GapFound) != nil:
		last.gap.Dropped += gap.Dropped
		last.mark = g.Mark
	default:
		f.queue = append(f.queue, item{event: GapFound, gap: gap, mark: g.Mark})
	}
}

// lastGap returns the latest gap that waits for the program, or nil.
func (f *Feed) lastGap() *item {
	for i := len(f.queue) - 1; i >= 0; i-- {
		if f.queue[i].event == GapFound {
			return &f.queue[i]
		}
	}
	return nil
}

// TakeGap removes the gap that Next has just found, and acknowledges it.
func (f *Feed) TakeGap() Gap {
	it := f.queue[0]
	f.queue = popFront(f.queue)
	f.acknowledgeGap(it.mark)
	return it.gap
}

func (f *Feed) acknowledgeGap(mark wire.GapMark) {
	if mark.Durable != 0 {
		f.gaps.taken, f.gaps.ackDue = mark, true
		f.raise(Now)
	}
}

// forgetGapMarks is for a new epoch, in which the marks may mean other gaps.
func (f *Feed) forgetGapMarks() {
	f.gaps = gaps{}
	for i := range f.queue {
		f.queue[i].mark = wire.GapMark{}
	}
}
