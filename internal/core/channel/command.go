package channel

import (
	"time"

	"github.com/callsign-mq/callsign/internal/base/api"
	"github.com/callsign-mq/callsign/internal/base/message"
)

// A Protocol is what an edge needs of its sessions.
type Protocol struct {
	Name string // lower-case letters; for logs, lists and assigned names
	// PerRequest sessions last for one request. They take a name over from other
	// sessions but not from each other. One without a name leaves no state.
	PerRequest bool
	// SharesNames lets programs hold one name together on a channel without persistence.
	SharesNames bool
	// NumbersDeliveries asks for Deliver.Number.
	NumbersDeliveries bool
	// Envelopes says that the sink takes messages and replies as they are stored. Any other
	// gets each as a plain message, in its JSON rendering.
	Envelopes bool
}

type (
	// A RunID is a random, non-zero number that identifies one run of a client
	// program across its reconnects.
	RunID uint64
	// A Seq is a publisher's number for a message, from 1. It belongs to the
	// name and outlives the program.
	Seq uint64
	// An Op is a program's number for a call, from 1. It belongs to the RunID,
	// so a call that is sent again after a reconnect takes effect once.
	Op uint64
	// A SubID is an edge's number for a subscription. It is never used twice in
	// one session, so late events for a subscription that has ended are harmless.
	SubID uint32
)

// A Logon opens a session, after authentication. The first event is Welcome or
// Closed.
type Logon struct {
	Identity
	Name     string // empty: assign one
	Protocol Protocol
	Address  string
	RunID    RunID
	// Resume says that this program has been welcomed before. It is refused if
	// another has held the name since.
	Resume bool
	// QueuesEvents says that the client may still handle events of its last connection,
	// so their numbers must keep rising even where the channel has forgotten them.
	QueuesEvents bool
	// Outbox identifies the store of unacknowledged messages that the client
	// publishes from; see Welcome.Writer.
	Outbox uint64
	// Window bounds the unacknowledged messages of all subscriptions together.
	// Zero leaves only each subscription's own bound.
	Window int

	stored *storedEntry // the name, if ReadAhead has read it
}

// A Command is something that a logged-on client asks for. The channel keeps no
// reference to a command's memory.
type Command interface {
	handle(*Channel, *Session)
}

// AckRefusal says that the client has seen a refusal. Until then, publishes by Seq
// are dropped with no answer, and the client must send them again.
type AckRefusal struct{}

// Subscribe starts a durable, replay or live subscription. It is
// answered by Subscribed.
type Subscribe struct {
	Sub SubID
	Call
	Window int  // most unacknowledged messages, at least 1
	Paused bool // deliver nothing before Resume
	// MustExist refuses the call, with fault.Deleted, rather than create a durable.
	MustExist bool
	// NotOwned refuses, with fault.NameRequired, a durable that would belong to the
	// client's name. A client sets it if its name will not outlive it.
	NotOwned bool
	// IgnoresGaps says that the edge cannot show a Gap, which then waits for a
	// subscriber that can.
	IgnoresGaps bool
	// AcksGaps says that the client sends AckGap, so an Ack acknowledges no Gap.
	AcksGaps bool
	// Serial promises that the client handles messages one at a time and in order, and heeds
	// Blocked. A shared durable with a key then gives it several messages of one key at once.
	Serial bool

	ahead *subscribeAhead
}

// A Call is the part of a subscribe call that decides what it attaches to.
type Call struct {
	Durable string
	Type    api.DurableType // empty names none
	Key     string
	Matcher string // JSON text; empty means none
	From    From   // ignored if the durable exists

	// Where, a matcher as JSON text, makes a subscription to a last-value durable a view.
	// It gets the current values that pass, SnapshotEnd, and then the changes, among which
	// are the notices of keys that leave: see message.Removal. "{}" passes all.
	Where string
	// Conflate is the least time between two changes of a key that such a subscription gets.
	// With either of these, an empty Type means LastValue.
	Conflate time.Duration
}

// From says where a new durable, or a subscription without one, starts.
type From struct {
	Kind     api.FromKind
	Time     time.Time        // with FromTime
	Bookmark message.Bookmark // with FromBookmark: start after it
}

// Ack settles exactly these messages and frees their room in the window. Every
// subscription must acknowledge, with or without a durable: the channel knows no
// acknowledgement modes, which are a matter of when an edge or client sends this.
// Messages that the name was given earlier from the same durable, in the same
// epoch, may be named too; any others are left alone. There is no answer; follow
// with Sync for one.
type Ack struct {
	Sub       SubID
	Positions message.Ranges
}

// AckGap says that the program has seen a Gap, and all before it. Like Ack, it has
// no answer, and may come on a later subscription to the durable.
type AckGap struct {
	Sub  SubID
	Mark GapMark
}

// Release gives unacknowledged messages back. A shared durable delivers them again
// after a back-off, and any other at once, before newer ones.
type Release struct {
	Sub       SubID
	Positions message.Ranges
	Unseen    bool // the program never got them, so the delivery does not count
	// Delay, if not nil, replaces a shared durable's back-off, up to api.MaxRetryDelay.
	Delay *time.Duration
	// Reason is kept with those that this makes dead letters.
	Reason string
}

// SetWindow changes a subscription's window.
type SetWindow struct {
	Sub    SubID
	Window int
}

// Pause stops deliveries to a subscription, which keeps what it holds.
type Pause struct{ Sub SubID }

// Resume undoes Pause.
type Resume struct{ Sub SubID }

// Ready answers Probe.
type Ready struct{ Sub SubID }

// Leave ends a subscription, and is answered by Left once its acknowledgements
// are on disk. What it still holds goes back to the durable.
type Leave struct {
	Sub    SubID
	Delete bool // also delete the durable, or empty it if it is static
	// With Exact, Seen lists the unacknowledged messages that the program got,
	// and the delivery of the others does not count.
	Exact bool
	Seen  message.Ranges
}

// Unsubscribe deletes a durable without attaching to it. It is answered by Result.
type Unsubscribe struct {
	Op      Op
	Durable string
	Type    api.DurableType
}

// Sync is answered by Result once all earlier commands are on disk.
type Sync struct{ Op Op }

// Request publishes a message with a return address. It is answered by Result,
// with the first reply or an error, or never.
type Request struct {
	Op       Op
	Body     []byte
	Envelope []byte // as in message.Entry

	checked checkedBody
}

// Reply answers a request. It is answered by Result, whether or not the asker
// still waits.
type Reply struct {
	Op       Op
	To       message.Address
	Body     []byte
	Envelope []byte // as in message.Entry

	checked checkedBody
}

// MapCall reads or changes a map. It is answered by Result. A change with Op
// zero is not checked for being a repeat.
type MapCall struct {
	Op    Op
	Verb  api.MapVerb
	Map   string
	Key   string
	Value []byte

	checked checkedBody
	stored  storedEntry
	read    bool // stored is all that reading ahead could find
}
