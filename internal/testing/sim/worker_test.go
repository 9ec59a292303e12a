package sim

import (
	"fmt"
	"slices"
	"time"

	"github.com/callsign-mq/callsign/internal/base/api"
	"github.com/callsign-mq/callsign/internal/base/fault"
	"github.com/callsign-mq/callsign/internal/base/message"
	"github.com/callsign-mq/callsign/internal/core/channel"
)

// A worker is a member of the durable of orders, and a careless one: it passes messages
// over, takes no notice of Blocked, and commits some that it has given back. None of that
// may repeat a fill or disorder an account.
type worker struct {
	*client
	serial    bool
	transacts bool // else it only acknowledges, as an eFTL SDK does

	sub     channel.SubID
	hand    *hand
	held    []job
	lapsed  []job // it has given them back
	pending []*commit
	lastOp  channel.Op
}

type job struct {
	*item
	at message.Position
}

// A commit is a transaction, which is sent on each connection until it is answered.
type commit struct {
	op, after channel.Op
	jobs      []job
	attempt   *attempt
}

func (w *worker) dialing() {
	w.ledger.lose(w.hand)
}

func (w *worker) subscribe() {
	w.ledger.lose(w.hand)
	w.sub, w.held, w.hand = w.sub+1, nil, w.ledger.newHand(w.logon.Name, w.serial)
	w.send(channel.Subscribe{Sub: w.sub, Call: channel.Call{Durable: "orders"}, Window: pick(w.rand, 1, 4, 20), Serial: w.serial})
	for _, c := range w.pending {
		w.send(w.transaction(c))
	}
}

func (w *worker) receive(r Received) {
	switch e := r.Event.(type) {
	case nil:
		if r.Sub == w.sub {
			w.held = append(w.held, job{w.ledger.delivered(w.hand, r), r.Position})
		}
	case channel.Probe:
		w.send(channel.Ready(e))
	case channel.Committed:
		w.answered(e)
	default:
		if w.mustSubscribe(e) {
			w.subscribe()
		}
	}
}

func (w *worker) answered(e channel.Committed) {
	i := slices.IndexFunc(w.pending, func(c *commit) bool { return c.op == e.Op })
	if i < 0 { // it was sent twice on this connection
		return
	}
	c := w.pending[i]
	w.pending = slices.Delete(w.pending, i, i+1)
	w.ledger.answered(w.hand, c.attempt, e)
	if e.Err == nil {
		return
	}
	if e.Err.Code != fault.Conflict && e.Err.Code != fault.Full {
		w.fail("%q was refused: %w", w.logon.Name, e.Err)
	}
	w.ledger.givingBack(w.hand, c.jobs)
	w.send(channel.Release{Sub: w.sub, Positions: positionsOf(c.jobs), Unseen: true})
}

func positionsOf(jobs []job) (positions message.Ranges) {
	for _, j := range jobs {
		positions = positions.AddOne(j.at)
	}
	return positions
}

func (w *worker) act() {
	if len(w.lapsed) > 0 && w.sometimes(2) {
		w.commit(w.lapsed[:1], false)
		w.lapsed = w.lapsed[1:]
	}
	var passed []job
	for len(w.held) > 0 && !w.sometimes(8) {
		jobs := w.held[:1+w.rand.IntN(min(3, len(w.held)))]
		w.held = w.held[len(jobs):]
		switch {
		case w.sometimes(10):
			passed = append(passed, jobs...)
		case !w.transacts:
			w.ledger.settling(w.hand, jobs, true)
			w.send(channel.Ack{Sub: w.sub, Positions: positionsOf(jobs)})
		case w.sometimes(6):
			w.ledger.givingBack(w.hand, jobs)
			w.send(channel.Release{Sub: w.sub, Positions: positionsOf(jobs), Delay: pick(w.rand, nil, new(time.Duration(0)))})
			w.lapsed = append(w.lapsed, jobs[0])
		case w.sometimes(30):
			w.ledger.settling(w.hand, jobs[:1], true)
			w.send(channel.Reject{Sub: w.sub, Positions: positionsOf(jobs[:1]), Reason: "the worker says so"})
			passed = append(passed, jobs[1:]...)
		default:
			w.commit(jobs, w.rand.IntN(2) == 0)
		}
	}
	w.held = append(passed, w.held...)
}

func (w *worker) commit(jobs []job, chained bool) {
	jobs = slices.SortedFunc(slices.Values(jobs), func(a, b job) int { return a.id - b.id })
	jobs = slices.Compact(jobs)
	w.lastOp++
	c := &commit{op: w.lastOp, jobs: jobs, attempt: w.ledger.committing(w.hand, fmt.Sprint(w.logon.Name, "/", w.lastOp), jobs)}
	if chained && len(w.pending) > 0 {
		c.after = w.pending[len(w.pending)-1].op
	}
	w.pending = append(w.pending, c)
	w.send(w.transaction(c))
}

func (w *worker) transaction(c *commit) channel.Transaction {
	tx := channel.Transaction{Op: c.op, After: c.after, Acks: []channel.TransactionAck{{Sub: w.sub, Positions: positionsOf(c.jobs)}}}
	for _, j := range c.jobs {
		tx.Messages = tx.Messages.Append(j.body("fill", c.attempt.name))
		tx.Changes = append(tx.Changes, channel.MapChange{Verb: api.MapSet, Map: "accounts", Key: fmt.Sprint(j.account), Value: []byte("{}")})
	}
	return tx
}
