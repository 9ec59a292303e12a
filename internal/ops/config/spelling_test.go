package config

import (
	"slices"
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

func TestAnIPv6AddressNeedsNoQuotes(t *testing.T) {
	c := parse(t, "listen: [::1]:8585\ncluster: {node: a, listen: '[::1]:1', secret: s, peers: [[::1]:1, [fd00::2]:1, [fe80::3%eth0]:1]}\n")
	if got := c.Listen + " " + c.Cluster.Listen + " " + strings.Join(c.Cluster.Peers, " "); got != "[::1]:8585 [::1]:1 [::1]:1 [fd00::2]:1 [fe80::3%eth0]:1" {
		t.Errorf("got %s", got)
	}
}

func TestWhatIsRefusedAsALikelyMistakeCanBeWritten(t *testing.T) {
	const joined = "\U0001F469\u200d\U0001F4BB" // one emoji
	c := parse(t, `channels: {c: {publish: "cn=desk,ou=eu", subscribe: ["a\u00A0b", `+joined+`]}}`)
	rules := c.Channels["c"].Rules
	if got := slices.Concat(rules.Publish, rules.Subscribe); !slices.Equal(got, []string{"cn=desk,ou=eu", "a\u00a0b", joined}) {
		t.Errorf("got %q", got)
	}
}
