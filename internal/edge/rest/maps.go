package rest

import (
	"bytes"
	"cmp"
	"encoding/base64"
	"encoding/json"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/callsign-mq/callsign/internal/base/api"
	"github.com/callsign-mq/callsign/internal/edge/eftlcode"

	"github.com/callsign-mq/callsign/internal/base/fault"
	"github.com/callsign-mq/callsign/internal/base/limit"
	"github.com/callsign-mq/callsign/internal/base/message"
	"github.com/callsign-mq/callsign/internal/core/channel"
)

type gotten struct {
	Value json.RawMessage `json:"value,omitempty"`
	outcome
}

func mapRoute(verb api.MapVerb) route {
	return route{code: eftlcode.Map, handle: func(x *exchange) *fault.Error {
		return x.callMap(verb, func(value []byte) *fault.Error {
			if verb == api.MapGet && value == nil && x.r.PathValue("key") == "" {
				return fault.New(fault.NotFound, "map %q has no empty key; to list its keys, leave the last slash out", x.r.PathValue("map"))
			}
			if verb == api.MapGet && value == nil {
				return fault.New(fault.NotFound, "map %q has no key %q", x.r.PathValue("map"), x.r.PathValue("key"))
			}
			x.reply(nil, gotten{Value: value})
			return nil
		})
	}}
}

type listedKeys struct {
	Keys []string `json:"keys"`
	Next string   `json:"next,omitempty"`
	outcome
}

// encodedKey starts the name of a key that cannot stand for itself as a page's next: one that
// is empty, or has bytes that JSON cannot carry. Its base64 follows.
const encodedKey = "\x00base64:"

func nextAfter(key string) string {
	if key != "" && utf8.ValidString(key) && !strings.HasPrefix(key, encodedKey) {
		return key
	}
	return encodedKey + base64.RawURLEncoding.EncodeToString([]byte(key))
}

// firstKeyAfter returns the lowest key that follows a key or a page's next.
func firstKeyAfter(after string) string {
	if after == "" {
		return ""
	}
	if text, encoded := strings.CutPrefix(after, encodedKey); encoded {
		if key, err := base64.RawURLEncoding.DecodeString(text); err == nil {
			after = string(key)
		}
	}
	return after + "\x00"
}

// listKeys replies with a page of a map's keys.
func (x *exchange) listKeys() *fault.Error {
	query := x.r.URL.Query()
	most, badLimit := strconv.Atoi(cmp.Or(query.Get("limit"), strconv.Itoa(channel.DefaultPageKeys)))
	if badLimit != nil || most < 1 || most > channel.MaxPageKeys {
		return fault.New(fault.BadRequest, "limit is %.40q; expected a whole number from 1 to %d", query.Get("limit"), channel.MaxPageKeys)
	}
	s, err := x.logOn("")
	if err != nil {
		return err
	}
	defer s.close()
	result := s.call(channel.MapList{Map: x.r.PathValue("map"), Prefix: query.Get("prefix"), From: firstKeyAfter(query.Get("after")), Limit: most})
	if result.Err != nil {
		return result.Err
	}
	page, malformed := message.DecodeKeyPage(result.Body)
	if malformed != nil {
		return fault.From(malformed, fault.Protocol)
	}
	reply := listedKeys{Keys: append([]string{}, page.Keys...)}
	if page.More {
		reply.Next = nextAfter(page.Keys[len(page.Keys)-1])
	}
	x.reply(nil, reply)
	return nil
}

// createMap only checks that the map could be used: it comes into being with its first key.
func (x *exchange) createMap() *fault.Error {
	return x.succeed(x.callMap(api.MapGet, func([]byte) *fault.Error { return nil }))
}

// callMap passes the value to use while the session is open, and the budget counts it.
func (x *exchange) callMap(verb api.MapVerb, use func(value []byte) *fault.Error) *fault.Error {
	body, err := x.readBody(limit.MessageBytes)
	if err != nil {
		return err
	}
	body = bytes.TrimSpace(body)
	if len(body) > 0 && verb != api.MapSet {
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
