package server

import (
	"net/http"

	"github.com/callsign-mq/callsign/internal/edge/rest"
)

// restRoutes takes every path that no other route has, since any first step may
// be a channel's name.
func (s *Server) restRoutes(mux *http.ServeMux) { mux.Handle("/", rest.Handler(s.env)) }
