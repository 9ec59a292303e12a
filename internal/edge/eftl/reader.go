package eftl

import (
	"strconv"
	"sync"

	"github.com/callsign-mq/callsign/internal/base/api"
	"github.com/callsign-mq/callsign/internal/base/fault"
	"github.com/callsign-mq/callsign/internal/base/message"
	"github.com/callsign-mq/callsign/internal/core/channel"
	"github.com/callsign-mq/callsign/internal/edge"
	"github.com/callsign-mq/callsign/internal/transport/connloop"
)

// A reader turns frames into commands; it is the connection's handler. It
// gathers the publishes and acknowledgements of one read into a few commands.
type reader struct {
	*session
	place    *connloop.Conn
	commands edge.Session // open from the login
	out      encoder      // for the few answers that the channel has no part in

	gathered    *gathered // while there are any
	first, next uint64    // their numbers are first up to next
	acked       []*subscription
	mapCalls    map[uint64]bool
}

// maxGathered bounds the publishes in one command, each of which may earn a refusal.
const maxGathered = 1024

// A gathered is the publishes for one command, and memory for that. Connections share them.
type gathered struct {
	block   message.Block
	command channel.Publish
}

var gatherings = sync.Pool{New: func() any { return new(gathered) }}

func (r *reader) handle(f *frame) *fault.Error {
	switch f.op {
	case opPublish:
		r.publish(f)
		return nil
	case opAck:
		r.acknowledge(f)
		return nil
	}
	r.submit()
	switch f.op {
	case opHeartbeat:
		if sub := f.number("probe"); sub != 0 {
			r.commands.Do(channel.Ready{Sub: channel.SubID(sub)})
		}
	case opSubscribe:
		r.subscribe(f)
	case opUnsubscribe:
		r.unsubscribe(f)
	case opStop, opStart:
		r.steer(f.id, f.op == opStop, f.seq)
	case opRequest:
		r.commands.Do(channel.Request{Op: channel.Op(f.seq), Body: f.message()})
	case opReply:
		r.reply(f)
	case opMapGet, opMapSet, opMapRemove, opMapDestroy:
		r.mapCall(f)
	case opDisconnect:
		return fault.New(fault.Closed, "the client disconnected")
	case opLogin:
		return fault.New(fault.Protocol, "a second login on one connection")
	default:
		r.out.answer(&publishAnswer, f.seq, nil, fault.New(fault.Unsupported, "op %d is unknown", f.op))
	}
	return nil
}

func (r *reader) publish(f *frame) {
	if f.seq != r.next || r.first == 0 || r.next-r.first >= maxGathered {
		r.submitPublishes()
	}
	if r.gathered == nil {
		r.gathered, r.first = gatherings.Get().(*gathered), f.seq
	}
	r.gathered.block, r.next = r.gathered.block.Append(f.message()), f.seq+1
}

// submit hands over what has been gathered. Publishes go first, so that a worker's
// result is never behind its acknowledgement of the work.
func (r *reader) submit() {
	r.submitPublishes()
	for _, sub := range r.acked {
		r.commands.Do(channel.Ack{Sub: sub.sub, Positions: sub.acked})
		sub.acked = sub.acked[:0]
	}
	clear(r.acked)
	r.acked = r.acked[:0]
}

func (r *reader) submitPublishes() {
	g := r.gathered
	if g == nil {
		return
	}
	g.command = channel.PublishOp(channel.Op(r.first), g.block)
	r.commands.Do(&g.command)
	*g, r.gathered = gathered{block: g.block[:0]}, nil
	gatherings.Put(g)
}

// acknowledge settles one event or, given a subscription, all of its events up to one.
func (r *reader) acknowledge(f *frame) {
	settle := func(e sent) {
		if len(e.sub.acked) == 0 {
			r.acked = append(r.acked, e.sub)
		}
		e.sub.acked = e.sub.acked.AddOne(e.position)
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if f.id != "" {
		r.ledger.takeUpTo(f.id, f.seq, settle)
	} else if e, ok := r.ledger.take(f.seq); ok {
		settle(e)
	}
}

func (r *reader) reply(f *frame) {
	to := f.text("to")
	inbox, err := strconv.ParseUint(to, inboxBase, 64)
	if err != nil {
		r.out.answer(&publishAnswer, f.seq, nil, fault.New(fault.BadRequest, "%.40q is not the reply_to of a request", to))
		return
	}
	r.commands.Do(channel.Reply{Op: channel.Op(f.seq), To: message.Address{Inbox: inbox, Op: f.number("req")}, Body: f.message()})
}

var mapVerbs = map[op]api.MapVerb{
	opMapGet: api.MapGet, opMapSet: api.MapSet, opMapRemove: api.MapRemove, opMapDestroy: api.MapDestroy,
}

// earlyMapCalls is how many of a connection's first map calls are remembered. The
// Python SDK repeats, after the welcome, what it has sent before it, and drops
// the connection if a map call is answered twice.
const earlyMapCalls = 1024

func (r *reader) mapCall(f *frame) {
	if r.mapCalls[f.seq] {
		return
	}
	if r.mapCalls == nil {
		r.mapCalls = map[uint64]bool{}
	}
	if f.seq != 0 && len(r.mapCalls) < earlyMapCalls {
		r.mapCalls[f.seq] = true
	}
	r.commands.Do(channel.MapCall{Op: channel.Op(f.seq), Verb: mapVerbs[f.op], Map: f.text("map"), Key: f.text("key"), Value: f.message()})
}
