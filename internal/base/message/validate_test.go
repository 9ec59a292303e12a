package message

import (
	"bytes"
	"encoding/json"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/callsign-mq/callsign/internal/base/fault"
	"github.com/callsign-mq/callsign/internal/base/limit"
)

func nested(depth int) string {
	return `{"a":` + strings.Repeat("[", depth-1) + strings.Repeat("]", depth-1) + "}"
}

func padded(size int) string { return `{"pad":"` + strings.Repeat("x", size-10) + `"}` }

var validations = []struct {
	body   string
	code   fault.Code
	reason string
}{
	{body: `{}`},
	{body: " \r\n\t{\"é\" : [1, -0.5e+3, true, null, \"\\u00e9\\ud800\"]}\r\n"},
	{body: nested(limit.Nesting)},
	{body: `{"a":"\"` + strings.Repeat("[{", 100) + `"}`},
	{body: `{"a":[` + strings.Repeat("{},", 100) + `0]}`},
	{body: padded(limit.MessageBytes)},
	{padded(limit.MessageBytes + 1), fault.Limit, "1048577 bytes"},
	{nested(limit.Nesting + 1), fault.Limit, "64 deep"},
	{`{"a\\":` + strings.Repeat("[", limit.MessageBytes-10), fault.Limit, "64 deep"},
	{" ", fault.BadMessage, "found nothing"},
	{`[1]`, fault.BadMessage, `found "[1]"`},
	{"\ufeff{}", fault.BadMessage, `found "\ufeff{}"`},
	{"{\"a\":\"\xe9\"}", fault.BadMessage, "UTF-8"},
	{`{} {}`, fault.BadMessage, "byte 4"},
	{`{"a":1`, fault.BadMessage, "unexpected end"},
	{`{"a":NaN}`, fault.BadMessage, "byte 6"},
	{`{"a":1,}`, fault.BadMessage, "byte 8"},
	{`{"a":01}`, fault.BadMessage, "byte 7"},
	{`{"a":1.}`, fault.BadMessage, "byte 8"},
	{`{"a":1e}`, fault.BadMessage, "byte 8"},
	{`{"a":"\u+123"}`, fault.BadMessage, "byte 9"},
	{"{\"a\":\"\x1b\"}", fault.BadMessage, `'\x1b'`},
}

func TestValidate(t *testing.T) {
	for _, c := range validations {
		err := Validate([]byte(c.body))
		if (err == nil) != (c.code == 0) || err != nil && (err.Code != c.code || !strings.Contains(err.Reason, c.reason)) {
			t.Errorf("Validate(%.40q) = %v, want code %d with %q", c.body, err, c.code, c.reason)
		}
		if body := []byte(c.body); c.code == 0 && testing.AllocsPerRun(2, func() { err = Validate(body) }) != 0 {
			t.Errorf("Validate(%.40q) allocates", c.body)
		}
	}
}

// depthOf returns the nesting of valid JSON.
func depthOf(body []byte) (deepest int) {
	d := json.NewDecoder(bytes.NewReader(body))
	d.UseNumber()
	for depth := 0; ; deepest = max(deepest, depth) {
		switch token, err := d.Token(); {
		case err != nil:
			return deepest
		case token == json.Delim('{') || token == json.Delim('['):
			depth++
		case token == json.Delim('}') || token == json.Delim(']'):
			depth--
		}
	}
}

func FuzzValidate(f *testing.F) {
	for _, c := range validations {
		if len(c.body) < 1000 {
			f.Add([]byte(c.body))
		}
	}
	f.Fuzz(func(t *testing.T, body []byte) {
		want := len(body) <= limit.MessageBytes && json.Valid(body) && utf8.Valid(body) &&
			bytes.TrimSpace(body)[0] == '{' && depthOf(body) <= limit.Nesting
		if err := Validate(body); (err == nil) != want {
			t.Fatalf("Validate = %v, but by the standard parser valid is %v", err, want)
		}
	})
}

func BenchmarkValidate(b *testing.B) {
	for name, text := range map[string]string{
		"128 B":   `{"seq":1000000000,` + padded(111)[1:],
		"4 KiB":   padded(4096),
		"fields":  `{"_dest":"orders","acct":12345,"sym":"IBM","px":{"_d_":101.25},"qty":300,"side":"buy","tags":["a","b"],"at":{"_m_":1700000000000}}`,
		"escaped": `{"text":"` + strings.Repeat(`caf\u00e9\n`, 100) + `"}`,
		"deep":    nested(limit.Nesting),
	} {
		b.Run(name, func(b *testing.B) {
			body := []byte(text)
			b.SetBytes(int64(len(body)))
			for b.Loop() {
				if err := Validate(body); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}
