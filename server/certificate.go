package server

import (
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"log/slog"
	"os"
	"sync"

	"github.com/callsign-mq/callsign/internal/base/textfile"
	"github.com/callsign-mq/callsign/internal/ops/config"
)

// A certificate follows its two files, so that a renewal needs no signal.
type certificate struct {
	files config.TLS

	mu      sync.Mutex
	current *tls.Certificate
	tried   [2]fileStamp // the files as of the last attempt to load them
	shared  *tls.Config  // one for all connections, so that sessions can resume
}

type fileStamp struct{ size, modified int64 }

func loadCertificate(files config.TLS) (*certificate, error) {
	c := &certificate{files: files}
	return c, c.load()
}

func (c *certificate) stamps() (stamps [2]fileStamp) {
	for i, path := range []string{c.files.Cert, c.files.Key} {
		if info, err := os.Stat(path); err == nil {
			stamps[i] = fileStamp{info.Size(), info.ModTime().UnixNano()}
		}
	}
	return stamps
}

func (c *certificate) load() error {
	c.tried = c.stamps()
	pair, err := textfile.ReadKeyPair(c.files.Cert, c.files.Key)
	if err != nil {
		return fmt.Errorf("load the certificate %q with the key %q: %w", c.files.Cert, c.files.Key, err)
	}
	c.current = &pair
	return nil
}

// config offers no later HTTP than 1.1, since a WebSocket cannot start from HTTP/2 here.
func (c *certificate) config(logger *slog.Logger) *tls.Config {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.shared == nil {
		c.shared = &tls.Config{
			MinVersion:     tls.VersionTLS12,
			NextProtos:     []string{"http/1.1", "mqtt"},
			GetCertificate: func(*tls.ClientHelloInfo) (*tls.Certificate, error) { return c.latest(logger), nil },
		}
		// A client without a certificate may have a password, or only ask for /healthz.
		if len(c.files.ClientCAs) > 0 {
			c.shared.ClientAuth, c.shared.ClientCAs = tls.VerifyClientCertIfGiven, x509.NewCertPool()
			for _, authority := range c.files.ClientCAs {
				c.shared.ClientCAs.AddCert(authority)
			}
		}
	}
	return c.shared
}

// latest keeps the old pair while the files do not make a good one, as happens
// between the two writes of a renewal.
func (c *certificate) latest(logger *slog.Logger) *tls.Certificate {
	stamps := c.stamps()
	c.mu.Lock()
	defer c.mu.Unlock()
	if stamps != c.tried {
		if err := c.load(); err != nil {
			logger.Warn("the certificate's files have changed, but the old one stays in use", "error", err)
		} else {
			logger.Info("certificate reloaded", "file", c.files.Cert)
		}
	}
	return c.current
}
