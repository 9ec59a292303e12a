package chaos

import (
	"net"
	"sync"
	"testing"
)

// A Proxy passes TCP connections on loopback through to one address, badly if told to.
type Proxy struct {
	listener net.Listener
	target   string
	workers  sync.WaitGroup

	mu      sync.Mutex
	changed sync.Cond
	stalled bool
	conns   map[net.Conn]bool // nil once the test has ended
}

// NewProxy starts a proxy, which ends with the test.
func NewProxy(t testing.TB, target string) *Proxy {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	p := &Proxy{listener: listener, target: target, conns: map[net.Conn]bool{}}
	p.changed.L = &p.mu
	p.workers.Go(func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			p.workers.Go(func() { p.serve(client) })
		}
	})
	t.Cleanup(func() {
		_ = listener.Close()
		p.change(func() { p.closeAll(); p.conns = nil })
		p.workers.Wait()
	})
	return p
}

// Addr returns the address that clients connect to.
func (p *Proxy) Addr() string { return p.listener.Addr().String() }

// Cut closes every connection and drops what is on its way. New ones are taken.
func (p *Proxy) Cut() { p.change(p.closeAll) }

// Stall lets nothing through until Heal, on old connections or new ones. Neither
// side learns that the other has closed.
func (p *Proxy) Stall() { p.change(func() { p.stalled = true }) }

// Heal ends a Stall. What was held back arrives late.
func (p *Proxy) Heal() { p.change(func() { p.stalled = false }) }

func (p *Proxy) change(change func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	change()
	p.changed.Broadcast()
}

func (p *Proxy) closeAll() {
	for conn := range p.conns {
		_ = conn.Close()
	}
	clear(p.conns)
}

// adopt puts conn within reach of Cut, until the result is called.
func (p *Proxy) adopt(conn net.Conn) (release func()) {
	p.change(func() {
		if p.conns != nil {
			p.conns[conn] = true
		}
	})
	return func() {
		_ = conn.Close()
		p.change(func() { delete(p.conns, conn) })
	}
}

// await waits out a stall, and reports whether conn is still there.
func (p *Proxy) await(conn net.Conn) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	for p.stalled && p.conns[conn] {
		p.changed.Wait()
	}
	return p.conns[conn]
}

func (p *Proxy) serve(client net.Conn) {
	defer p.adopt(client)()
	if !p.await(client) {
		return
	}
	server, err := net.Dial("tcp", p.target)
	if err != nil {
		return
	}
	defer p.adopt(server)()
	var back sync.WaitGroup
	back.Go(func() { p.pump(client, server) })
	p.pump(server, client)
	back.Wait()
}

func (p *Proxy) pump(to, from net.Conn) {
	defer to.Close()
	buf := make([]byte, 32<<10)
	for {
		n, err := from.Read(buf)
		if !p.await(from) || err != nil {
			return
		}
		if _, err := to.Write(buf[:n]); err != nil {
			return
		}
	}
}
