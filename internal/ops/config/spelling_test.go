package config

import (
	"strings"
	"testing"
)

// The parser reads these as their authors mean them. Those that descend from libyaml,
// such as go.yaml.in/yaml, refuse them or read something else.
func TestCompactAndJSONSpellingsKeepTheirMeaning(t *testing.T) {
	for written, want := range map[string]string{
		`{px:{$gt:1}}`:         `{"px":{"$gt":1}}`,
		`{_dest:"a, b"}`:       `{"_dest":"a, b"}`,
		`{_dest:[a,b]}`:        `{"_dest":["a","b"]}`,
		`{"s":"\ud83d\ude00"}`: `{"s":"😀"}`,
	} {
		c := parse(t, "%YAML 1.2\n---\nchannels: {c: {durables: {d: {match: "+written+"}}}}# a comment\n")
		if got := c.Channels["c"].Rules.Durables["d"].Match.String(); got != want {
			t.Errorf("%s: got %s, want %s", written, got, want)
		}
	}
}

func TestRepeatedDocumentHeaderHidesNothing(t *testing.T) {
	for _, start := range []string{"---\n---\n", "---\n# made by a template\n---\n"} {
		if _, err := Parse("test", []byte(start+"data: a\n")); err == nil || !strings.Contains(err.Error(), "second document") {
			t.Errorf("%q: %v", start, err)
		}
	}
}
