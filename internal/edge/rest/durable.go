package rest

import (
	"bytes"

	"github.com/callsign-mq/callsign/internal/base/api"
	"github.com/callsign-mq/callsign/internal/base/fault"
	"github.com/callsign-mq/callsign/internal/base/limit"
	"github.com/callsign-mq/callsign/internal/core/channel"
	"github.com/callsign-mq/callsign/internal/edge"
)

// openForDurable is open for a route whose path must name a durable. It also reads
// where a new one is to start.
func (x *exchange) openForDurable(name string) (*session, *fault.Error) {
	if x.call.Durable == "" {
		return nil, fault.New(fault.DurableRequired, "the path must end with a durable's name")
	}
	if x.from != "" {
		var err *fault.Error
		if x.call.From, err = edge.ParseFrom("from", x.from); err != nil {
			return nil, err
		}
	}
	return x.open(name)
}

// subscribe creates a durable. As in eFTL, the body may hold the matcher.
func (x *exchange) subscribe() *fault.Error {
	body, err := x.readBody(limit.MatcherBytes)
	if err != nil {
		return err
	}
	body = bytes.TrimSpace(body)
	if len(body) > 0 {
		if x.call.Matcher != "" {
			return fault.New(fault.BadRequest, "the matcher is given twice: as a parameter and as the body")
		}
		x.call.Matcher = string(body)
	}
	s, err := x.openForDurable(x.eftlName())
	if err != nil {
		return err
	}
	defer s.close()
	answer, err := s.subscribe(x.call, 1)
	if err == nil {
		x.reply(nil, subscribed{Warning: answer.Warning})
	}
	return err
}

type subscribed struct {
	Warning string `json:"warning,omitempty"`
	outcome
}

// findType gives a call that has no type that of the durable which exists. In eFTL only
// the call that creates a durable states its type. The name's own standard one comes first.
func (x *exchange) findType() {
	ch := x.env.Broker.Channel(x.env.Channel)
	if ch == nil || x.call.Type != "" {
		return
	}
	_ = ch.View(func(core *channel.Channel) { // the call itself reports a channel that is down
		for _, typ := range []api.DurableType{"", api.Shared, api.LastValue} {
			r, err := core.Resolve(x.who, x.eftlName(), channel.Call{Durable: x.call.Durable, Type: typ})
			if err == nil && r.Exists {
				x.call.Type = typ
				return
			}
		}
	})
}

func (x *exchange) unsubscribe() *fault.Error {
	x.findType()
	s, err := x.openForDurable(x.eftlName())
	if err != nil {
		return err
	}
	defer s.close()
	return x.succeed(s.call(channel.Unsubscribe{Durable: x.call.Durable, Type: x.call.Type}).Err)
}

// succeed replies, unless there is an error to return.
func (x *exchange) succeed(err *fault.Error) *fault.Error {
	if err == nil {
		x.reply(nil, outcome{})
	}
	return err
}
