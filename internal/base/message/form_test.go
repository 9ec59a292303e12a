package message

import (
	"bytes"
	"encoding/json"
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/callsign-mq/callsign/internal/base/fault"
	"github.com/callsign-mq/callsign/internal/base/limit"
)

var fullEnvelope = Envelope{
	Traits: Delete | Retain, Topic: "a/\"é\"", TTL: 90 * time.Second, ContentType: "text/plain",
	Headers: Headers{}.Append("k", "1").Append("", "\n").Append("k", "2"), ResponseTopic: "r", Correlation: []byte{0xFE},
}

func TestFormShowsEveryPartAndCanBePublishedAgain(t *testing.T) {
	for body, shown := range map[string]string{`{"a":1}`: `,"body":{"a":1}`, "\x00\xff": `,"body_base64":"AP8="`, "[1]": `,"body_base64":"WzFd"`, "": ""} {
		f := Form{
			Message: Message{NewEntry(&fullEnvelope, []byte(body)), Sender{"desk", "mia"}},
			Time:    1_800_000_000_000_250, Bookmark: Bookmark{0xab, 7}, Deliveries: 2, Receipt: "x",
		}
		want := `{"topic":"a/\"é\"","content_type":"text/plain","headers":{"k":"1","":"\n","k":"2"},"sender":{"name":"desk","user":"mia"},` +
			`"time":"2027-01-15T08:00:00.00025Z","bookmark":"00000000000000ab-7","deliveries":2,"receipt":"x","ttl":"1m30s",` +
			`"delete":true,"retain":true,"response_topic":"r","correlation_base64":"/g=="` + shown + `}`
		if got := f.Append(nil); string(got) != want {
			t.Errorf("got  %s\nwant %s", got, want)
		}
		again, err := ParseForm([]byte(want))
		if err != nil || !bytes.Equal(again.Envelope, f.Envelope) || string(again.Body) != body {
			t.Errorf("%q reads back as %+v, %v", body, again, err)
		}
	}
}

func TestFormOfAPlainMessageIsOneLineWithItsTopic(t *testing.T) {
	f := Form{Message: *Plain([]byte("{\r\n\"_dest\":\"\\u0061\"\n}\n"))}
	if got := string(f.Append(nil)); got != `{"topic":"a","body":{"_dest":"\u0061"}}` {
		t.Errorf("got %q", got)
	}
	if e, err := ParseForm([]byte(`{"body":{"a":1},"topic":null,"headers":{}}`)); err != nil || e.Envelope != nil {
		t.Errorf("got %+v, %v; want a plain message", e, err)
	}
}

func TestParseFormRefuses(t *testing.T) {
	nested := func(depth int) string { return strings.Repeat(`{"a":`, depth) + "1" + strings.Repeat("}", depth) }
	if _, err := ParseForm([]byte(`{"body":` + nested(limit.Nesting) + `}`)); err != nil {
		t.Errorf("the deepest body: %v", err)
	}
	for text, reason := range map[string]string{
		`{"sym":"X"}`:                                 "own fields go in body",
		`{"body":"text"}`:                             "body_base64",
		`{"body":{},"body_base64":""}`:                "not both",
		`{"body_base64":"a b"}`:                       "base64",
		`{"topic":"a","topic":"b"}`:                   "twice",
		`{"topic":1}`:                                 "a string",
		`{"headers":{"a":1}}`:                         "must be a string",
		`{"ttl":30}`:                                  `such as 30s`,
		`{"ttl":"-1s"}`:                               `such as 30s`,
		`{"due":"tomorrow"}`:                          "expected a time",
		`{"delay":"1s","due":"2030-01-01T00:00:00Z"}`: "not both",
		`{"delete":"yes"}`:                            "true or false",
		`{} {}`:                                       "not valid JSON",
		`[]`:                                          "expected a JSON object",
		`{"body":` + nested(limit.Nesting+1) + `}`:       "nested",
		`{"topic":"` + strings.Repeat("t", 1<<16) + `"}`: "the most is 65535",
	} {
		if _, err := ParseForm([]byte(text)); err == nil || !strings.Contains(err.Reason, reason) {
			t.Errorf("%.60s: got %v, want %q", text, err, reason)
		}
	}
}

func TestGzipIsNamedAsTheCause(t *testing.T) {
	if err := Validate([]byte("\x1f\x8b\x08\x00")); err == nil || !strings.Contains(err.Reason, "gzip") {
		t.Errorf("got %v", err)
	}
}

func TestACurlyQuoteIsShownWhole(t *testing.T) {
	if err := Validate([]byte(`{“a”:1}`)); err == nil || !strings.Contains(err.Reason, "“") {
		t.Errorf("got %v", err)
	}
}

func TestRenderingForReadersThatKnowOnlyJSON(t *testing.T) {
	for _, c := range []struct{ topic, body, want string }{
		{"", ` {"_dest":"own"}`, ` {"_dest":"own"}`},
		{"t", `{}`, `{"_dest":"t"}`},
		{"t", `{"a":{"_dest":1},"_dest":"x", "\u005fdest":2 ,"b":[]}`, `{"_dest":"t","a":{"_dest":1},"b":[]}`},
		{"\"\n", "hi", `{"_dest":"\"\n","_body":{"_o_":"aGk="}}`},
		{"", "", `{"_body":{"_o_":""}}`},
	} {
		e := NewEntry(&Envelope{Topic: c.topic, ContentType: "x"}, []byte(c.body))
		e.ReplyTo = Address{1, 2}
		got, rest, _ := Block{}.AppendRendered(&e).Next()
		if string(got.Body) != c.want || got.Envelope != nil || got.ReplyTo != e.ReplyTo || len(rest) > 0 {
			t.Errorf("%q under %q: got %+q", c.body, c.topic, got.Body)
		}
	}
}

func TestTheLargestMessageFitsTheDerivedLimits(t *testing.T) {
	control := func(n int) string { return strings.Repeat("\x01", n) }
	envelope := Envelope{
		Topic: strings.Repeat(`"`, limit.TopicBytes), ContentType: control(limit.ContentTypeBytes), TTL: time.Hour,
		ResponseTopic: control(limit.TopicBytes), Correlation: make([]byte, limit.CorrelationBytes),
		Headers: bytes.Repeat(Headers{}.Append(control(1), ""), limit.HeaderBytes),
	}
	f := Form{Message: Message{Entry: NewEntry(&envelope, make([]byte, limit.MessageBytes))}}
	if _, err := ParseForm(f.Append(nil)); err != nil || f.Validate() != nil {
		t.Fatalf("it is refused: %v, %v", err, f.Validate())
	}
	if size := len(f.AppendJSON(nil)); size > f.MaxJSONBytes() || f.MaxJSONBytes() > limit.RenderedBytes {
		t.Errorf("it has %d bytes in JSON, and a bound of %d", size, f.MaxJSONBytes())
	}
}

func TestValidateRefusesAnEnvelopeThatIsFalseOrTooLarge(t *testing.T) {
	with := func(e Envelope, body string) Entry { return NewEntry(&e, []byte(body)) }
	long := func(n int) string { return strings.Repeat("x", n+1) }
	for name, c := range map[string]struct {
		Entry
		fault.Code
	}{
		"JSON called opaque": {Entry{Envelope: []byte{byte(Opaque)}, Body: []byte("{}")}, fault.BadMessage},
		"bytes called JSON":  {Entry{Envelope: []byte{byte(Delete)}, Body: []byte("hi")}, fault.BadMessage},
		"bytes called text":  {with(Envelope{Traits: Text}, "\xff"), fault.BadMessage},
		"a removal":          {with(Envelope{Traits: Removal}, ""), fault.BadMessage},
		"an unknown trait":   {Entry{Envelope: []byte{0x81, 1}}, fault.BadMessage},
		"a further field":    {Entry{Envelope: []byte{1, 0, 0, 0, 0, 0, 0, 0, 0, 1}}, fault.BadMessage},
		"cut short":          {Entry{Envelope: []byte{1, 5, 'a'}}, fault.BadMessage},
		"half a header":      {with(Envelope{Headers: Headers{1, 'a'}}, ""), fault.BadMessage},
		"negative TTL":       {with(Envelope{TTL: -1}, ""), fault.BadMessage},
		"topic not UTF-8":    {with(Envelope{Topic: "\xff"}, ""), fault.BadMessage},
		"header not UTF-8":   {with(Envelope{Headers: Headers{}.Append("a", "\xff")}, ""), fault.BadMessage},
		"body":               {with(Envelope{}, long(limit.MessageBytes)), fault.Limit},
		"topic":              {with(Envelope{Topic: long(limit.TopicBytes)}, ""), fault.Limit},
		"escaped topic":      {with(Envelope{Topic: strings.Repeat("\x01", limit.TopicBytes/2)}, ""), fault.Limit},
		"content type":       {with(Envelope{ContentType: long(limit.ContentTypeBytes)}, ""), fault.Limit},
		"headers":            {with(Envelope{Headers: Headers{}.Append("", long(limit.HeaderBytes))}, ""), fault.Limit},
		"empty headers":      {with(Envelope{Headers: make(Headers, 2*limit.HeaderBytes+2)}, ""), fault.Limit},
	} {
		if err := c.Validate(); err == nil || !errors.Is(err, c.Code) {
			t.Errorf("%s: got %v, want %v", name, err, c.Code)
		}
	}
}

func TestBuildingAndReadingDoNotAllocate(t *testing.T) {
	var b Builder
	body, senders := []byte(`{"a":1}`), Senders{First: 1}.Append(1, Sender{"desk", "mia"})
	var out Block
	n := testing.AllocsPerRun(100, func() {
		b.Reset(b.Block())
		if err := b.Add(&fullEnvelope, body); err != nil {
			t.Fatal(err)
		}
		for _, m := range (Chunk{First: 1, Count: 1, Messages: b.Block(), Senders: senders}).All() {
			value, _ := m.Open().Headers.Get("k")
			if m.Validate() != nil || value != "1" || m.Sender.User != "mia" || m.Topic(nil) != fullEnvelope.Topic {
				t.Fatal("it reads back as something else")
			}
			out = out[:0].AppendRendered(&m.Entry)
		}
	})
	if n != 0 {
		t.Errorf("%v allocations", n)
	}
}

// Whatever a client gets past Validate, every reader is given sound JSON with the one topic.
func FuzzEntry(f *testing.F) {
	f.Add(NewEntry(&fullEnvelope, nil).Envelope, []byte("\xff"))
	f.Add(NewEntry(&fullEnvelope, []byte("{}")).Envelope, []byte(`{"_dest":"x","a":[]}`))
	f.Fuzz(func(t *testing.T, envelope, body []byte) {
		e, _, _ := Block{}.AppendEntry(Entry{Body: body, Envelope: envelope}).Next()
		e.Open()
		if e.Validate() != nil {
			return
		}
		rendered := e.AppendJSON(nil)
		if !json.Valid(rendered) || len(rendered) > e.MaxJSONBytes() || Plain(rendered).Topic(nil) != e.Topic(nil) {
			t.Fatalf("rendered as %s", rendered)
		}
		printed := (&Form{Message: Message{Entry: e}}).Append(nil)
		again, err := ParseForm(printed)
		if err != nil || again.Topic(nil) != e.Topic(nil) || !bytes.Equal(bytes.TrimSpace(appendOnOneLine(nil, body)), bytes.TrimSpace(appendOnOneLine(nil, again.Body))) {
			t.Fatalf("%s reads back as %+v, %v", printed, again, err)
		}
	})
}

func BenchmarkEnvelope(b *testing.B) {
	envelope, body := Envelope{Traits: AtLeastOnce, Topic: "sensors/1234/temperature"}, bytes.Repeat([]byte("x"), 128)
	f := Form{Message: Message{NewEntry(&envelope, body), Sender{Name: "sensor"}}, Time: 1 << 50, Bookmark: Bookmark{1, 2}}
	var builder Builder
	var out Block
	for name, step := range map[string]func(){
		"build":    func() { builder.Reset(builder.Block()); _ = builder.Add(&envelope, body) },
		"validate": func() { _ = f.Validate() },
		"open":     func() { envelope = f.Open() },
		"render":   func() { out = out[:0].AppendRendered(&f.Entry) },
		"form":     func() { out = f.Append(out[:0]) },
	} {
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				step()
			}
		})
	}
}
