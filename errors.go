package callsign

import (
	"errors"
	"fmt"

	"github.com/callsign-mq/callsign/internal/base/fault"
	"github.com/callsign-mq/callsign/internal/client/mapfile"
	"github.com/callsign-mq/callsign/internal/client/outbox"
)

// A Code is a kind of error. Test for one with errors.Is. Its method Retryable reports
// whether connecting again may help.
type Code = fault.Code

// An Error is a Code with a sentence that says what happened. Get one with errors.As.
// Its fields are:
//
//	Code   Code   // what errors.Is compares
//	Reason string // for people; its wording may change
type Error = fault.Error

// Codes that refuse or end a connection. The client reconnects by itself after
// ErrUnavailable, ErrTimeout and ErrDisconnected, and stops after any other.
const (
	ErrProtocol        = fault.Protocol        // the peer broke the protocol
	ErrUnauthenticated = fault.Unauthenticated // unknown user or wrong password
	ErrNoChannel       = fault.NoChannel       // the server has no such channel
	ErrBadName         = fault.BadName         // a name is empty, too long or not UTF-8
	ErrNameOwned       = fault.NameOwned       // the name belongs to another user
	ErrTakenOver       = fault.TakenOver       // a newer process holds the name
	ErrNameExpired     = fault.NameExpired     // an assigned name has expired, or was lost in a restore
	ErrKicked          = fault.Kicked          // an administrator ended the connection
	ErrTooSlow         = fault.TooSlow         // the client fell behind with no log to catch up from
	ErrUnavailable     = fault.Unavailable     // the server cannot be reached or cannot serve now
	ErrTimeout         = fault.Timeout         // no logon or no heartbeat in time
	ErrDisconnected    = fault.Disconnected    // the connection broke
	ErrClosed          = fault.Closed          // the program closed the client or the subscription
)

// Codes that refuse one call or end one subscription.
const (
	ErrForbidden       = fault.Forbidden       // the user's groups do not allow it
	ErrBadMessage      = fault.BadMessage      // not a JSON object in UTF-8, or a bad envelope
	ErrLimit           = fault.Limit           // past a stated limit
	ErrFull            = fault.Full            // no room on the disk, in the channel or in a durable
	ErrBadMatcher      = fault.BadMatcher      // the matcher cannot be understood
	ErrNotPersistent   = fault.NotPersistent   // a durable, replay or map on a channel without persistence
	ErrDurableRequired = fault.DurableRequired // neither a durable nor a start on a persistent channel
	ErrUnknownDurable  = fault.UnknownDurable  // the name leads to no durable and none can be created
	ErrNoTemplate      = fault.NoTemplate      // the channel has no template for the type
	ErrMismatch        = fault.Mismatch        // the durable has another matcher, type or key
	ErrUnsupported     = fault.Unsupported     // an ems channel or an older server does not offer this
	ErrBadRequest      = fault.BadRequest      // the call's arguments are wrong
	ErrDisplaced       = fault.Displaced       // another subscriber took the standard durable
	ErrInUse           = fault.InUse           // other members are attached, so the durable stays
	ErrDeleted         = fault.Deleted         // the durable was deleted or reconfigured
	ErrBadBookmark     = fault.BadBookmark     // the bookmark is malformed or belongs to another log
	ErrHistoryGone     = fault.HistoryGone     // the messages asked for have left the log
	ErrNoResponder     = fault.NoResponder     // no subscription matches the request
	ErrNotFound        = fault.NotFound        // no such durable, or no such key in the map
	ErrDamaged         = fault.Damaged         // stored data failed its checksum or is missing
	ErrNameRequired    = fault.NameRequired    // a standard durable would belong to an assigned name
	ErrConflict        = fault.Conflict        // a transaction's message is settled or with another member
)

// Errors that arise in the client itself.
var (
	// ErrUnknownOutcome says that a call stopped waiting after its message had been
	// handed over, so the message may or may not be stored. The cause is wrapped too.
	ErrUnknownOutcome = errors.New("outcome unknown")
	// ErrFileLocked says that another client is using an outbox or bookmark file.
	ErrFileLocked = mapfile.ErrLocked
	// ErrForeignFile says that an outbox or bookmark file belongs to another name,
	// holds messages for another channel, or is some other kind of file. It is left untouched.
	ErrForeignFile = mapfile.ErrForeign
)

// An Outgoing is a message that the client hands back to the program.
type Outgoing struct {
	Seq      uint64
	Body     []byte
	Envelope Envelope // zero for a plain JSON message
}

func outgoing(messages []outbox.Message) []Outgoing {
	list := make([]Outgoing, len(messages))
	for i, m := range messages {
		list[i] = Outgoing{Seq: m.Seq, Body: m.Body, Envelope: envelopeOf(m.Entry().Open())}
	}
	return list
}

// A RefusedError says that the message numbered Seq was not stored. Err is the
// reason, so errors.Is(err, ErrFull) works.
type RefusedError struct {
	Seq uint64
	Err error
	// Unstored lists, in order, the pipelined messages that the client has given
	// up: Seq itself if it was one of them, and all that came after it. It is
	// empty in the error of a waiting publish.
	Unstored []Outgoing
}

func (e *RefusedError) Error() string {
	text := fmt.Sprintf("message %d was refused: %v", e.Seq, e.Err)
	if len(e.Unstored) > 1 || len(e.Unstored) == 1 && e.Unstored[0].Seq != e.Seq {
		text += fmt.Sprintf(" (pipelined messages not stored: %d)", len(e.Unstored))
	}
	return text
}

// Unwrap returns the reason.
func (e *RefusedError) Unwrap() error { return e.Err }

// A LostError says that the server no longer has the messages numbered First to
// Last, which it had acknowledged: its data was restored from a backup, or an
// administrator accepted a loss. It is [ErrDamaged].
//
// A running client finds that out when it reconnects, and one with an [OutboxFile]
// also when it connects after a restart.
//
// The next publishing call, Flush or Close reports it, once, and takes no message.
// [Client.NextSeq] is then First, and the lost messages can be published again under
// their numbers. So that no later number gets ahead of them, the messages that were
// waiting are refused; the LostError is then the Err of a [RefusedError].
type LostError struct{ First, Last uint64 }

func (e *LostError) Error() string { return e.fault().Reason }

// Unwrap returns [ErrDamaged].
func (e *LostError) Unwrap() error { return ErrDamaged }

func (e *LostError) fault() *fault.Error {
	return fault.New(fault.Damaged, "the server's data was restored or replaced, and the acknowledged messages numbered %d to %d are gone", e.First, e.Last)
}

// An InDoubtError says that another process has published under the name while
// Messages waited in the outbox file. Their numbers are taken, and nothing can
// tell whether they were stored first. They stay in the file until the program
// connects with [WhenInDoubt].
type InDoubtError struct {
	Name     string
	Messages []Outgoing
}

func (e *InDoubtError) Error() string {
	return fmt.Sprintf("another process has published as %q, so %d messages in the outbox may or may not be stored; decide with WhenInDoubt",
		e.Name, len(e.Messages))
}

// A GapError says that a durable has or may have missed messages. It does not end the
// subscription: a loop that goes on gets the messages after the gap. The server keeps
// the notice, for this subscriber or the next, until a loop has been handed it.
type GapError struct {
	// Dropped counts messages that the durable's limits discarded, or that were
	// deleted with it.
	Dropped uint64
	// Recreated says that the durable expired, was deleted, was unsubscribed by another
	// client, or was missing from the configuration for a time. What was published until
	// it was back is missing too, and is not counted. A static one may have kept its backlog.
	Recreated bool
	// Restored says that the server's data has been restored or replaced. Messages
	// may be missing or come again, and last values may be older than before.
	Restored bool
	// Reason may say why, if Recreated is set.
	Reason string
}

func (e *GapError) Error() string {
	dropped := fmt.Sprintf("dropped %d messages", e.Dropped)
	if e.Dropped == 1 {
		dropped = "dropped 1 message"
	}
	var text string
	switch {
	case e.Restored:
		text = "gap: the server's data was restored or replaced"
	case e.Recreated && e.Reason != "":
		text = fmt.Sprintf("gap: the durable was removed or emptied (%s), so messages may be missing", e.Reason)
	case e.Recreated:
		text = "gap: the durable was removed or emptied, so messages may be missing"
	default:
		return "gap: the durable " + dropped
	}
	if e.Dropped > 0 {
		text += "; it " + dropped
	}
	return text
}

func tooOld(feature string) error {
	return fault.New(fault.Unsupported, "the server's release is too old for %s", feature)
}

// retryable reports whether another connection may succeed after err.
func retryable(err error) bool {
	code, ok := errors.AsType[Code](err)
	return ok && code.Retryable()
}

// cause returns e as an error that is nil if e is.
func cause(e *Error) error {
	if e == nil {
		return nil
	}
	return e
}
