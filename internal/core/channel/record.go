package channel

import (
	"bytes"
	"fmt"
	"iter"

	"github.com/callsign-mq/callsign/internal/base/codec"
	"github.com/callsign-mq/callsign/internal/base/fault"
	"github.com/callsign-mq/callsign/internal/base/message"
)

// A record is one change to the recorded state. A batch's records are laid out as
//
//	0  kind length fields  kind length fields ...
//
// with varints. A later release may add kinds, and fields at a record's end (see
// codec.Coder.More), and this one then knows that it is too old to go on. Format 1
// had neither the 0 nor the lengths.
//
// Applying a record tolerates a name or durable that is not there, because salvage
// may have lost the record that made it.
type record interface {
	kind() recordKind
	fields(*codec.Coder)
	apply(*Channel)
}

type recordKind uint8

// formatMarker starts the records of a batch. It is no kind.
const formatMarker recordKind = 0

// These numbers are on disk. Add a kind last, here and in blankRecords.
const (
	kindClocked recordKind = iota + 1
	kindEpochStarted
	kindStored
	kindLoggedOn
	kindLoggedOff
	kindNumbered
	kindOpsDone
	kindDuplicatesCounted
	kindEventNumbersReserved
	kindNameDeleted
	kindNameGiven
	kindDefined
	kindAttended
	kindRemoved
	kindMoved
	kindHandedOut
	kindGapAcknowledged
	kindMapChanged
	kindTermStarted
	kindRetryDelayed
	kindTombstoned
	kindTTLPageDone
	kindTopicStatusSet
	kindTopicSessionEnded
	kindWillSet
	kindFilterSet
	kindFilterRemoved
	kindRetainedQueued
	kindRetainedDropped
	kindDeliveriesNumbered
	kindDeliveriesFinished
	kindIDsChanged
	kindParkingNoted
	kindDelayedAdded
	kindDelayedRemoved
	kindDelayedCounted
	kindRewound
	kindHistoryFound
	kindDisconnected
	kindConnectionsCleared
)

var blankRecords = map[recordKind]func() record{
	kindClocked:              func() record { return new(clocked) },
	kindEpochStarted:         func() record { return new(epochStarted) },
	kindStored:               func() record { return new(stored) },
	kindLoggedOn:             func() record { return new(loggedOn) },
	kindLoggedOff:            func() record { return new(loggedOff) },
	kindNumbered:             func() record { return new(numbered) },
	kindOpsDone:              func() record { return new(opsDone) },
	kindDuplicatesCounted:    func() record { return new(duplicatesCounted) },
	kindEventNumbersReserved: func() record { return new(eventNumbersReserved) },
	kindNameDeleted:          func() record { return new(nameDeleted) },
	kindNameGiven:            func() record { return new(nameGiven) },
	kindDefined:              func() record { return new(defined) },
	kindAttended:             func() record { return new(attended) },
	kindRemoved:              func() record { return new(removed) },
	kindMoved:                func() record { return new(moved) },
	kindHandedOut:            func() record { return new(handedOut) },
	kindGapAcknowledged:      func() record { return new(gapAcknowledged) },
	kindMapChanged:           func() record { return new(mapChanged) },
	kindTermStarted:          func() record { return new(termStarted) },
	kindRetryDelayed:         func() record { return new(retryDelayed) },
	kindTombstoned:           func() record { return new(tombstoned) },
	kindTTLPageDone:          func() record { return new(ttlPageDone) },
	kindTopicStatusSet:       func() record { return new(topicStatusSet) },
	kindTopicSessionEnded:    func() record { return new(topicSessionEnded) },
	kindWillSet:              func() record { return new(willSet) },
	kindFilterSet:            func() record { return new(filterSet) },
	kindFilterRemoved:        func() record { return new(filterRemoved) },
	kindRetainedQueued:       func() record { return new(retainedQueued) },
	kindRetainedDropped:      func() record { return new(retainedDropped) },
	kindDeliveriesNumbered:   func() record { return new(deliveriesNumbered) },
	kindDeliveriesFinished:   func() record { return new(deliveriesFinished) },
	kindIDsChanged:           func() record { return new(idsChanged) },
	kindParkingNoted:         func() record { return new(parkingNoted) },
	kindDelayedAdded:         func() record { return new(delayedAdded) },
	kindDelayedRemoved:       func() record { return new(delayedRemoved) },
	kindDelayedCounted:       func() record { return new(delayedCounted) },
	kindRewound:              func() record { return new(rewound) },
	kindHistoryFound:         func() record { return new(historyFound) },
	kindDisconnected:         func() record { return new(disconnected) },
	kindConnectionsCleared:   func() record { return new(connectionsCleared) },
}

// recordSync applies a record that must be on disk before anyone hears of its effect.
func (c *Channel) recordSync(r record) {
	c.recordLazy(r)
	c.needsSync = true
}

// recordLazy applies a record that no event waits for, and that a crash may undo.
func (c *Channel) recordLazy(r record) {
	c.write(r)
	r.apply(c)
}

func (c *Channel) write(r record) {
	c.noteActivity()
	if !c.persistent() {
		return
	}
	if len(c.records.Buffer()) == 0 {
		codec.Uint(c.records, new(formatMarker))
	}
	kind := r.kind()
	c.unsaved.noteRecord(kind)
	codec.Uint(c.records, &kind)
	codec.Sized(c.records, r.fields)
}

// decodeRecords yields a batch's records, or ends with an error.
func decodeRecords(data []byte) iter.Seq2[record, error] {
	return func(yield func(record, error) bool) {
		data, sized := bytes.CutPrefix(data, []byte{byte(formatMarker)})
		for in := codec.UnendedDecoder(data); len(in.Buffer()) > 0; {
			r, err := decodeRecord(in, sized)
			if !yield(r, err) || err != nil {
				return
			}
		}
	}
}

func decodeRecord(in *codec.Coder, sized bool) (record, error) {
	var kind recordKind
	codec.Uint(in, &kind)
	fields := in
	if sized {
		var body []byte
		codec.Bytes(in, &body)
		fields = codec.Decoder(body)
	}
	blank, known := blankRecords[kind]
	switch {
	case in.Err() != nil || !known && !sized:
		return nil, fault.New(fault.Damaged, "a record of kind %d is malformed", kind)
	case !known:
		return nil, newerFormat("a record of kind %d", kind)
	}
	r := blank()
	r.fields(fields)
	switch {
	case fields.Err() != nil:
		return nil, fault.New(fault.Damaged, "a record of kind %d is malformed", kind)
	case sized && len(fields.Buffer()) > 0:
		return nil, newerFormat("a record of kind %d", kind)
	}
	return r, nil
}

// newerFormat reports sound data that this release does not understand.
func newerFormat[T recordKind | uint64 | []byte](format string, which T) *fault.Error {
	return fault.New(fault.Unsupported, format+" was written by a newer release of Callsign; upgrade this server", which)
}

// Apply brings a channel that has not been started up to a batch from its log.
func (c *Channel) Apply(b message.Batch) error {
	if b.Index != c.index+1 || b.First < c.head {
		return fault.New(fault.Damaged, "batch %d at position %d does not follow batch %d at position %d",
			b.Index, b.First, c.index, c.head)
	}
	c.index, c.stamp, c.head, c.unrouted = b.Index, b.Time, b.First, b.Messages
	c.unroutedSenders = b.Senders
	c.noteActivity()
	for r, err := range decodeRecords(b.Records) {
		if err != nil {
			return fmt.Errorf("batch %d: %w", b.Index, err)
		}
		c.unsaved.noteRecord(r.kind())
		r.apply(c)
	}
	// A salvaged batch may have kept its messages but not its records.
	if left := int(b.Range().To - min(c.head, b.Range().To)); left > 0 {
		c.route(left, c.unrouted, everything)
	}
	c.unrouted, c.unroutedSenders = nil, message.Senders{}
	return c.broken
}
