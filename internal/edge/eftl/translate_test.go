package eftl

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"testing"

	"github.com/callsign-mq/callsign/internal/base/jsonscan"
	"github.com/callsign-mq/callsign/internal/base/message"
)

const golang dialect = "golang"

var translations = []struct {
	dialect         dialect
	published, want string
}{
	{golang, `{"s":"é", "n": -12}`, ""},
	{golang, `{"l":9223372036854775807,"d":{"_d_":1.5},"t":{"_m_":1000},"o":{"_o_":"aGk="},"m":{"a":["x"]},"e":[]}`, ""},
	{golang, `{"s":"\"\\u0000\ud83d\ude00\u0000"}`, ""},
	{golang, "{ \"a\" : [ {\"_d_\": -0.5} ,\n{\"_d_\": 2.0} ] , \"s\": \"\\u00e9\\\\\" }", ""},
	{golang, `{"t":true,"f":false,"z":null}`, `{"t":1,"f":0}`},
	{golang, `{"d":1.5,"e":1e3,"huge":-1e999}`, `{"d":{"_d_":1.5},"e":{"_d_":1e3},"huge":{"_d_":"-Infinity"}}`},
	{golang, `{"d":0.1` + strings.Repeat("0", 80) + `1}`, `{"d":{"_d_":0.1}}`},
	{golang, `{"n":9223372036854775808}`, `{"n":"9223372036854775808"}`},
	{golang, `{"fromC":1e+15}`, `{"fromC":1000000000000000}`},
	{golang, `{"d":{"_d_":2},"fromGo":{"_d_":"+Inf"}}`, `{"d":{"_d_":2.0},"fromGo":{"_d_":"Infinity"}}`},
	{golang, `{"a":[1,2.5],"b":[true]}`, `{"a":[{"_d_":1.0},{"_d_":2.5}],"b":[1]}`},
	{golang, `{"a":[1,"x",null,[2]]}`, `{"a":[{"value":1},{"value":"x"},{},{"value":[2]}]}`},
	{golang, `{"k":1,"k":2}`, `{"k":1}`},
	{golang, `{"k":1,"\u006b":2}`, `{"k":1}`},
	{golang, `{"s":"\ud800x"}`, `{"s":"\ufffdx"}`},
	{golang, `{"":1,"~":2,"~a":3}`, `{"~":1,"~~":2,"~a":3}`},
	{golang, `{"x":{"_d_":"abc"},"y":{"_o_":"*"},"_m_":1}`, `{"x":{"~_d_":"abc"},"y":{"~_o_":"*"},"~_m_":1}`},
	{golang, `{"_eftl:sequenceNumber":1,"get":2}`, `{"~_eftl:sequenceNumber":1,"get":2}`},
	{javaScript, `{"get":1,"__proto__":2}`, `{"~get":1,"~__proto__":2}`},
	{clang, `{"s":"a\u0000b"}`, `{"s":"a\ufffdb"}`},
	{python, `{"a":[{"_d_":"NaN"}]}`, `{"a":[{"_d_":NaN}]}`},
}

func TestMessagesAreTranslatedIntoEFTLsTypes(t *testing.T) {
	for _, c := range translations {
		if c.want == "" {
			c.want = c.published
		}
		if got := string(c.dialect.appendBody(nil, []byte(c.published))); got != c.want {
			t.Errorf("for %s, %s\nbecame %s\n  want %s", c.dialect, c.published, got, c.want)
		}
	}
}

func TestPythonsBareNaNIsStoredAsJSON(t *testing.T) {
	f, err := decode([]byte(`{"op": 8, "body": {"s": "NaN}\"", "a": [{"_d_": NaN}, {"_d_": -Infinity}]}, "seq": 1}`))
	const want = `{"s": "NaN}\"", "a": [{"_d_": "NaN"}, {"_d_": "-Infinity"}]}`
	if err != nil || f.seq != 1 || string(f.message()) != want {
		t.Fatalf("got %s (%v)", f.message(), err)
	}
}

// FuzzTranslate holds every message that can be published against eFTL's types,
// as read by a parser that the translation does not use.
func FuzzTranslate(f *testing.F) {
	for _, c := range translations {
		f.Add([]byte(c.published))
	}
	f.Fuzz(func(t *testing.T, body []byte) {
		if message.Validate(body) != nil {
			return
		}
		for _, d := range []dialect{golang, javaScript, clang} {
			got := d.appendBody(nil, body)
			in := json.NewDecoder(bytes.NewReader(got))
			in.UseNumber()
			if kind, _, err := readEFTL(in); err != nil || kind != "message" || !json.Valid(got) {
				t.Fatalf("for %s, %s became %s: %s, %v", d, body, got, kind, err)
			}
			var quick, slow bytes.Buffer
			members := jsonscan.Members(string(body))
			err := errors.Join(json.Compact(&quick, got), json.Compact(&slow, d.appendMessage(nil, &members)))
			if err != nil || quick.String() != slow.String() {
				t.Fatalf("for %s, %s passed as plain, but translates to %s", d, body, &slow)
			}
		}
	})
}

// readEFTL reads one value, and returns its eFTL type and, for a scalar, its text.
func readEFTL(in *json.Decoder) (kind, text string, err error) {
	token, err := in.Token()
	switch v := token.(type) {
	case string:
		return "string", v, nil
	case json.Number:
		if _, err := v.Int64(); err == nil {
			return "long", v.String(), nil
		}
		return "fraction", v.String(), nil
	case json.Delim:
		kind = "array"
		if v == '{' {
			kind, err = readEFTLObject(in)
		} else {
			err = readEFTLItems(in)
		}
		_, unclosed := in.Token()
		return kind, "", errors.Join(err, unclosed)
	}
	return "", "", errors.Join(err, fmt.Errorf("eFTL has no %v", token))
}

func readEFTLItems(in *json.Decoder) error {
	for first := ""; in.More(); {
		kind, _, err := readEFTL(in)
		if first == "" {
			first = kind
		}
		if err != nil || kind != first || kind == "array" || kind == "_o_" || kind == "fraction" {
			return errors.Join(err, fmt.Errorf("%s in an array of %s", kind, first))
		}
	}
	return nil
}

func readEFTLObject(in *json.Decoder) (string, error) {
	for seen := map[string]bool{}; in.More(); {
		_, name, _ := readEFTL(in)
		kind, text, err := readEFTL(in)
		if err != nil || name == "" || seen[name] {
			return "", errors.Join(err, fmt.Errorf("field %q", name))
		}
		alone := len(seen) == 0 && !in.More()
		_, notDouble := strconv.ParseFloat(text, 64)
		_, notBase64 := base64.StdEncoding.DecodeString(text)
		seen[name] = true
		switch {
		case alone && name == "_d_" && kind == "fraction" && notDouble == nil,
			alone && name == "_d_" && kind == "string" && (text == "NaN" || text == "Infinity" || text == "-Infinity"),
			alone && name == "_m_" && kind == "long",
			alone && name == "_o_" && kind == "string" && notBase64 == nil:
			return name, nil
		case name == "_d_" || name == "_m_" || name == "_o_" || kind == "fraction":
			return "", fmt.Errorf("field %q has the %s %s", name, kind, text)
		}
	}
	return "message", nil
}

// FuzzDecode compares the loose decoder with the standard one, where that agrees to read.
func FuzzDecode(f *testing.F) {
	f.Add([]byte(`{"body":{"a":[1,"}"]},"op":8,"seq":12}`))
	f.Add([]byte(`{"op": 8, "body": {"a": [{"_d_": NaN}]}, "seq": 1}`))
	f.Add([]byte(`{"op":9,"seq":1e+15,"id":"a\u00e9.s.1"}`))
	f.Add([]byte(`{"op":8,"seq":3,"body":{}}`))
	f.Add([]byte(`{"id":"1","op":9,"seq":3}`))
	f.Fuzz(func(t *testing.T, payload []byte) {
		got, err := decode(payload)
		got.message()
		var fields map[string]json.RawMessage
		var op, seq uint32
		if json.Unmarshal(payload, &fields) != nil || fields["value"] != nil ||
			string(fields["op"]) == "null" || json.Unmarshal(fields["op"], &op) != nil || json.Unmarshal(fields["seq"], &seq) != nil {
			return
		}
		if err != nil || uint32(got.op) != op || got.seq != uint64(seq) || !bytes.Equal(got.message(), fields["body"]) {
			t.Fatalf("%s was read as %+v (%v)", payload, got, err)
		}
	})
}
