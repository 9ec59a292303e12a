package server

import "cmp"

// TB is the part of testing.TB that StartTest needs, so that programs which embed
// a server do not link package testing.
type TB interface {
	Helper()
	TempDir() string
	Cleanup(func())
	Fatalf(format string, args ...any)
	Errorf(format string, args ...any)
}

// StartTest starts a server with the default channels, on a free loopback port
// and an empty data folder. It is closed when the test ends.
func StartTest(t TB) *Server {
	t.Helper()
	return StartTestWith(t, Options{})
}

// StartTestWith is StartTest with options. To test a restart, close the server and
// start another with the same Data, and its Addr as Listen.
func StartTestWith(t TB, options Options) *Server {
	t.Helper()
	options.Listen = cmp.Or(options.Listen, "127.0.0.1:0")
	if options.Data == "" {
		options.Data = t.TempDir()
	}
	s, err := Start(options)
	if err != nil {
		t.Fatalf("start the Callsign server: %v", err)
	}
	t.Cleanup(func() {
		if err := s.Close(); err != nil {
			t.Errorf("close the Callsign server: %v", err)
		}
	})
	return s
}
