package config

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/callsign-mq/callsign/internal/testing/testcert"
	"github.com/callsign-mq/callsign/internal/testing/testkit"
)

// beside parses a configuration in a folder that has the files.
func beside(t *testing.T, config string, files map[string]string) (*Config, error) {
	dir := t.TempDir()
	for name, text := range files {
		testkit.Must(t, os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600))
	}
	return Parse(filepath.Join(dir, "c.yaml"), []byte(config))
}

func TestASecretComesFromAFileHoweverItWasSaved(t *testing.T) {
	const config = "oidc: {issuer: 'https://id.example.com', audience: a, client_secret: ${file:s.txt}}\n"
	for _, saved := range []string{"a ${B} c", "a ${B} c\n", "\uFEFFa ${B} c\r\n\r\n", "\xFF\xFEa\x00 \x00$\x00{\x00B\x00}\x00 \x00c\x00\n\x00"} {
		if c, err := beside(t, config, map[string]string{"s.txt": saved}); err != nil || c.OIDC.ClientSecret != "a ${B} c" {
			t.Errorf("%q: got %+v, %v", saved, c, err)
		}
	}
}

func TestAuthoritiesAreReadHoweverTheyWereJoined(t *testing.T) {
	one, two := testkit.Page(t, testcert.NewAuthority(t).File), testkit.Page(t, testcert.NewAuthority(t).File)
	c, err := beside(t, "tls: {cert: a, key: b, client_ca: ca.pem}", map[string]string{"ca.pem": "\uFEFF" + one + "\uFEFF" + strings.ReplaceAll(two, "\n", "\r\n")})
	if err != nil || len(c.Auth().Roots) != 2 || !c.Authenticates() {
		t.Errorf("got %+v, %v", c, err)
	}
}

func TestMistakesInCredentialsAreNamedWithoutTheSecret(t *testing.T) {
	whole := testkit.Page(t, testcert.NewAuthority(t).File)
	files := map[string]string{"s.txt": "hunter2\n", "empty": "\n", "big": strings.Repeat("x", 1<<20), "cut.pem": whole + whole[:100]}
	const oidc = "oidc: {issuer: 'https://id.example.com', audience: a}\n"
	for config, want := range map[string]string{
		"users: {u: {password_hash: ${file:s.txt}}}":                         "not a bcrypt hash",
		"users: {u: {password_hash: ${file:missing}}}":                       "missing",
		"users: {u: {password_hash: ${file:empty}}}":                         "is empty",
		"users: {u: {password_hash: ${file:big}}}":                           "more than",
		"users: {u: {password_hash: []}}":                                    "one hash, or a list of two",
		"users: {u: {password_hash: [" + strings.Repeat(hash+",", 3) + "]}}": "one hash, or a list of two",
		"listen: ${file:s.txt}":                                              "${file:s.txt}",
		"tls: {cert: a, key: b, client_ca: s.txt}":                           "holds no PEM",
		"tls: {cert: a, key: b, client_ca: cut.pem}":                         "whole certificates",
		"tls: {cert: a, key: b, client_ca: ${file:s.txt}}":                   "does not give the path",
		"oidc: {issuer: 'http://id.example.com', audience: a}":               "use https",
		"oidc: {issuer: id.example.com, audience: a}":                        "the issuer's URL",
		"oidc: {issuer: 'https://id.example.com'}":                           `"audience" is missing`,
		"barred: {users: [u]}":                                               "nobody can be barred",
		oidc + "barred: {serials: [device-7]}":                               "hexadecimal",
	} {
		if _, err := beside(t, config, files); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%s: got %v, want %q", config, err, want)
		}
	}
}
