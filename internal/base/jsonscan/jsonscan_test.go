package jsonscan

import (
	"encoding/json"
	"errors"
	"reflect"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/tidwall/gjson"
)

const order = `{"_dest":"orders","acct":12345,"sym":"IBM","px":{"_d_":101.25},"qty":300,"side":"buy","tags":["a","b"],"at":{"_m_":1700000000000}}`

// addSamples seeds a fuzz test with some JSON, cut short at every length.
func addSamples(f *testing.F) {
	for _, text := range []string{
		order,
		` { "a\u00e9" : [ -0.5e+3 , true,false , null,{ },[ ] ] , "é\\":"\"\/\b\f\n\r\t\ud83d\ude00\ud800\u0041\udc00" } `,
		`{"a":01}`, `{"a":"\x"}`, `{"a":"\u12g4"}`, `{a:1}`, `[1,]`, `{"a":1]`, "\"\xed\xa0\x80\"", "{\"a\":\v1}",
	} {
		for n := range len(text) + 1 {
			f.Add(text[:n])
		}
	}
}

func checkAgainstTheStandardParser(t *testing.T, text string) {
	offset, verdict := Check(text, 10_000)
	got := verdict == Valid && SkipSpace(text, offset) == len(text)
	err := json.Unmarshal([]byte(text), new(json.RawMessage))
	if want := err == nil && utf8.ValidString(text); got != want {
		t.Fatalf("%q: valid is %v, want %v", text, got, want)
	}
	syntax, ok := errors.AsType[*json.SyntaxError](err)
	if ok && verdict == Malformed && utf8.ValidString(text) && min(offset+1, len(text)) != int(syntax.Offset) {
		t.Fatalf("%q: the fault is at %d, want %d", text, offset, syntax.Offset-1)
	}
}

func FuzzCheck(f *testing.F) {
	addSamples(f)
	f.Fuzz(checkAgainstTheStandardParser)
}

func TestEveryByteIsJudgedAtEveryPlaceInAString(t *testing.T) {
	const size = longRun + blockBytes + 80
	for place := range size {
		for b := range 256 {
			if place >= 48 && strings.IndexByte("\x00\x1f \"\\\x7f\x80\xff", byte(b)) < 0 {
				continue // further on, only the bytes at the edges of what is plain
			}
			text := []byte(`"` + strings.Repeat("x", size) + `"`)
			text[1+place] = byte(b)
			checkAgainstTheStandardParser(t, string(text))
		}
	}
}

// decode builds what the standard parser would, through a cursor.
func decode(raw string, buf *Buffer) any {
	switch raw[0] {
	case '{':
		object := map[string]any{}
		for c := Members(raw); c.More(); {
			name := c.Name(buf)
			object[name] = decode(c.Value(), buf)
		}
		return object
	case '[':
		array := []any{}
		for c := Items(raw); c.More(); {
			array = append(array, decode(c.Value(), buf))
		}
		return array
	case '"':
		return buf.Unquote(raw)
	}
	var scalar any
	_ = json.Unmarshal([]byte(raw), &scalar) // only compared if the whole text is valid
	return scalar
}

// FuzzCursor reads any text to its end, and valid text as the standard parser does.
func FuzzCursor(f *testing.F) {
	addSamples(f)
	f.Fuzz(func(t *testing.T, text string) {
		var buf Buffer
		defer buf.Release()
		text = "[" + text
		decode(text, nil)
		text += "]"
		got := decode(text, &buf)
		var want any
		if utf8.ValidString(text) && json.Unmarshal([]byte(text), &want) == nil && !reflect.DeepEqual(got, want) {
			t.Fatalf("%s: got %v, want %v", text, got, want)
		}
	})
}

func TestAppendQuoted(t *testing.T) {
	for text, want := range map[string]string{
		"": `""`, "<a> & \x7f": "\"<a> & \x7f\"", "<é\"\\\b\f\n\x01\u2028\xff": `"<é\"\\\b\f\n\u0001\u2028\ufffd"`,
	} {
		if got := string(AppendQuoted([]byte("x"), text)); got != "x"+want {
			t.Errorf("%q: got %s, want x%s", text, got, want)
		}
	}
}

// BenchmarkAgainstLibraries does what the server does to a message: it checks
// syntax and UTF-8, and then finds a field.
func BenchmarkAgainstLibraries(b *testing.B) {
	run := func(name string, quantity func() string) {
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				if quantity() != "300" {
					b.Fatal("the field was not found")
				}
			}
		})
	}
	run("jsonscan", func() (raw string) {
		if _, verdict := Check(order, 64); verdict == Valid {
			raw, _ = Field(order, "qty", nil)
		}
		return raw
	})
	run("gjson", func() (raw string) {
		if utf8.ValidString(order) && gjson.Valid(order) {
			raw = gjson.Get(order, "qty").Raw
		}
		return raw
	})
	run("standard", func() string {
		var fields struct{ Qty json.Number }
		if !utf8.ValidString(order) || json.Unmarshal(Bytes(order), &fields) != nil {
			return ""
		}
		return string(fields.Qty)
	})
}
