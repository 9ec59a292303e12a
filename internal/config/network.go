package config

import (
	"net"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// TLS names PEM files.
type TLS struct {
	Cert, Key string
	CA        string // between nodes only: whose certificates to trust
}

// A Cluster is this node's place among its peers.
type Cluster struct {
	Node   string
	Listen string
	Peers  []string // every node's address, this one's included
	Secret Secret
	TLS    *TLS // nil if absent
}

// A Secret hides its text from formatting and logs. Convert it to read it.
type Secret string

func (Secret) String() string { return "(secret)" }

// MarshalText hides the secret from JSON logs.
func (s Secret) MarshalText() ([]byte, error) { return []byte(s.String()), nil }

// Any, in a list of origins or hosts, admits all.
const Any = "*"

func readAddress(n Node) string {
	address := n.Text()
	_, port, err := net.SplitHostPort(address)
	if err == nil {
		_, err = strconv.ParseUint(port, 10, 16)
	}
	if err != nil {
		n.Fail("expected a host and a port, such as %s, not %q", DefaultListen, address)
	}
	return address
}

func readTLS(n Node, betweenNodes bool) *TLS {
	t := new(TLS)
	fields := Fields{
		"cert": func(n Node) { t.Cert = readPath(n) },
		"key":  func(n Node) { t.Key = readPath(n) },
	}
	if betweenNodes {
		fields["ca"] = func(n Node) { t.CA = readPath(n) }
	}
	n.Require(n.Read(fields), "cert", "key")
	return t
}

const minPeers = 3

func readCluster(n Node) *Cluster {
	c := new(Cluster)
	n.Require(n.Read(Fields{
		"listen": func(n Node) { c.Listen = readAddress(n) },
		"secret": func(n Node) { c.Secret = Secret(n.Text()) },
		"tls":    func(n Node) { c.TLS = readTLS(n, true) },
		"node": func(n Node) {
			if c.Node = n.Text(); !plainKey.MatchString(c.Node) || len(c.Node) > maxFolderNameBytes {
				n.Fail("a node's name has up to %d letters, digits, - and _", maxFolderNameBytes)
			}
		},
		"peers": func(n Node) {
			for _, item := range n.Items() {
				peer := readAddress(item)
				if slices.Contains(c.Peers, peer) {
					item.Fail("%q is listed twice", peer)
				}
				c.Peers = append(c.Peers, peer)
			}
			if len(c.Peers) < minPeers {
				n.Fail("list every node, this one included; a cluster needs at least %d", minPeers)
			}
		},
	}), "node", "listen", "peers", "secret")
	return c
}

// NormalOrigin returns a web origin in the one spelling that browsers send, and
// its host.
func NormalOrigin(origin string) (normal, host string, ok bool) {
	u, err := url.Parse(strings.ToLower(origin))
	if err != nil || u.Scheme == "" || u.Host == "" || u.User != nil || u.RawQuery != "" || (u.Path != "" && u.Path != "/") {
		return "", "", false
	}
	defaultPorts := map[string]string{"http": ":80", "https": ":443"}
	return u.Scheme + "://" + strings.TrimSuffix(u.Host, defaultPorts[u.Scheme]), NormalHost(u.Host), true
}

// NormalHost returns a host's name or address, in lower case and with no port.
func NormalHost(hostPort string) string {
	return strings.TrimSuffix(strings.ToLower((&url.URL{Host: hostPort}).Hostname()), ".")
}

func readOrigins(n Node) (origins []string) {
	for _, item := range n.Items() {
		origin := item.Text()
		if normal, _, ok := NormalOrigin(origin); ok && !strings.Contains(origin, Any) {
			origin = normal
		} else if origin != Any {
			item.Fail("expected a scheme and a host, such as https://desk.example.com, not %q", origin)
		}
		origins = append(origins, origin)
	}
	return origins
}

var hostPattern = regexp.MustCompile(`^(\*|[\w.-]+(:\d+)?|\[[[:xdigit:]:.]+\](:\d+)?)$`)

func readHosts(n Node) (hosts []string) {
	for _, item := range n.Items() {
		host := item.Text()
		if !hostPattern.MatchString(host) {
			item.Fail("expected a host name, such as mq.example.com, not %q", host)
		}
		hosts = append(hosts, NormalHost(host))
	}
	return hosts
}
