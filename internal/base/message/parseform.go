package message

import (
	"bytes"
	"encoding/base64"
	"errors"
	"slices"
	"time"

	"github.com/callsign-mq/callsign/internal/base/fault"
	"github.com/callsign-mq/callsign/internal/base/jsonscan"
	"github.com/callsign-mq/callsign/internal/base/limit"
	"github.com/callsign-mq/callsign/internal/base/notation"
)

// ParseForm reads one message in the envelope form, and validates it. It ignores the
// parts that the server adds, so what Form prints can be published again, and refuses
// any that it does not know. A JSON body aliases text.
func ParseForm(text []byte) (Entry, *fault.Error) {
	envelope, body, err := ParseFormParts(text)
	if err != nil {
		return Entry{}, err
	}
	return NewEntry(&envelope, body), nil
}

// ParseFormParts is ParseForm, for a caller that adds to the envelope or uses a Builder.
func ParseFormParts(text []byte) (_ Envelope, body []byte, _ *fault.Error) {
	size, err := CutForm(text)
	if err == nil && jsonscan.SkipSpace(jsonscan.View(text), size) < len(text) {
		err = malformed(text, len(text))
	}
	if err != nil {
		return Envelope{}, nil, err
	}
	return parseCheckedForm(text)
}

// ParseFirstForm is ParseFormParts for the form that text starts with, and returns its size.
func ParseFirstForm(text []byte) (e Envelope, body []byte, size int, err *fault.Error) {
	size, err = CutForm(text)
	if err == nil {
		e, body, err = parseCheckedForm(text[:size])
	}
	return e, body, size, err
}

func parseCheckedForm(text []byte) (_ Envelope, body []byte, _ *fault.Error) {
	var p formParser
	seen := make([]string, 0, 16)
	for c := jsonscan.Members(jsonscan.View(text)); c.More(); {
		name, raw := c.Name(nil), c.Value()
		if slices.Contains(seen, name) {
			return Envelope{}, nil, fault.New(fault.BadMessage, "%q appears twice in the envelope", name)
		}
		seen = append(seen, name)
		if err := p.read(name, raw); err != nil {
			return Envelope{}, nil, fault.New(fault.BadMessage, "%.80q in the envelope: %v", name, err)
		}
	}
	if p.bodies > 1 {
		return Envelope{}, nil, fault.New(fault.BadMessage, `an envelope has "body" or "body_base64", not both`)
	}
	return p.Envelope, p.body, p.Validate(p.body)
}

// CutForm returns the size of the JSON object that text starts with, which may be as
// large and as deep as a message in the envelope form. It does not look at its parts.
func CutForm(text []byte) (size int, err *fault.Error) {
	if start := bytes.TrimLeft(text, " \t\r\n"); len(start) == 0 || start[0] != '{' {
		return 0, notAnObject(start)
	}
	size, verdict := jsonscan.Check(jsonscan.View(text), limit.Nesting+1)
	switch {
	case size > limit.FormBytes:
		return 0, partTooLarge("envelope form", size, limit.FormBytes)
	case verdict == jsonscan.TooDeep:
		return 0, tooDeep()
	case verdict == jsonscan.Malformed:
		return 0, malformed(text, size)
	}
	return size, nil
}

type formParser struct {
	Envelope
	body   []byte
	bodies int
}

// read takes null for a part that is left out, as many JSON encoders write it.
func (p *formParser) read(name, raw string) (err error) {
	var text string
	switch name {
	case "topic":
		p.Topic, err = formText(raw)
	case "content_type":
		p.ContentType, err = formText(raw)
	case "response_topic":
		p.ResponseTopic, err = formText(raw)
	case "correlation_base64":
		p.Correlation, err = formBytes(raw)
	case "headers":
		p.Headers, err = formHeaders(raw)
	case "ttl":
		p.TTL, err = formDuration(raw)
	case "delay":
		p.Delay, err = formDuration(raw)
	case "due":
		text, err = formText(raw)
		if text != "" {
			p.Due, err = formDue(text)
		}
	case "delete":
		err = p.setTrait(Delete, raw)
	case "retain":
		err = p.setTrait(Retain, raw)
	case "body", "body_base64":
		err = p.setBody(name == "body", raw)
	case "sender", "time", "bookmark", "deliveries", "receipt", "position", "id", "parked", "retry":
	default:
		err = errors.New("there is no such part; the message's own fields go in body, beside topic, headers, content_type, ttl, delay, due, delete and retain")
	}
	return err
}

func (p *formParser) setTrait(trait Traits, raw string) error {
	switch raw {
	case "true":
		p.Traits |= trait
	case "false", "null":
	default:
		return errors.New("expected true or false")
	}
	return nil
}

func (p *formParser) setBody(inPlace bool, raw string) (err error) {
	switch {
	case raw == "null":
		return nil
	case !inPlace:
		p.body, err = formBytes(raw)
	case raw[0] != '{':
		return errors.New("expected a JSON object; any other body goes in body_base64")
	default:
		p.body = jsonscan.Bytes(raw)
	}
	p.bodies++
	return err
}

func formText(raw string) (string, error) {
	switch {
	case raw == "null":
		return "", nil
	case raw[0] != '"':
		return "", errors.New("expected a string")
	}
	return jsonscan.Unquote(raw), nil
}

func formBytes(raw string) ([]byte, error) {
	text, err := formText(raw)
	if text == "" {
		return nil, err
	}
	encoding := base64.StdEncoding
	if len(text)%4 != 0 && text[len(text)-1] != '=' && text[len(text)-1] != '\n' {
		encoding = base64.RawStdEncoding
	}
	return encoding.DecodeString(text)
}

func formHeaders(raw string) (headers Headers, err error) {
	if raw != "null" && raw[0] != '{' {
		return nil, errors.New("expected an object of strings")
	}
	for c := jsonscan.Members(raw); c.More(); {
		name, value := c.Name(nil), c.Value()
		if value[0] != '"' {
			return nil, errors.New("each value must be a string")
		}
		headers = headers.Append(name, jsonscan.Unquote(value))
	}
	return headers, nil
}

func formDuration(raw string) (time.Duration, error) {
	if raw == "null" {
		return 0, nil
	}
	text, _ := formText(raw)
	return notation.ParseDuration(text)
}

func formDue(text string) (int64, error) {
	due, err := notation.ParseDue(text, notation.Remote())
	return max(1, due.UnixMicro()), err
}
