package server

import "net/http"

func (s *Server) adminRoutes(*http.ServeMux) {}
