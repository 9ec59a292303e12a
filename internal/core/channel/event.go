package channel

import (
	"github.com/callsign-mq/callsign/internal/base/api"
	"github.com/callsign-mq/callsign/internal/base/fault"
	"github.com/callsign-mq/callsign/internal/base/message"
	"github.com/callsign-mq/callsign/internal/core/match"
)

// An Event is something that a client is told. None may reach it before all
// that led to it is on disk.
type Event interface{ event() }

// A SubscriptionEvent belongs to one subscription and keeps its place among that
// subscription's messages. Other events may overtake it.
type SubscriptionEvent interface {
	Event
	Subscription() SubID
}

// Welcome accepts a logon.
type Welcome struct {
	Name string
	// Resumed says that the channel knows this RunID, with the calls that it has
	// made and the delivery numbers that it has been given.
	Resumed bool
	// LastSeq is the highest number stored under the name, and Writer the
	// Logon.Outbox from which it came. If that is not the client's own, waiting
	// messages at or below LastSeq may or may not have been stored.
	LastSeq Seq
	Writer  uint64
	// Logons counts the name's logons, this one included.
	Logons uint64
	// Epoch turns positions into bookmarks. It is zero without persistence.
	Epoch message.Epoch
}

// Closed refuses a logon or ends a session. It is the last event.
type Closed struct{ Err *fault.Error }

// Published gives one outcome for consecutive numbers: stored, duplicate or
// refused. By Seq, a refusal is for one message and calls for AckRefusal.
type Published struct {
	First     uint64 // a Seq or an Op, as in the command
	Count     int
	Duplicate bool
	Err       *fault.Error
}

// A ResultKind says which command a Result answers.
type ResultKind uint8

// The commands that Result answers.
const (
	OfSync ResultKind = iota
	OfUnsubscribe
	OfRequest
	OfReply
	OfMap
)

// Result answers a call.
type Result struct {
	Op   Op
	Kind ResultKind
	Body []byte // a request's reply, or a map's value; nil if the key is absent
	// Envelope and Sender are a reply's.
	Envelope []byte
	Sender   message.Sender
	Err      *fault.Error
}

// Subscribed answers Subscribe.
type Subscribed struct {
	Sub     SubID
	Durable string // its full name, if there is one
	Type    api.DurableType
	Key     string // the durable's key field, if it has one
	// Matcher, for a view of a dynamic durable, is what a later call must have in place of this
	// one's, so that it cannot create the durable anew with another matcher.
	Matcher string
	Created bool // this call made the durable
	// Rewinds counts the durable's rewinds. An acknowledgement from before one is void.
	Rewinds uint64
	// After is, without a durable, the position after which delivery starts.
	After message.Position
	// Warning, if not empty, says why the call may not have done what was meant.
	Warning string
	Err     *fault.Error
}

// Left answers Leave. The subscription is over even if Err says that the durable
// stays: for its other members (fault.InUse), or because this user may not delete it
// (fault.Forbidden).
type Left struct {
	Sub SubID
	Err *fault.Error
}

// Ended says that the channel has ended a subscription.
type Ended struct {
	Sub SubID
	Err *fault.Error
}

// Deliver hands messages to a subscription by position. The driver reads them
// from the log as the connection has room, so edges never see this event.
type Deliver struct {
	Sub       SubID
	Positions message.Ranges
	// Deliveries counts, on a shared durable, how often these messages have been
	// delivered, this time included. It is zero elsewhere.
	Deliveries int
	// Number is, with Protocol.NumbersDeliveries, the first of as many fresh numbers as
	// there are messages. They rise and are never given to the same RunID twice.
	Number uint64
	// Filter, if not nil, selects the messages to send: see Select.
	Filter *match.Matcher
	// Leaving has Select send a notice in place of each message whose key has left a view.
	Leaving Leaving

	reader reader
}

// SnapshotEnd follows the current values of a last-value durable.
type SnapshotEnd struct{ Sub SubID }

// Paused answers every Pause, after the messages that were handed out before it.
type Paused struct{ Sub SubID }

// Gap says that messages were dropped from the durable before delivery. It comes
// again, to this subscriber or the next, until it is acknowledged: by AckGap, or,
// without Subscribe.AcksGaps, by an Ack for a message that was delivered after it. A
// paused subscription gets none.
type Gap struct {
	Sub     SubID
	Dropped uint64 // since the last Gap that is acknowledged or that this subscription got
	// Deleted, if not empty, says why there was no durable of this name for a time.
	// Dropped then includes what an earlier one held, but not what was published
	// meanwhile, and so may be zero.
	Deleted string
	Mark    GapMark
}

// A GapMark identifies a Gap, which covers the drops from Total-Dropped up to Total.
type GapMark struct {
	Durable DurableID
	Total   uint64 // all that the durable has ever dropped
}

// Progress says that a replay has been given all that it selects up to and
// including Position.
type Progress struct {
	Sub      SubID
	Position message.Position
}

// Probe tells a member of a shared durable that it was silent for too long and
// its messages are on offer to others. Its acknowledgements still count. It gets
// no more messages until it sends Ready, which it should do once its program has
// worked through everything before this event.
type Probe struct{ Sub SubID }

func (Welcome) event()     {}
func (Closed) event()      {}
func (Published) event()   {}
func (Result) event()      {}
func (Subscribed) event()  {}
func (Left) event()        {}
func (Ended) event()       {}
func (Deliver) event()     {}
func (SnapshotEnd) event() {}
func (Paused) event()      {}
func (Gap) event()         {}
func (Progress) event()    {}
func (Probe) event()       {}

// Subscription returns the subscription.
func (e Deliver) Subscription() SubID { return e.Sub }

// Subscription returns the subscription.
func (e SnapshotEnd) Subscription() SubID { return e.Sub }

// Subscription returns the subscription.
func (e Paused) Subscription() SubID { return e.Sub }

// Subscription returns the subscription.
func (e Gap) Subscription() SubID { return e.Sub }

// Subscription returns the subscription.
func (e Progress) Subscription() SubID { return e.Sub }

// Subscription returns the subscription.
func (e Probe) Subscription() SubID { return e.Sub }
