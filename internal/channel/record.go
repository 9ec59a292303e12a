package channel

import (
	"fmt"

	"github.com/callsign-mq/callsign/internal/codec"
	"github.com/callsign-mq/callsign/internal/fault"
	"github.com/callsign-mq/callsign/internal/message"
)

// A record is one change to the recorded state. In a batch it is its kind, as a
// varint, and then its fields. Applying one tolerates a name or durable that is
// not there, because salvage may have lost the record that made it.
type record interface {
	kind() recordKind
	fields(*codec.Coder)
	apply(*Channel)
}

type recordKind uint8

// These numbers are on disk. New kinds go at the end.
const (
	kindClocked recordKind = iota + 1
	kindEpochStarted
	kindStored
	kindLoggedOn
	kindLoggedOff
	kindNumbered
	kindOpsDone
	kindRepeated
	kindReserved
	kindNameDeleted
	kindNameGiven
	kindDefined
	kindAttended
	kindRemoved
	kindMoved
	kindHandedOut
	kindGapTold
	kindMapChanged
	kindClaimed
)

var blankRecords = map[recordKind]func() record{
	kindClocked:      func() record { return new(clocked) },
	kindEpochStarted: func() record { return new(epochStarted) },
	kindStored:       func() record { return new(stored) },
	kindLoggedOn:     func() record { return new(loggedOn) },
	kindLoggedOff:    func() record { return new(loggedOff) },
	kindNumbered:     func() record { return new(numbered) },
	kindOpsDone:      func() record { return new(opsDone) },
	kindRepeated:     func() record { return new(repeated) },
	kindReserved:     func() record { return new(reserved) },
	kindNameDeleted:  func() record { return new(nameDeleted) },
	kindNameGiven:    func() record { return new(nameGiven) },
	kindDefined:      func() record { return new(defined) },
	kindAttended:     func() record { return new(attended) },
	kindRemoved:      func() record { return new(removed) },
	kindMoved:        func() record { return new(moved) },
	kindHandedOut:    func() record { return new(handedOut) },
	kindGapTold:      func() record { return new(gapTold) },
	kindMapChanged:   func() record { return new(mapChanged) },
	kindClaimed:      func() record { return new(claimed) },
}

// emit applies a record that must be on disk before anyone hears of its effect.
func (c *Channel) emit(r record) {
	c.note(r)
	c.urgent = true
}

// note applies a record that no event waits for, and that a crash may undo.
func (c *Channel) note(r record) {
	if c.persistent() {
		kind := r.kind()
		codec.Uint(c.records, &kind)
		r.fields(c.records)
	}
	r.apply(c)
}

// Apply brings a channel that has not been started up to a batch from its log.
func (c *Channel) Apply(b message.Batch) error {
	if b.Index != c.index+1 || b.First < c.head {
		return fault.New(fault.Damaged, "batch %d at position %d does not follow batch %d at position %d",
			b.Index, b.First, c.index, c.head)
	}
	c.index, c.stamp, c.head, c.unrouted = b.Index, b.Time, b.First, b.Messages
	for in := codec.Decoder(b.Records); len(in.Buffer()) > 0; {
		var kind recordKind
		codec.Uint(in, &kind)
		blank, known := blankRecords[kind]
		if !known {
			return fault.New(fault.Damaged, "batch %d has a record of unknown kind %d", b.Index, kind)
		}
		r := blank()
		if r.fields(in); in.Err() != nil {
			return fmt.Errorf("batch %d: %w: %w", b.Index, fault.Damaged, in.Err())
		}
		r.apply(c)
	}
	// A salvaged batch may have kept its messages but not its records.
	if left := int(b.Range().To - min(c.head, b.Range().To)); left > 0 {
		c.route(left, c.unrouted)
	}
	c.unrouted = nil
	return c.broken
}
