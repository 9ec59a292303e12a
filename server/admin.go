package server

import (
	"net/http"

	"github.com/callsign-mq/callsign/internal/ops/admin"
	"github.com/callsign-mq/callsign/internal/ops/console"
	"github.com/callsign-mq/callsign/internal/ops/metrics"
	"github.com/callsign-mq/callsign/internal/ops/monitor"
)

// adminRoutes adds the admin API, the metrics and the console.
func (s *Server) adminRoutes(mux *http.ServeMux) {
	var cluster admin.Cluster
	if s.node != nil {
		cluster = s.node
	}
	console.Register(mux)
	m := monitor.New(s.broker)
	s.background.Go(func() { m.Run(s.running) })
	s.background.Go(func() { s.broker.WatchForFreezes(s.running) })
	admin.Register(mux, admin.Options{
		Broker: s.broker, Monitor: m, Cluster: cluster, Metrics: metrics.Handler(s.broker, m, cluster),
		Logger: s.logger, Env: s.env, Auth: s.users, Reload: s.reloadWithWarnings,
	})
}

func (s *Server) reloadWithWarnings() ([]string, error) {
	err := s.Reload()
	return s.settings.Load().warnings(), err
}
