package config

import (
	"os"
	"regexp"
	"strings"
	"testing"
)

func readPage(t *testing.T, name string) string {
	t.Helper()
	page, err := os.ReadFile("../../docs/" + name)
	if err != nil {
		t.Fatal(err)
	}
	return strings.ReplaceAll(string(page), "\r\n", "\n")
}

func TestTheManualsExamplesAreValid(t *testing.T) {
	for _, name := range []string{"configuration.md", "security.md"} {
		examples := regexp.MustCompile("(?s)```yaml\n(.*?)```").FindAllStringSubmatch(readPage(t, name), -1)
		if len(examples) == 0 {
			t.Errorf("%s has no example", name)
		}
		for _, example := range examples {
			if c := parse(t, strings.ReplaceAll(example[1], "<output of callsign passwd>", hash)); len(c.Warnings) > 0 {
				t.Errorf("%s: %v", name, c.Warnings)
			}
		}
	}
}

func TestTheManualHasEveryKey(t *testing.T) {
	page := readPage(t, "configuration.md")
	_, err := Parse("c.yaml", []byte(`{x: 1, tls: {x: 1}, log: {x: 1}, cluster: {x: 1}, heartbeats: {x: 1}, users: {u: {x: 1}},
  channels: {c: {x: 1, templates: {x: 1, default: {x: 1}}, durables: {d: {x: 1}}}}}`))
	lists := regexp.MustCompile(`the keys here are (.*)`).FindAllStringSubmatch(err.Error(), -1)
	if len(lists) != 10 {
		t.Fatalf("got %v", err)
	}
	for _, list := range lists {
		for key := range strings.SplitSeq(list[1], ", ") {
			if !regexp.MustCompile("[`.]" + key + "[`.]").MatchString(page) {
				t.Errorf("the key %q is missing", key)
			}
		}
	}
}
