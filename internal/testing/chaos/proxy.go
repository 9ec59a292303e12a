package chaos

import (
	"math/rand/v2"
	"net"
	"sync"
	"testing"
	"time"
)

// A Direction is one way through a Proxy.
type Direction int

// The directions.
const (
	ToTarget Direction = iota
	FromTarget
)

// A Proxy passes TCP connections on loopback through to one address, badly if told to.
type Proxy struct {
	listener net.Listener
	target   string
	workers  sync.WaitGroup

	mu      sync.Mutex
	changed sync.Cond
	stalled [2]bool           // by Direction
	rate    int               // bytes a second; zero for no limit
	busy    [2]time.Time      // until when each Direction's rate is used up
	seeds   *rand.Rand        // nil unless input is to be split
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
func (p *Proxy) Stall() { p.change(func() { p.stalled = [2]bool{true, true} }) }

// StallOneWay is Stall for one direction. The other carries on.
func (p *Proxy) StallOneWay(d Direction) { p.change(func() { p.stalled[d] = true }) }

// Throttle has all connections share a rate in each direction, as on one cable.
// Zero lifts the limit.
func (p *Proxy) Throttle(bytesPerSecond int) { p.change(func() { p.rate = bytesPerSecond }) }

// Split has the bytes of new connections arrive in pieces of any size, with pauses
// between some. The seed fixes the choices, though not how much one read finds.
func (p *Proxy) Split(seed uint64) { p.change(func() { p.seeds = rand.New(rand.NewPCG(seed, 0)) }) }

// Heal ends a Stall. What was held back arrives late.
func (p *Proxy) Heal() { p.change(func() { p.stalled = [2]bool{} }) }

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
func (p *Proxy) await(conn net.Conn, d Direction) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	for p.stalled[d] && p.conns[conn] {
		p.changed.Wait()
	}
	return p.conns[conn]
}

func (p *Proxy) serve(client net.Conn) {
	defer p.adopt(client)()
	if !p.await(client, ToTarget) {
		return
	}
	server, err := net.Dial("tcp", p.target)
	if err != nil {
		return
	}
	defer p.adopt(server)()
	var back sync.WaitGroup
	back.Go(func() { p.pump(client, server, FromTarget) })
	p.pump(server, client, ToTarget)
	back.Wait()
}

func (p *Proxy) pump(to, from net.Conn, d Direction) {
	defer to.Close()
	pieces := p.newSplitter()
	buf := make([]byte, 32<<10)
	for {
		n, err := from.Read(buf)
		if !p.await(from, d) || err != nil {
			return
		}
		time.Sleep(p.reserve(d, n))
		if pieces.write(to, buf[:n]) != nil {
			return
		}
	}
}

// reserve returns how long n bytes must wait for their share of the rate.
func (p *Proxy) reserve(d Direction, n int) time.Duration {
	const burst = 5 * time.Millisecond // makes up for sleeps that last too long
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.rate == 0 {
		return 0
	}
	if earliest := time.Now().Add(-burst); p.busy[d].Before(earliest) {
		p.busy[d] = earliest
	}
	p.busy[d] = p.busy[d].Add(time.Duration(n) * time.Second / time.Duration(p.rate))
	return time.Until(p.busy[d])
}

// A splitter writes in pieces or, without a source of choices, all at once.
type splitter struct{ choices *rand.Rand }

func (p *Proxy) newSplitter() splitter {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.seeds == nil {
		return splitter{}
	}
	return splitter{rand.New(rand.NewPCG(p.seeds.Uint64(), p.seeds.Uint64()))}
}

// write leaves most input whole, so that a piece can follow a run of quick exchanges.
func (s splitter) write(to net.Conn, data []byte) error {
	const segmentBytes = 1448 // of TCP over Ethernet
	for s.choices != nil && len(data) > 1 && s.choices.IntN(8) == 0 {
		sizes := [...]int{1, 1 + s.choices.IntN(16), segmentBytes, 1 + s.choices.IntN(len(data)), len(data) - 1}
		n := min(sizes[s.choices.IntN(len(sizes))], len(data)-1)
		if _, err := to.Write(data[:n]); err != nil {
			return err
		}
		data = data[n:]
		time.Sleep([...]time.Duration{0, 100 * time.Microsecond, 2 * time.Millisecond, 20 * time.Millisecond}[s.choices.IntN(4)])
	}
	_, err := to.Write(data)
	return err
}
