package cluster

import "net/http"

type tunnels struct{}

func openTunnels(any, string, http.Handler) (*tunnels, error) { return nil, nil }
func (*tunnels) keep([]*beat)                                 {}
func (*tunnels) close()                                       {}

func (*Node) tunnelHandler() http.Handler { return nil }
