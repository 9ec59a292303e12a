package server

import (
	"errors"
	"fmt"
	"net"
)

// addresses are where the server listens. The one for MQTT alone may be nil.
type addresses struct{ main, mqtt *net.TCPAddr }

// listenAddress resolves the addresses once, so that what is checked is what is bound.
func listenAddress(set *settings) (a addresses, err error) {
	if a.main, err = net.ResolveTCPAddr("tcp", set.Listen); err != nil {
		return a, fmt.Errorf("listen on %q: %w", set.Listen, err)
	}
	if set.MQTT.Listen != "" {
		if a.mqtt, err = net.ResolveTCPAddr("tcp", set.MQTT.Listen); err != nil {
			return a, fmt.Errorf("listen on %q for MQTT: %w", set.MQTT.Listen, err)
		}
	}
	return a, checkExposure(set, a)
}

// exposed returns the setting that reaches beyond loopback, or "".
func (a addresses) exposed(set *settings) string {
	switch {
	case !a.main.IP.IsLoopback():
		return set.Listen
	case a.mqtt != nil && !a.mqtt.IP.IsLoopback():
		return set.MQTT.Listen
	}
	return ""
}

// checkExposure keeps a server that admits everyone off the network, unless that
// is what was asked for.
func checkExposure(set *settings, a addresses) error {
	switch {
	case set.Authenticates() || set.Anonymous:
		return nil
	case len(set.TrustedProxies) > 0:
		return errors.New("with no users, anyone who reaches a proxy in trusted_proxies could do everything; " +
			"add users to the configuration, or set anonymous: true in it")
	case a.exposed(set) == "":
		return nil
	}
	return fmt.Errorf("with no users, anyone who reaches %q could do everything; "+
		"listen on loopback, add users to the configuration, or set anonymous: true in it", a.exposed(set))
}

// ports are the sockets of the addresses.
type ports struct{ main, mqtt *net.TCPListener }

func listen(set *settings) (p ports, err error) {
	a, err := listenAddress(set)
	if err != nil {
		return p, err
	}
	if p.main, err = net.ListenTCP("tcp", a.main); err != nil || a.mqtt == nil {
		return p, err
	}
	if p.mqtt, err = net.ListenTCP("tcp", a.mqtt); err != nil {
		return p, errors.Join(fmt.Errorf("mqtt.listen: %w", err), p.main.Close())
	}
	return p, nil
}

func (p ports) addresses() addresses {
	a := addresses{main: p.main.Addr().(*net.TCPAddr)}
	if p.mqtt != nil {
		a.mqtt = p.mqtt.Addr().(*net.TCPAddr)
	}
	return a
}

func (p ports) close() error {
	if p.mqtt == nil {
		return p.main.Close()
	}
	return errors.Join(p.main.Close(), p.mqtt.Close())
}

// limits bound the open sockets.
type limits struct {
	clients int // WebSocket and MQTT connections
	sockets int // those and plain HTTP, for which there is always some room left
}

// fitLimits keeps sockets from using up the files that storage needs.
func fitLimits(maxConnections, openFiles, channels int) limits {
	// A channel's log and checkpoint store bound the files that they keep open. The spare
	// ones are for backups, and for channels that a reload adds.
	const filesPerChannel, spareFiles = 160, 384
	forStorage := min(openFiles/4, 4096, spareFiles+channels*filesPerChannel)
	forHTTP := min(openFiles/8, max(256, openFiles/64), 1024)
	clients := min(maxConnections, openFiles-forStorage-forHTTP)
	return limits{clients: clients, sockets: clients + forHTTP}
}

func limitReason(set *settings) string {
	return fmt.Sprintf("the server has its limit of %d connections (max_connections); try again later", set.limits.clients)
}

// turnAway refuses a socket for which there is no room even to read a request.
func turnAway(socket net.Conn, plainHTTP bool, reason string) {
	if plainHTTP {
		// A new socket's buffer is empty, so this cannot block.
		fmt.Fprintf(socket, "HTTP/1.1 503 Service Unavailable\r\nConnection: close\r\nRetry-After: 1\r\n\r\n%s\n", reason)
	}
	_ = socket.Close()
}

func (s *Server) warnOfLimit(set *settings) {
	s.limitWarning.Do(func() {
		s.logger.Warn("refusing connections at the limit; raise max_connections or the limit on open files", "limit", set.limits.clients)
	})
}
