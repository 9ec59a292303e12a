package eftl

import (
	"github.com/callsign-mq/callsign/internal/fault"
	"github.com/callsign-mq/callsign/internal/wsconn"
)

// An ErrorCode is eFTL's "err".
type ErrorCode uint64

const (
	publishFailed      ErrorCode = 11
	publishForbidden   ErrorCode = 12
	subscribeForbidden ErrorCode = 13
	mapForbidden       ErrorCode = 14
	subscribeFailed    ErrorCode = 21 // the SDK tries again when it reconnects
	subscribeInvalid   ErrorCode = 22 // the SDK forgets the subscription
	mapFailed          ErrorCode = 30
	requestForbidden   ErrorCode = 40
	requestFailed      ErrorCode = 41
)

// An answer is the frame that ends one kind of call. With any other, the SDK
// waits for ever or reports a success that has no result.
type answer struct {
	head              string // up to the call's number
	result            string // the field for its message, if it has one
	failed, forbidden ErrorCode
}

var (
	publishAnswer = answer{`{"op":9,"seq":`, "", publishFailed, publishForbidden}
	requestAnswer = answer{`{"op":14,"seq":`, `,"body":`, requestFailed, requestForbidden}
	mapAnswer     = answer{`{"op":26,"seq":`, `,"value":`, mapFailed, mapForbidden}
)

func (a *answer) code(err *fault.Error) ErrorCode {
	if err.Code == fault.Forbidden {
		return a.forbidden
	}
	return a.failed
}

// PublishCode returns the code of a publish that has failed.
func PublishCode(err *fault.Error) ErrorCode { return publishAnswer.code(err) }

// MapCode returns the code of a map call that has failed.
func MapCode(err *fault.Error) ErrorCode { return mapAnswer.code(err) }

// SubscribeCode returns the code of a subscription that is refused or over.
func SubscribeCode(err *fault.Error) ErrorCode {
	switch err.Code {
	case fault.Forbidden:
		return subscribeForbidden
	case fault.Full, fault.Unavailable, fault.Damaged:
		return subscribeFailed
	default:
		return subscribeInvalid
	}
}

// eFTL's own close codes. No SDK reconnects after either.
const (
	statusForceClose     wsconn.Status = 4000
	statusBadCredentials wsconn.Status = 4002
)

// closeStatus chooses by what the SDK should do next. 1012 is the only code after
// which every SDK reconnects.
func closeStatus(cause fault.Code) wsconn.Status {
	if cause.Retryable() {
		return wsconn.StatusRestart
	}
	switch cause {
	case fault.Closed:
		return wsconn.StatusNormal
	case fault.Limit:
		return wsconn.StatusTooBig
	case fault.Unauthenticated, fault.NameOwned, fault.Forbidden:
		return statusBadCredentials
	case fault.TakenOver, fault.NameExpired, fault.Kicked, fault.TooSlow:
		return statusForceClose
	default:
		return wsconn.StatusPolicy
	}
}
