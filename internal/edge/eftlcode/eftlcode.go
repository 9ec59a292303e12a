// Package eftlcode has eFTL's error codes, which its WebSocket protocol and its REST
// calls share.
package eftlcode

import "github.com/callsign-mq/callsign/internal/base/fault"

// A Code is eFTL's "err".
type Code uint64

const (
	publishFailed      Code = 11
	publishForbidden   Code = 12
	subscribeForbidden Code = 13
	mapForbidden       Code = 14
	subscribeFailed    Code = 21 // the SDK tries again when it reconnects
	subscribeInvalid   Code = 22 // the SDK forgets the subscription
	mapFailed          Code = 30
	requestForbidden   Code = 40
	requestFailed      Code = 41
)

// Publish returns the code of a publish that has failed.
func Publish(err *fault.Error) Code { return choose(err, publishFailed, publishForbidden) }

// Request returns the code of a request that has failed.
func Request(err *fault.Error) Code { return choose(err, requestFailed, requestForbidden) }

// Map returns the code of a map call that has failed.
func Map(err *fault.Error) Code { return choose(err, mapFailed, mapForbidden) }

// Subscribe returns the code of a subscription that is refused or over.
func Subscribe(err *fault.Error) Code {
	if err.Code == fault.Full || err.Code == fault.Unavailable || err.Code == fault.Damaged {
		return subscribeFailed
	}
	return choose(err, subscribeInvalid, subscribeForbidden)
}

func choose(err *fault.Error, failed, forbidden Code) Code {
	if err.Code == fault.Forbidden {
		return forbidden
	}
	return failed
}
