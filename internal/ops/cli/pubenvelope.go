package cli

import (
	"bytes"
	"cmp"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/callsign-mq/callsign"
	"github.com/callsign-mq/callsign/internal/base/jsonscan"
	"github.com/callsign-mq/callsign/internal/base/limit"
	"github.com/callsign-mq/callsign/internal/base/message"
	"github.com/callsign-mq/callsign/internal/base/notation"
)

// envelopeFlags say what pub's input is, and what goes with each message.
type envelopeFlags struct {
	raw, form       bool
	headers         []string
	ttl, delay, due string

	envelope callsign.Envelope // complete after parse
	given    bool              // some part of it is
}

func (f *envelopeFlags) add(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.StringVar(&f.envelope.Topic, "topic", "", "the `topic` of each message, in place of its _dest")
	flags.Lookup("topic").Value = singleValue{flags.Lookup("topic").Value}
	flags.StringArrayVar(&f.headers, "header", nil, "a header for each message, as `NAME=VALUE`; repeat it for more")
	flags.StringVar(&f.envelope.ContentType, "content-type", "", "the content `type` of each message")
	flags.StringVar(&f.ttl, "ttl", "", "deliver each message to nobody after this `duration`, such as 30s or 7d")
	flags.StringVar(&f.delay, "delay", "", "store each message now, and deliver it after this `duration`")
	flags.StringVar(&f.due, "due", "", "store each message now, and deliver it at this `time`, such as 2030-01-31T09:00:00Z")
	flags.BoolVar(&f.envelope.Delete, "delete", false, "remove each message's key from last-value durables")
	flags.BoolVar(&f.envelope.Retain, "retain", false, "keep each message as its topic's retained one, for MQTT subscribers; an empty body clears that")
	flags.BoolVar(&f.raw, "raw", false, "publish any bytes: each argument, or all of standard input, is one body")
	flags.BoolVar(&f.form, "envelope", false, "read messages in the envelope form, as sub --envelope prints them")
}

func (f *envelopeFlags) parse(notes *console) (err error) {
	switch {
	case f.raw && f.form:
		return usagef("give --raw or --envelope, not both")
	case f.delay != "" && f.due != "":
		return usagef("give --delay or --due, not both")
	}
	e := &f.envelope
	for _, header := range f.headers {
		name, value, found := strings.Cut(header, "=")
		if !found || name == "" || name != strings.TrimSpace(name) || strings.Contains(name, ": ") {
			return usagef("--header %q: expected NAME=VALUE, with no space around the name", header)
		}
		e.Headers = append(e.Headers, callsign.Header{Name: name, Value: value})
	}
	if e.Delay, err = notation.ParseDuration(cmp.Or(f.delay, "0s")); err != nil {
		return usagef("--delay %q: %w", f.delay, err)
	}
	if e.TTL, err = notation.ParseDuration(cmp.Or(f.ttl, "0s")); err != nil {
		return usagef("--ttl %q: %w", f.ttl, err)
	} else if f.ttl != "" && e.TTL == 0 {
		return usagef("--ttl must be more than zero; leave it out for no limit")
	}
	if f.due != "" {
		if e.Due, err = notation.ParseDue(f.due, notation.Local()); err != nil {
			return usagef("--due %q: %w", f.due, err)
		}
		if e.Due.Before(time.Now()) {
			notes.notef("--due %q is %s, which has passed, so nothing is delayed", f.due, e.Due.Local().Format(time.RFC3339))
		}
	}
	f.given = e.Delete || e.Retain || len(e.Headers) > 0 || e.Topic+e.ContentType+f.ttl+f.delay+f.due != ""
	return nil
}

// plain reports whether the input is JSON objects that go as they are.
func (f *envelopeFlags) plain() bool { return !f.given && !f.raw && !f.form }

func (f *envelopeFlags) maxMessageBytes() int {
	if f.form {
		return limit.FormBytes
	}
	return limit.MessageBytes
}

// message returns what a line or an argument stands for.
func (f *envelopeFlags) message(text []byte) (e callsign.Envelope, body []byte, err error) {
	switch {
	case f.raw:
	case f.form:
		e, body, err = callsign.ParseEnvelopeForm(text)
		return f.fillIn(e, text), body, err
	default: // a damaged line must not pass for a binary message
		if refusal := message.Validate(text); refusal != nil && refusal.Code == callsign.ErrBadMessage {
			return e, nil, needsRaw(refusal)
		} else if refusal != nil {
			return e, nil, refusal
		}
	}
	return f.envelope, text, nil
}

func needsRaw(err error) error { return fmt.Errorf("%w (any other body needs --raw)", err) }

// fillIn adds the flags' headers to e, and those of their other parts that its form leaves out.
func (f *envelopeFlags) fillIn(e callsign.Envelope, form []byte) callsign.Envelope {
	given := &f.envelope
	e.Topic, e.ContentType, e.TTL = cmp.Or(e.Topic, given.Topic), cmp.Or(e.ContentType, given.ContentType), cmp.Or(e.TTL, given.TTL)
	e.Headers = append(e.Headers, given.Headers...)
	if given.Delete && lacks(form, "delete") {
		e.Delete = true
	}
	if given.Retain && lacks(form, "retain") {
		e.Retain = true
	}
	if f.delay+f.due != "" && lacks(form, "delay") && lacks(form, "due") {
		e.Delay, e.Due = given.Delay, given.Due
	}
	return e
}

func lacks(form []byte, member string) bool {
	var names jsonscan.Buffer
	defer names.Release()
	value, found := jsonscan.Field(jsonscan.View(bytes.TrimSpace(form)), member, &names)
	return !found || value == "null"
}
