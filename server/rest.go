package server

import "net/http"

func (s *Server) restRoutes(*http.ServeMux) {}
