package server

import (
	"cmp"
	"errors"
	"log/slog"
	"maps"
	"slices"

	"github.com/callsign-mq/callsign/internal/core/channel"
	"github.com/callsign-mq/callsign/internal/ops/config"
)

// settings are one version of the configuration, ready for use. A reload swaps
// them whole.
type settings struct {
	*config.Config
	source      []byte       // the YAML
	certificate *certificate // nil without TLS
	limits      limits
	groupLists  groupLists
}

func loadSettings(options Options) (*settings, error) {
	source, err := readSource(options)
	if err != nil {
		return nil, err
	}
	c, err := config.Parse(cmp.Or(options.ConfigFile, "configuration"), source)
	if err != nil {
		return nil, err
	}
	c.Listen, c.Data = cmp.Or(options.Listen, c.Listen), cmp.Or(options.Data, c.Data)
	files := openFileLimit()
	if c.Cluster != nil {
		files /= 2 // a client that is passed on to another node takes two sockets
	}
	set := &settings{Config: c, source: source, groupLists: groupListsOf(c), limits: fitLimits(c.MaxConnections, files, len(c.Channels))}
	if c.TLS != nil {
		if set.certificate, err = loadCertificate(*c.TLS); err != nil {
			return nil, err
		}
	}
	return set, nil
}

func readSource(options Options) ([]byte, error) {
	switch {
	case options.ConfigFile == "":
		return []byte(options.Config), nil
	case options.Config == "":
		return config.ReadFile(options.ConfigFile)
	default:
		return nil, errors.New("give Options.Config or Options.ConfigFile, not both")
	}
}

// Check reports what Start would find wrong with the options, the configuration
// and its certificate, and returns its warnings. It opens neither the port nor
// the data folder.
func Check(options Options) (warnings []string, err error) {
	set, err := loadSettings(options)
	if err != nil {
		return nil, err
	}
	_, err = listenAddress(set)
	return set.warnings(), err
}

func (set *settings) warnings() (texts []string) {
	for _, warning := range set.Warnings {
		texts = append(texts, warning.Error())
	}
	return texts
}

// Reload reads the configuration and the certificate again, and applies them at
// once. Clients whose credentials no longer count are disconnected. It
// refuses to remove the last user, or a list of who may use a channel or a durable.
// If it returns an error, nothing has changed.
func (s *Server) Reload() error {
	defer s.logQueue.Flush()
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.running.Err() != nil {
		return errors.New("the server is closed")
	}
	set, err := loadSettings(s.options)
	if err == nil {
		old := s.settings.Load()
		set.groupLists.remember(old.groupLists)
		err = cmp.Or(checkWhole(old, set), needsRestart(old, set), checkRestrictions(old, set), checkExposure(set, s.address))
	}
	if err == nil && s.node != nil {
		err = s.node.AwaitFreeNames(s.running, slices.Sorted(maps.Keys(set.Channels)))
	}
	if err == nil {
		err = s.broker.Reconfigure(set.Channels)
	}
	if err != nil {
		s.logger.Error("configuration not reloaded; nothing has changed", "error", err)
		return err
	}
	s.adopt(set)
	if s.node != nil {
		s.node.SetPeers(set.Cluster.Peers)
	}
	s.users.Configure(set.Auth())
	for _, ch := range s.broker.Channels() {
		_ = ch.Change(func(core *channel.Channel) { core.Review(s.users.Review) }) // one that is down has no sessions
	}
	s.logger.Info("configuration reloaded", "channels", len(set.Channels), "users", len(set.Users))
	return nil
}

func (s *Server) adopt(set *settings) {
	s.settings.Store(set)
	s.logLevel.Set(set.Log.Level)
	for _, warning := range set.Warnings {
		s.logger.Warn("doubtful configuration", "warning", warning.Error())
	}
}

// logHandler returns where the log goes from its queue.
func (s *Server) logHandler(set *settings) slog.Handler {
	handling := &slog.HandlerOptions{Level: &s.logLevel}
	switch {
	case s.options.Logger != nil:
		return s.options.Logger.Handler()
	case s.options.LogOutput == nil:
		return slog.DiscardHandler
	case set.Log.JSON:
		return slog.NewJSONHandler(s.options.LogOutput, handling)
	default:
		return slog.NewTextHandler(s.options.LogOutput, handling)
	}
}
