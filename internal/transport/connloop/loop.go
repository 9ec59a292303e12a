package connloop

import (
	"runtime"
	"sync"

	"github.com/callsign-mq/callsign/internal/transport/sockio"
)

// A Loop serves a server's connections. The zero value is ready for use.
type Loop struct {
	mu      sync.Mutex
	pollers []*poller // one for every two processors, each opened when first needed
	lastID  uint64
}

// Serve runs handler on input, and calls done after the handler's Closed. It begins on
// the calling goroutine, and returns once the connection has no more need of that.
func (l *Loop) Serve(input Input, handler Handler, done func()) {
	c := &Conn{input: input, handler: handler, done: done}
	c.detach = c.Detach
	c.id, c.poller = l.assign()
	if c.poller != nil {
		c.socket = input.Watch(func() { c.poller.end(c) })
	}
	if c.socket == nil {
		c.poller = nil
	}
	handler.Open(c)
	c.serve()
}

// assign returns no poller if the system has none to give.
func (l *Loop) assign() (id uint64, p *poller) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.pollers == nil {
		l.pollers = make([]*poller, max(1, runtime.GOMAXPROCS(0)/2))
	}
	l.lastID++
	i := l.lastID % uint64(len(l.pollers))
	if l.pollers[i] == nil {
		l.pollers[i] = openPoller()
	}
	return l.lastID, l.pollers[i]
}

// Close stops the loop. Every connection must be done.
func (l *Loop) Close() {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, p := range l.pollers {
		if p != nil {
			p.sockets.interrupt()
			<-p.stopped
			p.sockets.close()
		}
	}
	l.pollers = nil
}

// A poller waits for its share of the connections, and gives them their turns.
type poller struct {
	sockets *socketSet
	stopped chan struct{}

	// The round under way belongs to the goroutine that runs the loop.
	readable []uint64
	jobs     []Job

	guard jobGuard

	mu    sync.Mutex       // no other lock of ours is taken under it
	conns map[uint64]*Conn // those in sockets: idle, or having their turn
}

func openPoller() *poller {
	sockets, err := openSocketSet()
	if err != nil {
		return nil
	}
	p := &poller{sockets: sockets, stopped: make(chan struct{}), conns: map[uint64]*Conn{}}
	p.guard.takeOver = p.run
	p.start()
	return p
}

// start has a new goroutine run the loop, from where the last one left it.
func (p *poller) start() { go p.run() }

func (p *poller) run() {
	for {
		for len(p.readable) > 0 {
			c := p.beginTurn(p.readable[0])
			p.readable = p.readable[1:]
			if c != nil && !c.serve() {
				return
			}
		}
		stillLoop := p.finishRound()
		if !stillLoop {
			return
		}
		var err error
		p.readable, err = p.sockets.wait()
		if err != nil {
			close(p.stopped)
			return
		}
	}
}

// beginTurn returns nil if the connection has ended since it became readable.
func (p *poller) beginTurn(id uint64) *Conn {
	p.mu.Lock()
	defer p.mu.Unlock()
	c := p.conns[id]
	if c != nil {
		c.idle, c.onLoop = false, true
	}
	return c
}

// makeIdle leaves c to the loop. If it reports false, c is still the caller's.
func (p *poller) makeIdle(c *Conn) bool {
	if !c.onLoop {
		sockio.LeaveRuntimePoller(c.socket)
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if c.ended {
		return false
	}
	if !c.onLoop {
		if err := p.sockets.add(c.socket, c.id); err != nil {
			return false
		}
		p.conns[c.id] = c
	}
	c.idle, c.onLoop = true, false
	return true
}

func (p *poller) remove(c *Conn) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.removeLocked(c)
}

func (p *poller) removeLocked(c *Conn) {
	delete(p.conns, c.id)
	p.sockets.remove(c.socket)
}

// end makes sure that a goroutine finds out that c's input has ended.
func (p *poller) end(c *Conn) {
	p.mu.Lock()
	defer p.mu.Unlock()
	c.ended = true
	if c.idle {
		c.idle = false
		p.removeLocked(c)
		go c.serve()
	}
}
