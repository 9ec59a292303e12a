package config

import (
	"reflect"
	"slices"
	"strings"
	"testing"
)

func TestVariablesAreFilledFromTheEnvironment(t *testing.T) {
	for name, value := range map[string]string{"SECRET": "hunter2", "HASH": hash, "HOST": "127.0.0.1", "G": "desk", "AGE": "24h", "ON": "true", "N": "1000"} {
		t.Setenv(name, value)
	}
	text := strings.NewReplacer(
		`"hunter2"`, "${SECRET}", `"`+hash+`"`, "${HASH}", "127.0.0.1", "${HOST}", "[desk]", "[${G}]", "24h", "'${AGE}'", "true", "${ON}", "1000", "${N}",
	).Replace(full)
	for name, text := range saved(text) {
		if got, want := parse(t, text), parse(t, full); !reflect.DeepEqual(got, want) {
			t.Errorf("%s: got %+v, want %+v", name, got, want)
		}
	}
}

func TestAVariableIsOnlyEverText(t *testing.T) {
	t.Setenv("OTHER", "other")
	for _, value := range []string{"a, admin", "a]}\nanonymous: true", "*alias", "${OTHER}", "$${", "null", `"'# `} {
		t.Setenv("G", value)
		c := parse(t, "users:\n  mia: {password_hash: "+hash+", groups: [${G}, $${G}, $G]}\n")
		if want := []string{value, "${G}", "$G"}; !slices.Equal(c.Users["mia"].Groups, want) || c.Anonymous {
			t.Errorf("got %q, want %q", c.Users["mia"].Groups, want)
		}
	}
}

func TestAMatcherHasNoVariables(t *testing.T) {
	t.Setenv("A", "filled")
	for _, matcher := range []string{`{a: "${A}", "${B}": "$${C}"}`, `{a: ${A}, ${B}: $${C}}`, `'{"a": "${A}", "${B}": "$${C}"}'`} {
		c := parse(t, "channels: {c: {durables: {d: {match: "+matcher+"}}}}")
		if got := c.Channels["c"].Rules.Durables["d"].Match.String(); got != `{"${B}":"$${C}","a":"${A}"}` {
			t.Errorf("%s: got %s", matcher, got)
		}
	}
}

func TestAProblemWithAVariableNamesItAndNotItsValue(t *testing.T) {
	t.Setenv("V", "hunter2")
	t.Setenv("PEER", "hunter2:1")
	t.Setenv("EMPTY", "")
	const cluster = "cluster: {node: a, listen: 'a:1', peers: ['a:1', 'b:1', 'c:1'], "
	for text, phrase := range map[string]string{
		cluster + "secret: ${CALLSIGN_UNSET}}": "CALLSIGN_UNSET is not set",
		cluster + "secret: ${EMPTY}}":          "EMPTY is empty",
		cluster + "secret: '${V:-hunter2}'}":   "is written ${NAME}",
		cluster + "secret: $CLUSTER_SECRET}":   "write a variable as ${NAME}",
		"cluster: {peers: [${PEER}, ${PEER}]}": `"${PEER}" is listed twice`,
		"users: {${V}: {password_hash: x}}":    "not a key",
		"users: {mia: {password_hash: ${V}}}":  "not a bcrypt hash",
		"tls: {cert: a, key: ${V}}":            "${V} does not give the path",
		"listen: ${V}":                         `not "${V}"`,
		"anonymous: ${V}":                      `not "${V}"`,
		"max_connections: ${V}":                `not "${V}"`,
		"logon_timeout: ${V}":                  `"${V}": expected`,
		"log: {level: x${V}}":                  `not "x${V}"`,
		"allowed_origins: ${V}":                `not "${V}"`,
		"allowed_hosts: /${V}":                 `not "/${V}"`,
		"trusted_proxies: ${V}":                `not "${V}"`,
		"channels: {c: {max_size: ${V}}}":      `"${V}": expected`,
	} {
		if _, err := Parse("c.yaml", []byte(text)); err == nil || !strings.Contains(err.Error(), phrase) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%s: got %v, want %q", text, err, phrase)
		}
	}
}

func TestEveryAddressCannotBeATrustedProxy(t *testing.T) {
	for _, network := range []string{"0.0.0.0/0", "::/0", "proxy.example.com"} {
		if _, err := Parse("c.yaml", []byte("trusted_proxies: '"+network+"'")); err == nil {
			t.Errorf("%s was accepted", network)
		}
	}
}
