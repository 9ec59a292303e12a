package config

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/text/encoding/unicode"

	"github.com/callsign-mq/callsign/internal/core/channel"
)

const hash = "$2a$04$abcdefghijklmnopqrstuuabcdefghijklmnopqrstuvwxyz01234"

const full = `listen: 127.0.0.1:9000
data: state
tls: {cert: server.pem, key: server.key}
cluster:
  node: a
  listen: 127.0.0.1:7001
  peers: [127.0.0.1:7001, 127.0.0.1:7002, 127.0.0.1:7003]
  secret: "hunter2"
users:
  andy: {password_hash: "` + hash + `", groups: [desk]}
allowed_origins: ["HTTPS://Desk.example.com:443/"]
channels:
  orders:
    persistence: durable # a comment
    implicit_logon: true
    assigned_name_ttl: 36h
    publish: [desk]
    retain: {age: 24h, size: 1536MiB}
    templates:
      default: {}
      shared: {ack_wait: 10s, max_deliveries: 1000}
    durables:
      audit: {type: standard, match: {_dest: fills, id: 9007199254740993, name: Zoë}}
    map:
      auditor: audit
`

func parse(t *testing.T, text string) *Config {
	t.Helper()
	c, err := Parse(filepath.Join("etc", "c.yaml"), []byte(text))
	if err != nil {
		t.Fatal(err)
	}
	return c
}

func TestEveryKeyReachesItsSetting(t *testing.T) {
	c := parse(t, full)
	orders := c.Channels["orders"]
	for i, pair := range [][2]any{
		{c.Listen, "127.0.0.1:9000"},
		{c.Data, filepath.Join("etc", "state")},
		{*c.TLS, TLS{Cert: filepath.Join("etc", "server.pem"), Key: filepath.Join("etc", "server.key")}},
		{*c.Cluster, Cluster{"a", "127.0.0.1:7001", []string{"127.0.0.1:7001", "127.0.0.1:7002", "127.0.0.1:7003"}, "hunter2"}},
		{c.Native.Interval, clusterHeartbeat},
		{c.Users["andy"].Hashes[0].Text(), hash},
		{c.Users["andy"].Groups, []string{"desk"}},
		{c.AllowedOrigins, []string{"https://desk.example.com"}},
		{len(c.Channels), 1},
		{orders.RetainAge, 24 * time.Hour},
		{orders.RetainBytes, int64(1536 << 20)},
		{orders.Rules.ImplicitLogon, true},
		{orders.Rules.AssignedNameTTL, 36 * time.Hour},
		{orders.Rules.Publish, channel.Groups{"desk"}},
		{orders.Rules.Subscribe, channel.Groups(nil)},
		{len(orders.Rules.Templates), 2},
		{orders.Rules.Templates["shared"].Policy, channel.Policy{AckWait: 10 * time.Second, MaxDeliveries: 1000}},
		{orders.Rules.Durables["audit"].Match.String(), `{"_dest":"fills","id":9007199254740993,"name":"Zoë"}`},
		{orders.Rules.StaticNames, map[string]string{"auditor": "audit"}},
		{len(c.Warnings), 0},
	} {
		if !reflect.DeepEqual(pair[0], pair[1]) {
			t.Errorf("row %d: got %#v, want %#v", i, pair[0], pair[1])
		}
	}
	if shown := fmt.Sprintf("%+v %+v", c, c.Cluster); strings.Contains(shown, "hunter2") || strings.Contains(shown, hash) {
		t.Errorf("a secret shows in %s", shown)
	}
}

func TestAColonWithoutASpaceIsPartOfAListsItem(t *testing.T) {
	c := parse(t, `{cluster: {node: a, listen: 127.0.0.1:1, peers: [127.0.0.1:1, b:02 , "c:3"], secret: s},
  channels: {c: {durables: {d: {match: {_dest: [TOPIC:a:b, 10:30], tight: {a:1}}}}}}}`)
	if want := []string{"127.0.0.1:1", "b:02", "c:3"}; !slices.Equal(c.Cluster.Peers, want) {
		t.Errorf("got %q", c.Cluster.Peers)
	}
	if got, want := c.Channels["c"].Rules.Durables["d"].Match.String(), `{"_dest":["10:30","TOPIC:a:b"],"tight":{"a":1}}`; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
	for _, item := range []string{"a: 1", "{a:1}", "{a: 1}", `"a":1`} {
		_, err := Parse("c.yaml", []byte("{allowed_hosts: ["+item+"]}"))
		if err == nil || err.Error() != "c.yaml, line 1: allowed_hosts[0]: "+notSingle {
			t.Errorf("%s: got %v", item, err)
		}
	}
}

func TestAnEmptyFileGivesTheDefaults(t *testing.T) {
	for _, text := range []string{"", "\n", "# nothing yet\n", "---\n", "{}"} {
		if c, err := Parse("c.yaml", []byte(text)); err != nil || !reflect.DeepEqual(c, Default()) {
			t.Errorf("%q: got %+v, %v", text, c, err)
		}
	}
}

func TestAbsentListsAndEmptyOnesDiffer(t *testing.T) {
	c := parse(t, "channels:\n  absent:\n  empty: {templates: {}, publish: []}\n")
	absent, empty := c.Channels["absent"].Rules, c.Channels["empty"].Rules
	if len(absent.Templates) != 3 || absent.Publish != nil || len(empty.Templates) != 0 || empty.Publish == nil {
		t.Errorf("got %+v and %+v", absent, empty)
	}
}

// saved returns a text as editors and systems save it.
func saved(text string) map[string]string {
	crlf := strings.ReplaceAll(text, "\n", "\r\n")
	wide, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(crlf)
	return map[string]string{
		"clean": text, "CRLF": crlf, "CR": strings.ReplaceAll(text, "\n", "\r"), "marked": "\uFEFF" + text, "UTF-16": wide,
		"trailing spaces": strings.ReplaceAll(text, "\n", "  \n"), "no last line break": strings.TrimSpace(text),
	}
}

func TestAFileMeansTheSameHoweverItIsSavedOrSpelled(t *testing.T) {
	variants := saved(full)
	variants["blank lines"] = "\n---\n" + strings.ReplaceAll(full, "\n", "\n\n")
	variants["spelling"] = strings.NewReplacer(
		"durable #", "Durable #", "true", "Yes", "36h", "1d 12H", "24h", "1d", "1536MiB", "1.5 gib", "1000", "1_000",
		"publish: [desk]", "publish: desk", "default: {}", "default:",
		"{_dest: fills, id: 9007199254740993, name: Zoë}", `'{"id": 9007199254740993, "name": "Zo\u00eb", "_dest": "fills"}'`,
	).Replace(full)
	variants["anchors"] = strings.NewReplacer(
		"groups: [desk]", "groups: &g [desk]", "publish: [desk]", "publish: *g", "{age: 24h,", "{<<: {age: 24h, size: 1},",
	).Replace(full)
	want := parse(t, full)
	for name, text := range variants {
		t.Run(name, func(t *testing.T) {
			if got := parse(t, text); !reflect.DeepEqual(got, want) {
				t.Errorf("got %+v, want %+v", got, want)
			}
		})
	}
}

// mistakes are wrong in their last line, and map to a phrase of the error.
var mistakes = map[string]string{
	"channels: {c: {durables: {d: {match: {_dest: “fills”}}}}}":                "curly quotes",
	"channels: {c: {durables: {d: {match: {‘_dest’: fills}}}}}":                "curly quotes",
	"data: a\ncluster: {secret: „hunter2“}":                                    "curly quotes",
	"# a comment\nlisen: 127.0.0.1:1":                                          `unknown key "lisen"; the keys here are allowed_hosts`,
	"Listen: 127.0.0.1:1":                                                      `unknown key "Listen"`,
	"users:\n  mia:\n    password_hash: " + hash + "\n    groups: admin, desk": "in brackets",
	"allowed_hosts:\n  - a.example, b.example":                                 "in brackets",
	"# \u200b\ncluster:\n  secret: hunter2\u200b":                              "U+200B",
	"data: a\nchannels: {c: {publish: ['desk\u00a0']}}":                        "U+00A0",
	"channels:\n  c:\n    map:\n      \u202aauditor: audit":                    "U+202A",
	"channels:\n  a:\n    max_size: 1.024":                                     "a size",
	"listen: 8585":                                                             "a host and a port",
	"data: a\ndata: b":                                                         "already",
	"data: ~/callsign":                                                         "not expanded",
	"data: a\n---\ndata: b":                                                    "second document",
	"data: a\ntls: {cert: a.pem}":                                              `"key" is missing`,
	"anonymous: maybe":                                                         "true or false",
	"max_connections: 1,000":                                                   "whole number",
	"logon_timeout: 30":                                                        "with its unit",
	"allowed_origins: [desk.example.com]":                                      "a scheme and a host",
	"allowed_origins: ['https://*.example.com']":                               "a scheme and a host",
	"allowed_hosts: ['http://mq']":                                             "a host name",
	"heartbeats:\n  native: {interval: 30s}":                                   "longer than the interval",
	"heartbeats:\n  eftl: {interval: 1500ms}":                                  "multiple of 1s",
	"users:\n  mia: {password: hunter2}":                                       `unknown key "password"`,
	"users:\n  mia: {password_hash: hunter2}":                                  "callsign passwd",
	"users:\n  mia: {password_hash hunter2}":                                   "unknown key",
	"users:\n  mia: hunter2":                                                   "expected keys",
	"users:\n  mia: {password_hash: \"hunter2}":                                "double-quoted",
	"cluster: {node: a, secret: hunter2, listen: '127.0.0.1:0'}":               "fixed port",
	"cluster: {peers: ['127.0.0.1:1', '127.0.0.1:2']}":                         "at least 3",
	"channels: {}":                                                             "at least one",
	"channels:\n\torders: {}":                                                  "indent with spaces",
	"channels:\n  ../up: {}":                                                   "a channel's name",
	"channels:\n  api: {}":                                                     "itself",
	"channels:\n  a: {}\n  A: {}":                                              "letter case",
	"channels:\n  a:\n    persistence: disk":                                   "one of durable, ems, none",
	"channels:\n  a:\n    publish:":                                            "expected a list",
	"channels:\n  a:\n    templates:":                                          "write {}",
	"channels:\n  a:\n    max_size: 1,5GiB":                                    "a size",
	"channels:\n  a:\n    retain: {age: 6M}":                                   "minutes or months",
	"channels:\n  a:\n    persistence: none\n    retain: {}":                   "cannot use this",
	"channels:\n  a:\n    templates: {default: {ack_wait: 1s}}":                "only a shared",
	"channels:\n  a:\n    templates: {shared: {type: standard}}":               "only the default",
	"channels:\n  a:\n    templates: {default: {when_full: refuse}}":           "needs max_messages",
	"channels:\n  a:\n    durables: {d: {type: last-value}}":                   `"key" is missing`,
	"channels:\n  a:\n    durables: {d: {match: {n: {$near: 1}}}}":             "$near",
	"channels:\n  a:\n    durables: {d: {match: {zip: 01234}}}":                "in quotes",
	"channels:\n  a:\n    persistence: ems\n    allow_durables: [*.a]":         "in quotes",
	"channels:\n  a:\n    persistence: ems\n    templates: {shared: {}}":       "only standard",
}

func TestAMistakeIsReportedWithItsLineAndNoSecret(t *testing.T) {
	for mistake, phrase := range mistakes {
		where := fmt.Sprintf("c.yaml, line %d: ", strings.Count(mistake, "\n")+1)
		for variant, text := range saved(mistake + "\n") {
			_, err := Parse("c.yaml", []byte(text))
			if err == nil || !strings.HasPrefix(err.Error(), where) || !strings.Contains(err.Error(), phrase) || strings.Contains(err.Error(), "hunter2") {
				t.Errorf("%q, %s: got %v; want %s%s", mistake, variant, err, where, phrase)
				break
			}
		}
	}
	if _, err := Parse("c.yaml", []byte("data:\u00a0a\nanonymous: true\n")); err == nil || !strings.Contains(err.Error(), "no-break space") {
		t.Errorf("a no-break space: got %v", err)
	}
	if _, err := Parse("c.yaml", []byte("data: a\n# Zo\xeb\n")); err == nil || !strings.Contains(err.Error(), "line 2: this is not UTF-8") {
		t.Errorf("Latin-1: got %v", err)
	}
}

func TestAllMistakesAreReportedAtOnce(t *testing.T) {
	_, err := Parse("c.yaml", []byte("heartbeats: 1\nlisten: 1\nanonymous: 2\n"))
	lines := strings.Split(fmt.Sprint(err), "\n")
	if len(lines) != 3 || !slices.IsSorted(lines) {
		t.Errorf("got %v", err)
	}
}

func TestDoubtfulSettingsDrawAWarning(t *testing.T) {
	for text, phrase := range map[string]string{
		"channels: {a: {publish: [desk]}}":                                          "without users",
		strings.Replace(full, "publish: [desk]", "publish: [dsk]", 1):               `no user is in the group "dsk"`,
		strings.Replace(full, "groups: [desk]", "groups: [desk, Admin]", 1):         "letter case",
		strings.Replace(full, "groups: [desk]", "groups: [desk, admin ops]", 1):     "is one group",
		"channels: {a: {durables: {d: {}}}}":                                        "no subscriber can read",
		"channels:\n  a:\n    map: {d: d}\n    durables:\n      d:\n        match:": "every message",
		"channels: {a: {max_size: 100}}":                                            "unit missing",
		full + "      typo: Audit":                                                  "no such static durable",
		full + "anonymous: true":                                                    "no effect",
		strings.ReplaceAll(full, "127.0.0.1:7001", "192.0.2.1:7001"):                "can be guessed",
	} {
		if warnings := parse(t, text).Warnings; len(warnings) != 1 || !strings.Contains(warnings[0].Message, phrase) {
			t.Errorf("got %v, want %q", warnings, phrase)
		}
	}
}

func TestAMissingFileIsAnError(t *testing.T) {
	if _, err := Load(filepath.Join(t.TempDir(), "absent.yaml")); !errors.Is(err, os.ErrNotExist) {
		t.Errorf("got %v", err)
	}
}

func FuzzParse(f *testing.F) {
	f.Add(full)
	f.Add("a: &a {b: [1, 2.5, true, ~]}\nchannels: {c: {<<: [*a], durables: {d: {match: *a}}}}\nlog: |\n  text\n")
	for mistake := range mistakes {
		f.Add(mistake)
	}
	f.Fuzz(func(t *testing.T, text string) {
		c, err := Parse("c.yaml", []byte(text))
		if err != nil {
			if p, ok := errors.AsType[Problem](err); !ok || p.Line < 1 {
				t.Errorf("an error without its line: %v", err)
			}
			return
		}
		if len(c.Channels) == 0 || c.MaxConnections < 1 || c.LogonTimeout <= 0 || c.Native.Interval <= 0 || c.Native.Timeout <= c.Native.Interval {
			t.Errorf("accepted as %+v", c)
		}
	})
}

func TestCurlyQuotesAreTextInsideStraightOnes(t *testing.T) {
	c := parse(t, `channels: {c: {durables: {d: {match: {a: "“x”", b: it’s}}}}}`)
	if got, want := c.Channels["c"].Rules.Durables["d"].Match.String(), `{"a":"“x”","b":"it’s"}`; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestAnOddNumberInAMatcherIsReportedOnce(t *testing.T) {
	_, err := Parse("c.yaml", []byte("channels: {c: {durables: {d: {match: {id: 007}}}}}"))
	if err == nil || !strings.HasSuffix(err.Error(), "put it in quotes if it is text") {
		t.Errorf("got %v", err)
	}
}
