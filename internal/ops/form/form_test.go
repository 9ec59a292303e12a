package form

import (
	"reflect"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"
)

const blotter = `channel: orders
user: andy
name: Blotter-mía-desk7
publishes: true
subscriptions:
  - {durable: fills, match: {_dest: fills, id: 9007199254740993}}
  - {durable: prices, type: last-value, key: sym}
  - from: start
`

func TestFormAsPeopleSaveIt(t *testing.T) {
	want := Form{Channel: "orders", User: "andy", Name: "Blotter-mía-desk7", Publishes: true, Subscriptions: []Subscription{
		{Line: 6, Durable: "fills", Match: `{"_dest":"fills","id":9007199254740993}`},
		{Line: 7, Durable: "prices", Type: "last-value", Key: "sym"},
		{Line: 8, From: "start"},
	}}
	utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(blotter)
	if err != nil {
		t.Fatal(err)
	}
	replace := func(pairs ...string) string { return strings.NewReplacer(pairs...).Replace(blotter) }
	for name, text := range map[string]string{
		"clean":            blotter,
		"byte order mark":  "\ufeff" + blotter,
		"UTF-16":           utf16,
		"CRLF":             replace("\n", "\r\n"),
		"trailing spaces":  replace("\n", "  \n") + "\n\n",
		"no last newline":  strings.TrimSpace(blotter),
		"other spellings":  replace("true", "Yes", "last-value", "Last_Value", "start", "START"),
		"matcher as JSON":  replace("{_dest: fills, id: 9007199254740993}", `'{"id": 9007199254740993, "_dest": "fills"}'`),
		"keys left blank":  blotter + "    durable:\n    match:\n",
		"list not further": replace("  - ", "- "),
	} {
		if got, err := Parse("form.yaml", []byte(text)); err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("%s: got %+v, %v", name, got, err)
		}
	}
}

func TestMistakesNameTheirLine(t *testing.T) {
	for _, c := range []struct{ old, new, want string }{
		{"channel: orders\n", "", `line 1: the key "channel" is missing`},
		{"publishes", "publish", `line 4: unknown key "publish"`},
		{"true", "maybe", "line 4: publishes: expected true or false"},
		{"last-value", "queue", "line 7: subscriptions[1].type: expected one of"},
		{"_dest: fills", "_dest: {$like: f}", "line 6: subscriptions[0].match:"},
		{"from: start", "fills", "line 8: subscriptions[2]: expected keys with values"},
		{"í", "\xed", "line 3: this is not UTF-8"},
		{"  - from", "\t- from", "line 8"},
	} {
		_, err := Parse("form.yaml", []byte(strings.Replace(blotter, c.old, c.new, 1)))
		if err == nil || !strings.Contains(err.Error(), "form.yaml, "+c.want) {
			t.Errorf("with %q: got %v, want %s", c.new, err, c.want)
		}
	}
}
