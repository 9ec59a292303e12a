package eftl

import (
	"cmp"
	"strings"

	"github.com/callsign-mq/callsign/internal/base/api"
	"github.com/callsign-mq/callsign/internal/base/fault"
	"github.com/callsign-mq/callsign/internal/base/limit"
	"github.com/callsign-mq/callsign/internal/base/message"
	"github.com/callsign-mq/callsign/internal/core/channel"
)

// The windows of a client that sets no max_pending_acks. A member of a shared
// durable gets a small one, or the first to join would take the whole backlog.
const (
	sharedWindow = 32
	soleWindow   = 2048
)

// maxIDBytes bounds a subscription's id. Python's include the client's name.
const maxIDBytes = 2 * limit.NameBytes

// An ackMode says who acknowledges events.
type ackMode string

const (
	ackAuto   ackMode = "auto"   // the SDK, after the callback, and at once for an event that it drops as a repeat
	ackClient ackMode = "client" // the program
	ackNone   ackMode = "none"   // we do, once the event is written
)

// A subscription is guarded by session.mu, except as noted.
type subscription struct {
	id        string
	sub       channel.SubID
	mode      ackMode
	head      string // of its events
	confirmed bool   // the channel has accepted it

	// An SDK discards events from its stop until our "started". Each stop and start
	// sends a Pause, and once all are answered no earlier delivery is on its way.
	// Only then is unseen given back, so that it comes again first, and in order.
	stopped  bool
	pauses   int
	unseen   message.Ranges
	announce bool // "started" is due before "subscribed"

	account
	acked message.Ranges // the reader's own: gathered for the next Ack
}

func (r *reader) subscribe(f *frame) {
	stopped, canStop := f.flag("stopped")
	mode, err := r.checkSubscribe(f)
	if err != nil {
		r.out.unsubscribed(f.id, err)
		return
	}
	r.mu.Lock()
	sub, repeated := r.ledger.byID[f.id]
	if !repeated {
		sub = &subscription{id: strings.Clone(f.id), mode: mode, head: eventHead(f.id), stopped: stopped}
		// A start that was lost with the last connection leaves the Go, Java and .NET
		// SDKs discarding events. Its stop may be lost too, so we cannot know.
		sub.announce = r.logon.Resume && canStop && !stopped
		r.ledger.add(sub)
	} else if sub.confirmed {
		r.out.subscribed(f.id)
	}
	r.mu.Unlock()
	if repeated {
		return
	}
	call := channel.Call{Durable: f.text("durable"), Type: api.DurableType(f.text("type")), Key: f.text("key"), Matcher: f.text("matcher")}
	// eFTL has no frame for a gap. Its error frames end the subscription or the connection.
	r.commands.Do(channel.Subscribe{Sub: sub.sub, Call: call, Window: cmp.Or(r.logon.Window, sharedWindow), Paused: stopped, IgnoresGaps: true})
}

func (r *reader) checkSubscribe(f *frame) (ackMode, *fault.Error) {
	if f.id == "" || len(f.id) > maxIDBytes {
		return "", fault.New(fault.BadRequest, "a subscription needs an id of 1 to %d bytes", maxIDBytes)
	}
	switch mode := ackMode(f.text("ack")); {
	case mode == "" && r.dialect.hidesAckMode():
		return ackClient, nil // which is safe for auto too, at the price of more repeats
	case mode == "":
		return ackAuto, nil
	case mode == ackAuto || mode == ackClient || mode == ackNone:
		return mode, nil
	default:
		return "", fault.New(fault.BadRequest, "ack is %.40q; use auto, client or none", mode)
	}
}

// unsubscribe forgets the subscription's events at once, because the C SDK goes on
// to acknowledge those that it has not delivered.
func (r *reader) unsubscribe(f *frame) {
	del, present := f.flag("del")
	r.mu.Lock()
	sub := r.ledger.byID[f.id]
	if sub == nil {
		r.mu.Unlock()
		return
	}
	leave := channel.Leave{Sub: sub.sub, Delete: del || !present, Exact: true}
	for _, position := range r.ledger.outstanding(sub) {
		leave.Seen = leave.Seen.AddOne(position)
		if sub.mode == ackAuto {
			break // only the oldest can have reached the callback
		}
	}
	r.ledger.remove(sub)
	r.mu.Unlock()
	r.commands.Do(leave)
}

// steer starts a subscription, or stops it after the event numbered lastSeen.
func (r *reader) steer(id string, stop bool, lastSeen uint64) {
	r.mu.Lock()
	sub := r.ledger.byID[id]
	if sub == nil {
		r.mu.Unlock()
		return
	}
	sub.stopped = stop
	sub.pauses++
	if stop {
		sub.unseen = sub.unseen.Union(r.ledger.recall(sub, lastSeen))
	}
	r.mu.Unlock()
	r.commands.Do(channel.Pause{Sub: sub.sub})
}
