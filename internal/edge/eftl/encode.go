package eftl

import (
	"fmt"
	"strconv"
	"time"

	"github.com/callsign-mq/callsign/internal/base/budget"
	"github.com/callsign-mq/callsign/internal/base/fault"
	"github.com/callsign-mq/callsign/internal/base/jsonscan"
	"github.com/callsign-mq/callsign/internal/base/limit"
	"github.com/callsign-mq/callsign/internal/base/message"
	"github.com/callsign-mq/callsign/internal/core/channel"
	"github.com/callsign-mq/callsign/internal/edge"
	"github.com/callsign-mq/callsign/internal/edge/eftlcode"
	"github.com/callsign-mq/callsign/internal/transport/wsconn"
)

// An encoder gathers frames for one write, each in a text message of its own.
// SDKs are strict about what they read: flags are strings, numbers are plain
// integers, and "err" is absent on success.
type encoder struct {
	*wsconn.Writer
	dialect dialect
}

var heartbeat = edge.Beat{Kind: wsconn.Text, Payload: []byte(`{"op":0}`), Echoed: true}

const (
	// envelopeBytes is about what surrounds an event's body.
	envelopeBytes = 48
	// inboxBase is the base in which a request's inbox is written as reply_to.
	inboxBase = 36
)

// begin starts a frame of about size bytes beyond its head.
func (e encoder) begin(head string, size int) []byte {
	return append(e.Begin(wsconn.Text, len(head)+size), head...)
}

func (e encoder) end(b []byte) { e.End(append(b, '}')) }

// spill writes what is gathered once that is as much as a connection may hold. It is
// for answers that the broker does not count one by one.
func (e encoder) spill() {
	if e.Len() >= budget.Allowance {
		_ = e.Flush() // a failed write is final, so the next Flush or Read reports it
	}
}

func appendNumber(b []byte, field string, n uint64) []byte {
	return strconv.AppendUint(append(b, field...), n, 10)
}

func appendText(b []byte, field, text string) []byte {
	return jsonscan.AppendQuoted(append(b, field...), text)
}

func appendFailure(b []byte, code eftlcode.Code, err *fault.Error) []byte {
	return appendText(appendNumber(b, `,"err":`, uint64(code)), `,"reason":`, err.Error())
}

// seconds rounds up, since a zero would make the Python SDK close at once.
func seconds(d time.Duration) time.Duration { return (d + time.Second - 1) / time.Second }

func (e encoder) welcome(w channel.Welcome, token string, times edge.Heartbeat) {
	b := appendText(e.begin(`{"op":2,"protocol":1`, 200), `,"client_id":`, w.Name)
	b = appendText(b, `,"id_token":`, token)
	e.end(fmt.Appendf(b, `,"timeout":%d,"heartbeat":%d,"max_size":%d,"_qos":"true","_resume":"%t","stop_supported":"true"`,
		seconds(times.Timeout), seconds(times.Interval), limit.MessageBytes, w.Resumed))
}

// probe is a heartbeat whose echo can be told from the others.
func (e encoder) probe(sub channel.SubID) {
	e.end(appendNumber(e.begin(`{"op":0`, 0), `,"probe":`, uint64(sub)))
}

func (e encoder) subscribed(id string) { e.end(appendText(e.begin(`{"op":4`, 0), `,"id":`, id)) }

func (e encoder) started(id string) { e.end(appendText(e.begin(`{"op":31`, 0), `,"to":`, id)) }

func (e encoder) unsubscribed(id string, err *fault.Error) {
	e.end(appendFailure(appendText(e.begin(`{"op":6`, 0), `,"id":`, id), eftlcode.Subscribe(err), err))
}

// answer ends the call numbered seq. A call with no number expects nothing.
func (e encoder) answer(a *answer, seq uint64, result []byte, err *fault.Error) {
	if seq == 0 {
		return
	}
	b := strconv.AppendUint(e.begin(a.head, len(result)), seq, 10)
	if err != nil {
		b = appendFailure(b, a.code(err), err)
	} else if len(result) > 0 {
		b = e.dialect.appendBody(append(b, a.result...), result)
	}
	e.end(b)
}

// eventHead returns what all of a subscription's events start with.
func eventHead(id string) string { return string(appendText(nil, `{"op":7,"to":`, id)) }

func (e encoder) event(head string, number uint64, position message.Position, deliveries int, m message.Entry) {
	b := appendNumber(e.begin(head, envelopeBytes+len(m.Body)), `,"seq":`, number)
	b = appendNumber(b, `,"sid":`, uint64(position))
	if deliveries > 0 {
		b = appendNumber(b, `,"cnt":`, uint64(deliveries))
	}
	if m.ReplyTo.Inbox != 0 {
		b = strconv.AppendUint(append(b, `,"reply_to":"`...), m.ReplyTo.Inbox, inboxBase)
		b = appendNumber(b, `","req":`, m.ReplyTo.Op)
	}
	e.end(e.dialect.appendBody(append(b, `,"body":`...), m.Body))
}
