package channel

import (
	"math"
	"time"

	"github.com/callsign-mq/callsign/internal/base/api"
	"github.com/callsign-mq/callsign/internal/base/fault"
	"github.com/callsign-mq/callsign/internal/base/message"
)

// This file has the commands and events of topic sessions. A topic session is what a
// name keeps for a client that subscribes by topic filters: the filters, one ordered
// stream of what they select, the exchanges that are under way, and a will. A name has
// at most one, and it may outlast its connections.

// Forever is the Expiry of a topic session that never expires.
const Forever = time.Duration(math.MaxInt64)

// StreamSub is the subscription on which a topic session's own messages arrive. The
// channel numbers all subscriptions of such a connection, so its edge sends no Subscribe.
const StreamSub SubID = 1

// OpenTopicSession starts or resumes the name's topic session. It must come first after
// the logon, and is answered by TopicSessionOpened. Logon.Window bounds the messages
// whose exchange is not complete, as does StreamIDs.
type OpenTopicSession struct {
	Clean bool // end the one that exists first
	// Expiry is how long it outlasts the connection. With zero, a new one stores neither
	// messages nor exchanges.
	Expiry time.Duration
	Will   *Will
}

// A Will is a message that is published for a client whose connection has ended without
// withdrawing it: after Delay or when the topic session ends, unless that is resumed first.
// If the server ended the connection, the client has a few seconds to return in any case.
type Will struct {
	Message message.Entry // its TTL counts from when it is published
	Delay   time.Duration
}

// TopicSessionOpened answers OpenTopicSession. A refusal ends the connection, with Closed.
type TopicSessionOpened struct {
	Resumed bool
	Expiry  time.Duration // less than was asked for without persistence, or for an assigned name
	Stores  bool          // the channel has persistence, and so retained messages and durables
	// Joined has the filters with a Durable, which are attached again. One whose durable has
	// history to read first comes later, as FilterJoined.
	Joined []Joined
}

// Joined says on which subscription the messages of a filter's Durable arrive.
type Joined struct {
	Sub SubID
	Filter
}

// CloseTopicSession precedes the orderly end of a connection. It has no answer.
type CloseTopicSession struct {
	KeepWill bool
	Expiry   *time.Duration // if not nil, it replaces one that is not zero
}

// A Guarantee says how often a message may arrive.
type Guarantee uint8

// The guarantees, from the weakest. These numbers are on disk.
const (
	AtMostOnce Guarantee = iota
	AtLeastOnce
	ExactlyOnce
)

// A Filter is one of a topic session's subscriptions.
type Filter struct {
	// Name is the client's text for it. A filter replaces the one of the same name.
	Name    string
	Topic   string // a topic filter; with Durable, it may be empty
	Matcher string // JSON text that messages must match too; empty means none

	Guarantee  Guarantee // the most that its messages get
	Identifier uint32    // the client's number for it; zero for none
	NoLocal    bool      // leave out what this name has published
	KeepRetain bool      // show the Retain trait of live messages too

	// With a Durable, the filter joins that durable as Subscribe would, and its messages
	// come on a subscription of their own, to be answered by Ack, Release or Reject. They
	// are not numbered, so the Guarantee is at most AtLeastOnce.
	Durable string
	Type    api.DurableType
	Key     string
	// Temporary deletes the Durable once no topic session has a filter for it, unless it was
	// made in another way. One that has dead letters is retired instead.
	Temporary bool
}

// A RetainedMode says when a new filter is sent the retained messages that it selects.
type RetainedMode uint8

// The modes.
const (
	RetainedAlways RetainedMode = iota
	RetainedIfNew               // not if it replaces a filter
	RetainedNever
)

// A FilterRequest is a filter to add. One with a Durable gets no retained messages.
type FilterRequest struct {
	Filter
	Retained RetainedMode
}

// AddFilters is answered by FiltersAdded. If it is long, messages may come first.
type AddFilters struct {
	Op      Op // only for the answer
	Filters []FilterRequest

	progress *filterProgress
}

// FiltersAdded has a result for each filter of an AddFilters.
type FiltersAdded struct {
	Op      Op
	Results []FilterResult
}

// A FilterResult is the outcome for one filter.
type FilterResult struct {
	Guarantee Guarantee // as granted
	Err       *fault.Error
}

// FilterJoined comes before the first message from the Durable of a filter that has been
// added, and again if the filter is replaced. Left or Ended is that subscription's last event.
type FilterJoined struct{ Joined }

// RemoveFilters is answered by FiltersRemoved. What the filters have selected is still delivered.
type RemoveFilters struct {
	Op    Op // only for the answer
	Names []string

	found []bool
}

// FiltersRemoved says for each name of a RemoveFilters whether there was such a filter.
type FiltersRemoved struct {
	Op    Op
	Found []bool
}

// An ExchangeID identifies a message while it and its acknowledgements are under way, also
// across connections. It is not zero. Each direction has its own.
type ExchangeID uint16

// StreamIDs is the highest ExchangeID of a message on StreamSub. An edge may use those
// above it for other subscriptions.
const StreamIDs = 1 << 15

// StreamID returns the ExchangeID of the message on StreamSub with a Deliver.Number.
func StreamID(number uint64) ExchangeID { return ExchangeID((number-1)%StreamIDs + 1) }

// An IDRun is consecutive ExchangeIDs.
type IDRun struct {
	First ExchangeID
	Count int
}

// IDRuns lists ExchangeIDs in any order.
type IDRuns []IDRun

// Append adds an ID at the end.
func (runs IDRuns) Append(id ExchangeID) IDRuns {
	if last := len(runs) - 1; last >= 0 && int(runs[last].First)+runs[last].Count == int(id) {
		runs[last].Count++
		return runs
	}
	return append(runs, IDRun{id, 1})
}

// CompleteDeliveries ends the exchanges of messages on StreamSub, whatever their guarantee and
// state. The edge sends it itself for those that it sends at most once, or not at all. It has
// no answer, and a crash may undo it.
type CompleteDeliveries struct{ IDs IDRuns }

// CompleteConfirmed answers DeliveriesConfirmed. It is CompleteDeliveries that leaves
// messages alone which have not been confirmed.
type CompleteConfirmed struct{ IDs IDRuns }

// DropOversized is CompleteDeliveries for messages that are too large for the client. They
// are counted as lost.
type DropOversized struct{ IDs IDRuns }

// ConfirmDeliveries says that the client has messages from StreamSub that it must get
// exactly once. They are never sent again, and keep their IDs until CompleteDeliveries.
type ConfirmDeliveries struct{ IDs IDRuns }

// DeliveriesConfirmed says that the client may forget these IDs, and is to complete them. It
// follows ConfirmDeliveries, for the IDs that were under way, and the resuming of a topic
// session. It also stands in for a message that the client may have, and that has been dropped.
// After a restore or a salvage it has every ID.
type DeliveriesConfirmed struct{ IDs IDRuns }

// PublishOnce is a Publish whose messages have consecutive ExchangeIDs. One whose ID is
// in use is a duplicate. The IDs of the others are in use from when they are stored.
type PublishOnce struct {
	Publish
	FirstID ExchangeID
}

// ReleaseIDs ends the use of IDs from PublishOnce. It is answered by IDsReleased.
type ReleaseIDs struct{ IDs IDRuns }

// IDsReleased answers ReleaseIDs.
type IDsReleased struct {
	IDs     IDRuns // as in the command
	unknown message.Ranges
}

// WasInUse reports whether one of the IDs was in use.
func (e IDsReleased) WasInUse(id ExchangeID) bool { return !e.unknown.Contains(message.Position(id)) }

func (TopicSessionOpened) event()  {}
func (FiltersAdded) event()        {}
func (FilterJoined) event()        {}
func (FiltersRemoved) event()      {}
func (DeliveriesConfirmed) event() {}
func (IDsReleased) event()         {}

// Subscription returns StreamSub, so that the event never overtakes its message.
func (DeliveriesConfirmed) Subscription() SubID { return StreamSub }
