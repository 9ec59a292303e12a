package config

import (
	"crypto/x509"
	"net"
	"net/netip"
	"net/url"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
)

// TLS says how the server's port is secured.
type TLS struct {
	Cert, Key string              // PEM files
	ClientCAs []*x509.Certificate // the authorities for clients' certificates
}

// A Cluster is this node's place among its peers.
type Cluster struct {
	Node   string
	Listen string
	Peers  []string // every node's address, this one's included
	Secret Secret
}

// A Secret hides its text from formatting and logs. Convert it to read it.
type Secret string

func (Secret) String() string { return "(secret)" }

// MarshalText hides the secret from JSON logs.
func (s Secret) MarshalText() ([]byte, error) { return []byte(s.String()), nil }

// Any admits all, in a list of origins or hosts.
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

func readTLS(n Node) *TLS {
	t := new(TLS)
	n.Require(n.Read(Fields{
		"cert":      func(n Node) { t.Cert = readPEMPath(n) },
		"key":       func(n Node) { t.Key = readPEMPath(n) },
		"client_ca": func(n Node) { _, t.ClientCAs = readAuthorities(n) },
	}), "cert", "key")
	return t
}

// readPEMPath looks for a file that a variable names at once. The variable may hold
// the key itself by mistake, and a later error would show it as a path.
func readPEMPath(n Node) string {
	path := readPath(n)
	if _, err := os.Stat(path); err != nil && n.hasVariable() {
		n.Fail("%s does not give the path of a file", n.value.text)
	}
	return path
}

var bareVariable = regexp.MustCompile(`^(\$[A-Z_][A-Z0-9_]*|\$\(\w+\)|%\w+%)$`)

func readSecret(n Node) Secret {
	if bareVariable.MatchString(n.value.text) {
		n.Fail("this looks like a variable's name, and would itself be the secret; write a variable as ${NAME}")
	}
	return Secret(n.Text())
}

const (
	minPeers       = 3
	minSecretBytes = 16
	// clusterHeartbeat lets clients leave a frozen node within two seconds.
	clusterHeartbeat = 600 * time.Millisecond
)

// readNodeAddress reads an address that other nodes must be able to find.
func readNodeAddress(n Node) string {
	address := readAddress(n)
	if _, port, _ := net.SplitHostPort(address); strings.Trim(port, "0") == "" {
		n.Fail("a node needs a fixed port, not 0")
	}
	return address
}

func readCluster(n Node) *Cluster {
	c := new(Cluster)
	present := n.Read(Fields{
		"listen": func(n Node) { c.Listen = readNodeAddress(n) },
		"secret": func(n Node) { c.Secret = readSecret(n) },
		"node": func(n Node) {
			c.Node = n.Text()
			if !plainKey.MatchString(c.Node) || len(c.Node) > maxFolderNameBytes {
				n.Fail("a node's name has up to %d letters, digits, - and _", maxFolderNameBytes)
			}
		},
		"peers": func(n Node) {
			for _, item := range n.Items() {
				peer := readNodeAddress(item)
				if slices.Contains(c.Peers, peer) {
					item.Fail("%q is listed twice", peer)
				}
				c.Peers = append(c.Peers, peer)
			}
			if len(c.Peers) < minPeers {
				n.Fail("list every node, this one included; a cluster needs at least %d", minPeers)
			}
		},
	})
	n.Require(present, "peers", "secret")
	if _, given := present["node"]; !given {
		c.Node = defaultNodeName(n)
	}
	if _, given := present["listen"]; !given {
		c.Listen = defaultNodeAddress(n, c.Peers)
	}
	if c.Secret != "" && len(c.Secret) < minSecretBytes && !IsLoopbackHost(NormalHost(c.Listen)) {
		present["secret"].Warn("a secret of fewer than %d bytes can be guessed, and it is all that keeps strangers out of the cluster", minSecretBytes)
	}
	return c
}

// defaultNodeName and defaultNodeAddress let all nodes share one file.
func defaultNodeName(cluster Node) string {
	host, _ := os.Hostname() // without one, the name is refused below
	name, _, _ := strings.Cut(host, ".")
	if !plainKey.MatchString(name) || name == "localhost" {
		cluster.Fail("the host name %q cannot be this node's name; set node, such as to ${NODE}", host)
	}
	return name
}

func defaultNodeAddress(cluster Node, peers []string) string {
	var port string
	for _, peer := range peers {
		host, listed, _ := net.SplitHostPort(peer) // it has been checked
		if port != "" && listed != port || IsLoopbackHost(host) {
			cluster.Fail("set listen, such as to ${CLUSTER_LISTEN}; it can be left out only if the peers are other machines with one port")
			break
		}
		port = listed
	}
	return ":" + port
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

// IsLoopbackHost reports whether a result of NormalHost can only mean this machine.
func IsLoopbackHost(host string) bool {
	addr, _ := netip.ParseAddr(host)
	return addr.IsLoopback() || host == "localhost" || strings.HasSuffix(host, ".localhost")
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

func readProxies(n Node) (proxies []netip.Prefix) {
	for _, item := range n.Items() {
		text := item.Text()
		network, err := netip.ParsePrefix(text)
		if addr, notAddress := netip.ParseAddr(text); notAddress == nil {
			network, err = addr.Unmap().Prefix(addr.Unmap().BitLen())
		}
		switch {
		case err != nil || network.Addr().Is4In6():
			item.Fail("expected an IP address or a network, such as 10.0.0.0/8, not %q", text)
		case network.Bits() == 0:
			item.Fail("this would let every client choose its own address; list only the proxies")
		}
		proxies = append(proxies, network.Masked())
	}
	return proxies
}

func readKeepAlive(n Node) time.Duration {
	const least = 100 * time.Millisecond
	d := n.Duration()
	if d < least {
		n.Fail("the time must be at least %v", least)
	}
	return d
}
