package config

import (
	"cmp"
	"crypto/x509"
	"net/url"

	"github.com/callsign-mq/callsign/internal/base/textfile"
	"github.com/callsign-mq/callsign/internal/edge/auth"
)

// Auth returns who may log on.
func (c *Config) Auth() auth.Config {
	who := auth.Config{Users: c.Users, OIDC: c.OIDC, Barred: c.Barred}
	if c.TLS != nil && len(c.TLS.ClientCAs) > 0 {
		who.Roots = map[string]bool{}
		for _, authority := range c.TLS.ClientCAs {
			who.Roots[auth.Fingerprint(authority)] = true
		}
	}
	return who
}

// Authenticates reports whether clients must prove who they are.
func (c *Config) Authenticates() bool {
	return len(c.Users) > 0 || c.OIDC != nil || c.TLS != nil && len(c.TLS.ClientCAs) > 0
}

func readUsers(n Node) map[string]auth.User {
	if n.IsNull() {
		n.Fail("name at least one user, or write {} to run without authentication")
	}
	users := map[string]auth.User{}
	for name, entry := range n.Entries() {
		checkName(entry, name)
		var user auth.User
		entry.Require(entry.Read(Fields{
			"groups":        func(n Node) { user.Groups = readMemberships(n) },
			"password_hash": func(n Node) { user.Hashes = readHashes(n) },
		}), "password_hash")
		users[name] = user
	}
	return users
}

func readHashes(n Node) (hashes []auth.Hash) {
	items := []Node{n}
	if !n.IsNull() {
		items = n.Items()
	}
	if len(items) < 1 || len(items) > 2 {
		n.Fail("give one hash, or a list of two while a password is being replaced")
	}
	for _, item := range items {
		hash, err := auth.ParseHash(item.Text())
		if err != nil {
			item.Fail("%v", err)
		}
		hashes = append(hashes, hash)
	}
	return hashes
}

func readOIDC(n Node) *auth.OIDC {
	o := &auth.OIDC{UserClaim: "sub", GroupsClaim: "groups"}
	n.Require(n.Read(Fields{
		"issuer":        func(n Node) { o.Issuer = readIssuer(n) },
		"audience":      func(n Node) { o.Audience = n.Text() },
		"user_claim":    func(n Node) { o.UserClaim = n.Text() },
		"groups_claim":  func(n Node) { o.GroupsClaim = n.Text() },
		"client_id":     func(n Node) { o.ClientID = n.Text() },
		"client_secret": func(n Node) { o.ClientSecret = string(readSecret(n)) },
		"scopes":        func(n Node) { o.Scopes = n.Texts() },
		"ca":            func(n Node) { o.CA, _ = readAuthorities(n) },
	}), "issuer", "audience")
	o.ClientID = cmp.Or(o.ClientID, o.Audience)
	return o
}

func readIssuer(n Node) string {
	issuer := n.Text()
	u, err := url.Parse(issuer)
	switch {
	case err != nil || u.Host == "" || u.Scheme != "https" && u.Scheme != "http" || u.User != nil || u.RawQuery != "" || u.Fragment != "":
		n.Fail("expected the issuer's URL as its tokens have it, such as https://id.example.com")
	case u.Scheme == "http" && !IsLoopbackHost(NormalHost(u.Host)):
		n.Fail("whoever is between this server and an http:// issuer could sign tokens; use https://")
	}
	return issuer
}

// readAuthorities reads a PEM file of certificates.
func readAuthorities(n Node) (text []byte, authorities []*x509.Certificate) {
	text, err := textfile.ReadPEM(readPEMPath(n))
	if err == nil {
		authorities, err = textfile.Certificates(text)
	}
	if err != nil {
		n.Fail("%v", err)
	} else if len(authorities) == 0 {
		n.Fail("the file holds no certificate")
	}
	return text, authorities
}

func readBarred(n Node) auth.Barred {
	barred := auth.Barred{Users: map[string]bool{}, Serials: map[string]bool{}}
	n.Read(Fields{
		"users": func(n Node) {
			for _, user := range n.Texts() {
				barred.Users[user] = true
			}
		},
		"serials": func(n Node) {
			for _, item := range n.Items() {
				text := item.Text()
				serial, ok := auth.ParseSerial(text)
				if !ok {
					item.Fail("expected a serial number in hexadecimal, as openssl x509 -serial prints it, not %q", text)
				}
				barred.Serials[serial] = true
			}
		},
	})
	return barred
}
