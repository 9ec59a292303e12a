package rest

import (
	"bytes"
	"encoding/json"

	"github.com/callsign-mq/callsign/internal/channel"
	"github.com/callsign-mq/callsign/internal/eftl"
	"github.com/callsign-mq/callsign/internal/fault"
	"github.com/callsign-mq/callsign/internal/limit"
)

type gotten struct {
	Value json.RawMessage `json:"value,omitempty"`
	outcome
}

func mapRoute(verb channel.MapVerb) route {
	return route{code: eftl.MapCode, handle: func(x *exchange) *fault.Error {
		value, err := x.callMap(verb)
		if err == nil && verb == channel.MapGet && value == nil {
			err = fault.New(fault.NotFound, "map %q has no key %q", x.r.PathValue("map"), x.r.PathValue("key"))
		}
		if err == nil {
			x.reply(nil, gotten{Value: value})
		}
		return err
	}}
}

// createMap only checks that the map could be used: it comes into being with its first key.
func (x *exchange) createMap() *fault.Error {
	_, err := x.callMap(channel.MapGet)
	return x.succeed(err)
}

func (x *exchange) callMap(verb channel.MapVerb) ([]byte, *fault.Error) {
	body, err := x.readBody(limit.MessageBytes)
	if err != nil {
		return nil, err
	}
	if body = bytes.TrimSpace(body); len(body) > 0 && verb != channel.MapSet {
		return nil, fault.New(fault.BadRequest, "this call takes no body; to set a value, post it to kvmap/<map>/<key>")
	}
	s, err := x.logOn("")
	if err != nil {
		return nil, err
	}
	defer s.close()
	result := s.call(channel.MapCall{Verb: verb, Map: x.r.PathValue("map"), Key: x.r.PathValue("key"), Value: body})
	return result.Body, result.Err
}
