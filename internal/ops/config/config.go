// Package config reads the server's YAML configuration. It is strict: an unknown
// key, a bad value or a setting that could have no effect is an error with its line.
package config

import (
	"fmt"
	"log/slog"
	"net/netip"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/callsign-mq/callsign/internal/base/limit"
	"github.com/callsign-mq/callsign/internal/base/textfile"
	"github.com/callsign-mq/callsign/internal/broker"
	"github.com/callsign-mq/callsign/internal/core/channel"
	"github.com/callsign-mq/callsign/internal/edge"
	"github.com/callsign-mq/callsign/internal/edge/auth"
)

// A Config is a checked configuration with its defaults filled in.
type Config struct {
	Listen   string
	Data     string
	TLS      *TLS     // nil: none
	Cluster  *Cluster // nil: one machine
	Channels map[string]broker.ChannelConfig

	Users          map[string]auth.User
	OIDC           *auth.OIDC // nil: no tokens
	Barred         auth.Barred
	RememberLogons bool
	Anonymous      bool     // may listen beyond loopback without users
	AllowedOrigins []string // as NormalOrigin gives them, or Any
	AllowedHosts   []string // as NormalHost gives them, or Any
	TrustedProxies []netip.Prefix

	MaxConnections   int
	MaxPendingLogons int // for each source
	LogonTimeout     time.Duration
	KeepAlive        time.Duration // the longest that a connection or a stream stays silent
	Native, EFTL     edge.Heartbeat
	MQTT             MQTT
	Log              Log

	// Warnings are settings that are allowed but probably not meant.
	Warnings []Problem
}

// Log says what the server logs, and how.
type Log struct {
	Level slog.Level
	JSON  bool
}

// Defaults that the command line shows.
const (
	DefaultListen = "127.0.0.1:8585"
	DefaultData   = "callsign-data"
)

// Default returns the configuration of a server that has no file.
func Default() *Config {
	return &Config{
		Listen: DefaultListen,
		Data:   DefaultData,
		Channels: map[string]broker.ChannelConfig{
			"channel": defaultChannel(channel.Persistent),
			"map":     defaultChannel(channel.Persistent),
			"live":    defaultChannel(channel.None),
		},
		RememberLogons:   true,
		MaxConnections:   100_000,
		MaxPendingLogons: 1000,
		LogonTimeout:     edge.DefaultLogonTimeout,
		KeepAlive:        15 * time.Second,
		Native:           edge.DefaultNativeHeartbeat,
		EFTL:             edge.DefaultEFTLHeartbeat,
	}
}

// Load is ReadFile and Parse.
func Load(path string) (*Config, error) {
	data, err := ReadFile(path)
	if err != nil {
		return nil, err
	}
	return Parse(path, data)
}

// ReadFile reads a configuration file for Parse. It refuses an empty one, which is
// what a failed attempt to write it leaves, and would mean a server without users.
func ReadFile(path string) ([]byte, error) {
	const maxBytes = 1 << 30
	text, err := textfile.Read(path, maxBytes)
	if err != nil {
		return nil, fmt.Errorf("read the configuration: %w", err)
	}
	if strings.TrimSpace(text) == "" {
		return nil, fmt.Errorf("the configuration %s is empty; if the defaults are meant, write {} in it", path)
	}
	return []byte(text), nil
}

// Parse checks a configuration, and fills its variables from the environment and from files.
// Relative paths in it start from the folder of path.
func Parse(path string, data []byte) (*Config, error) {
	doc, err := ParseYAML(path, data)
	if err != nil {
		return nil, err
	}
	doc.lookupEnv = os.LookupEnv
	c := Default()
	c.Data = filepath.Join(filepath.Dir(path), c.Data)
	present := doc.Root().Read(Fields{
		"listen":             func(n Node) { c.Listen = readAddress(n) },
		"data":               func(n Node) { c.Data = readPath(n) },
		"tls":                func(n Node) { c.TLS = readTLS(n) },
		"cluster":            func(n Node) { c.Cluster = readCluster(n) },
		"channels":           func(n Node) { c.Channels = readChannels(n) },
		"users":              func(n Node) { c.Users = readUsers(n) },
		"oidc":               func(n Node) { c.OIDC = readOIDC(n) },
		"barred":             func(n Node) { c.Barred = readBarred(n) },
		"remember_logons":    func(n Node) { c.RememberLogons = n.Bool() },
		"anonymous":          func(n Node) { c.Anonymous = n.Bool() },
		"allowed_origins":    func(n Node) { c.AllowedOrigins = readOrigins(n) },
		"allowed_hosts":      func(n Node) { c.AllowedHosts = readHosts(n) },
		"trusted_proxies":    func(n Node) { c.TrustedProxies = readProxies(n) },
		"keep_alive":         func(n Node) { c.KeepAlive = readKeepAlive(n) },
		"max_connections":    func(n Node) { c.MaxConnections = n.Int(1) },
		"max_pending_logons": func(n Node) { c.MaxPendingLogons = n.Int(1) },
		"logon_timeout":      func(n Node) { c.LogonTimeout = n.PositiveDuration() },
		"log":                c.Log.read,
		"heartbeats":         func(Node) {}, // below, once the defaults are known
		"mqtt":               func(Node) {}, // below, once the channels are known
	})
	if n, ok := present["mqtt"]; ok {
		c.readMQTT(n)
	}
	if c.Cluster != nil {
		c.Native.Interval = clusterHeartbeat
	}
	if n, ok := present["heartbeats"]; ok {
		n.Read(Fields{
			"native": func(n Node) { readHeartbeat(n, &c.Native, time.Millisecond) },
			"eftl":   func(n Node) { readHeartbeat(n, &c.EFTL, time.Second) },
		})
	}
	if c.Anonymous && c.Authenticates() {
		present["anonymous"].Warn("this has no effect while there are users, oidc or client_ca: every client must authenticate")
	}
	if n, ok := present["barred"]; ok && !c.Authenticates() {
		n.Fail("without users, oidc or client_ca nobody says who they are, so nobody can be barred")
	}
	for name, ch := range c.Channels {
		if !c.Authenticates() && ch.Rules.Access != nil && ch.Rules.Access.NeedsUsers() {
			present["channels"].Warn("channel %q has rules for groups, but without users, oidc or client_ca nobody is in one", name)
		}
		if !c.Authenticates() && (ch.Rules.Publish != nil || ch.Rules.Subscribe != nil) {
			present["channels"].Warn("channel %q names groups, but without users everyone may do everything", name)
		}
	}
	c.warnOfGroups(doc.groups)
	if err := doc.Err(); err != nil {
		return nil, err
	}
	c.Warnings = doc.Warnings()
	return c, nil
}

func readPath(n Node) string {
	path := n.Text()
	if strings.HasPrefix(path, "~") || strings.HasPrefix(path, "$") {
		n.Fail("~ and $NAME are not expanded; write the whole path, or ${NAME}")
	}
	if filepath.IsAbs(path) {
		return path
	}
	return filepath.Join(filepath.Dir(n.doc.file), path)
}

func checkName(n Node, name string) {
	if name == "" || len(name) > limit.NameBytes {
		n.Fail("a name must have from 1 to %d bytes", limit.NameBytes)
	}
}

// readHeartbeat reads times that the protocol carries as multiples of unit.
func readHeartbeat(n Node, h *edge.Heartbeat, unit time.Duration) {
	read := func(d *time.Duration) func(Node) {
		return func(n Node) {
			*d = n.PositiveDuration()
			if *d%unit != 0 {
				n.Fail("this protocol needs a multiple of %v", unit)
			}
		}
	}
	n.Read(Fields{"interval": read(&h.Interval), "timeout": read(&h.Timeout)})
	if h.Timeout > 0 && h.Timeout <= h.Interval {
		n.Fail("the timeout (%v) must be longer than the interval (%v)", h.Timeout, h.Interval)
	}
}

func (l *Log) read(n Node) {
	levels := map[string]slog.Level{"debug": slog.LevelDebug, "info": slog.LevelInfo, "warn": slog.LevelWarn, "error": slog.LevelError}
	n.Read(Fields{
		"level":  func(n Node) { l.Level = levels[OneOf(n, "debug", "info", "warn", "error")] },
		"format": func(n Node) { l.JSON = OneOf(n, "text", "json") == "json" },
	})
}
