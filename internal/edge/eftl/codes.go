package eftl

import (
	"github.com/callsign-mq/callsign/internal/base/fault"
	"github.com/callsign-mq/callsign/internal/edge/eftlcode"
	"github.com/callsign-mq/callsign/internal/transport/wsconn"
)

// An answer is the frame that ends one kind of call. With any other, the SDK
// waits for ever or reports a success that has no result.
type answer struct {
	head   string // up to the call's number
	result string // the field for its message, if it has one
	code   func(*fault.Error) eftlcode.Code
}

var (
	publishAnswer = answer{`{"op":9,"seq":`, "", eftlcode.Publish}
	requestAnswer = answer{`{"op":14,"seq":`, `,"body":`, eftlcode.Request}
	mapAnswer     = answer{`{"op":26,"seq":`, `,"value":`, eftlcode.Map}
)

// eFTL's own close codes. No SDK reconnects after either.
const (
	statusForceClose     wsconn.Status = 4000
	statusBadCredentials wsconn.Status = 4002
)

// statusNotUTF8 is RFC 6455's code for a text frame that is not.
const statusNotUTF8 wsconn.Status = 1007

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
