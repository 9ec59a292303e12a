//go:build unix

package console_test

import (
	"syscall"
	"testing"

	"github.com/callsign-mq/callsign/internal/testing/testproc"
)

func TestAFrozenServerIsNoticedAndBlamesNoClient(t *testing.T) {
	needFull(t)
	srv := testproc.StartServer(t, "heartbeats: {native: {interval: 500ms, timeout: 2s}}")
	srv.Client("sub", "--name", "desk").Start(t)
	b := openBrowser(t, "http://"+srv.Addr+"/#/channel/clients")
	b.see("tr", "desk", "online")

	srv.Signal(syscall.SIGSTOP)
	b.refresh()
	b.await(`/has not answered for ([4-9]|\d\d)s/.test(document.querySelector('main[data-stale] .trouble')?.textContent)`)
	b.photograph("frozen")
	srv.Signal(syscall.SIGCONT)

	b.visit("Disconnects")
	b.see("tr", "desk", "unavailable", "the server itself did not run")
	b.miss("tr", "timed out")
	b.visit("Overview")
	b.see(".notice", "The server did not run for")

	srv.Stop()
	srv.Start()
	b = openBrowser(t, "http://"+srv.Addr+"/#/channel/disconnects")
	b.see("tr", "desk", "the server is stopping")
	b.see("tr", "desk", "unavailable", "the server itself did not run")
}
