package rest

import (
	"bytes"
	"encoding/json"

	"github.com/callsign-mq/callsign/internal/edge/eftlcode"

	"github.com/callsign-mq/callsign/internal/base/fault"
	"github.com/callsign-mq/callsign/internal/base/limit"
	"github.com/callsign-mq/callsign/internal/core/channel"
)

type gotten struct {
	Value json.RawMessage `json:"value,omitempty"`
	outcome
}

func mapRoute(verb channel.MapVerb) route {
	return route{code: eftlcode.Map, handle: func(x *exchange) *fault.Error {
		return x.callMap(verb, func(value []byte) *fault.Error {
			if verb == channel.MapGet && value == nil {
				return fault.New(fault.NotFound, "map %q has no key %q", x.r.PathValue("map"), x.r.PathValue("key"))
			}
			x.reply(nil, gotten{Value: value})
			return nil
		})
	}}
}

// createMap only checks that the map could be used: it comes into being with its first key.
func (x *exchange) createMap() *fault.Error {
	return x.succeed(x.callMap(channel.MapGet, func([]byte) *fault.Error { return nil }))
}

// callMap passes the value to use while the session is open, and the budget counts it.
func (x *exchange) callMap(verb channel.MapVerb, use func(value []byte) *fault.Error) *fault.Error {
	body, err := x.readBody(limit.MessageBytes)
	if err != nil {
		return err
	}
	body = bytes.TrimSpace(body)
	if len(body) > 0 && verb != channel.MapSet {
		return fault.New(fault.BadRequest, "this call takes no body; to set a value, post it to kvmap/<map>/<key>")
	}
	s, err := x.logOn("")
	if err != nil {
		return err
	}
	defer s.close()
	result := s.call(channel.MapCall{Verb: verb, Map: x.r.PathValue("map"), Key: x.r.PathValue("key"), Value: body})
	if result.Err != nil {
		return result.Err
	}
	return use(result.Body)
}
