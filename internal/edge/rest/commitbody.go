package rest

import (
	"bytes"
	"cmp"
	"encoding/json"

	"github.com/callsign-mq/callsign/internal/base/api"
	"github.com/callsign-mq/callsign/internal/base/fault"
	"github.com/callsign-mq/callsign/internal/base/jsonscan"
	"github.com/callsign-mq/callsign/internal/base/limit"
	"github.com/callsign-mq/callsign/internal/core/channel"
)

// A commitBody reads {"ack":[receipts],"publish":[envelopes],"maps":[changes]}.
type commitBody struct {
	batch
	receipts []string
	changes  []channel.MapChange
}

func (x *exchange) readCommit() (*commitBody, *fault.Error) {
	text, err := x.readBody(maxBatchBytes)
	if err != nil {
		return nil, err
	}
	b := &commitBody{batch: batch{body: text, rest: text, envelopes: true}}
	if err := b.read(); err != nil {
		return nil, fault.New(err.Code, "on line %d: %s; nothing was done", b.line(), err.Reason)
	}
	return b, nil
}

func (b *commitBody) read() *fault.Error {
	if !b.skip('{') {
		return b.unexpected(`a JSON object with "ack" and "publish"`)
	}
	readers := map[string]func() *fault.Error{"ack": b.readReceipt, "publish": b.readPublished, "maps": b.readChange}
	for first := true; !b.skip('}'); first = false {
		if !first && !b.skip(',') {
			return b.unexpected("a comma or the end of the object")
		}
		name, ok := b.readString()
		readItem := readers[name]
		if !ok || readItem == nil || !b.skip(':') {
			return fault.New(fault.BadRequest, `expected "ack", "publish" or "maps", each once, found %.40q`, cmp.Or(name, jsonscan.View(b.rest)))
		}
		delete(readers, name)
		if err := b.readList(name, readItem); err != nil {
			return err
		}
	}
	return b.readEnd("the object")
}

// readList takes null for an empty list, as many JSON encoders write it.
func (b *commitBody) readList(name string, readItem func() *fault.Error) *fault.Error {
	if b.skip('[') {
		return b.readItems(readItem)
	}
	rest, empty := bytes.CutPrefix(b.rest, []byte("null"))
	if !empty {
		return b.unexpected("an array as " + name)
	}
	b.rest = rest
	return nil
}

// readValue returns the next JSON value, or nothing if there is none.
func (b *commitBody) readValue() []byte {
	b.skipSpace()
	size, verdict := jsonscan.Check(jsonscan.View(b.rest), limit.Nesting+1)
	if verdict != jsonscan.Valid {
		return nil
	}
	value := b.rest[:size]
	b.rest = b.rest[size:]
	return value
}

func (b *commitBody) readString() (text string, ok bool) {
	value := b.readValue()
	if len(value) == 0 || value[0] != '"' {
		return "", false
	}
	return jsonscan.Unquote(jsonscan.View(value)), true
}

func (b *commitBody) readReceipt() *fault.Error {
	text, ok := b.readString()
	switch {
	case !ok:
		return fault.New(fault.BadRequest, "receipt %d is not a string", len(b.receipts)+1)
	case len(b.receipts) == limit.Window:
		return errTooManyReceipts
	}
	b.receipts = append(b.receipts, text)
	return nil
}

func (b *commitBody) checkRoom() *fault.Error {
	if b.count+len(b.changes) == limit.TransactionItems {
		return fault.New(fault.Limit, "a commit may have %d messages and map changes", limit.TransactionItems)
	}
	return nil
}

func (b *commitBody) readPublished() *fault.Error {
	if err := b.checkRoom(); err != nil {
		return err
	}
	if err := b.readMessage(); err != nil {
		return fault.New(err.Code, "message %d: %s", b.count+1, err.Reason)
	}
	return nil
}

func (b *commitBody) readChange() *fault.Error {
	if err := b.checkRoom(); err != nil {
		return err
	}
	change, err := jsonscan.DecodeStrict[struct {
		Map    string          `json:"map"`
		Key    string          `json:"key"`
		Value  json.RawMessage `json:"value"`
		Remove bool            `json:"remove"`
	}](b.readValue())
	if err != nil || change.Remove == (change.Value != nil) {
		return fault.New(fault.BadRequest, `map change %d: expected an object with "map", "key", and either "value" or "remove":true, none of them twice`, len(b.changes)+1)
	}
	verb := api.MapSet
	if change.Remove {
		verb = api.MapRemove
	}
	b.changes = append(b.changes, channel.MapChange{Verb: verb, Map: change.Map, Key: change.Key, Value: change.Value})
	return nil
}
