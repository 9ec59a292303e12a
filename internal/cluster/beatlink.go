package cluster

import (
	"context"
	"encoding/json"
	"maps"
	"net"
	"slices"
	"sync"
	"time"
)

// beatSilence ends a link for beats. After a partition, a new one is up sooner than TCP tries again.
const beatSilence = longestDelay

// A beatUpdate is a beat as it travels, in JSON. It has only the copies that differ from
// those of the link's last, and the layout if that does.
type beatUpdate struct {
	beat
	Dropped []string `json:",omitzero"` // channels that are no longer configured
}

func updateBetween(last, next *beat) beatUpdate {
	u := beatUpdate{beat: *next}
	u.Copies = map[string]copyState{}
	for name, c := range next.Copies {
		if before, had := last.Copies[name]; !had || before != c {
			u.Copies[name] = c
		}
	}
	for name := range last.Copies {
		if _, has := next.Copies[name]; !has {
			u.Dropped = append(u.Dropped, name)
		}
	}
	if next.Layout == last.Layout {
		u.Layout = nil
	}
	return u
}

func (u beatUpdate) after(last *beat) *beat {
	b := u.beat
	b.Copies = last.Copies
	if len(u.Copies)+len(u.Dropped) > 0 {
		b.Copies = make(map[string]copyState, len(last.Copies))
		maps.Copy(b.Copies, last.Copies)
		maps.Copy(b.Copies, u.Copies)
		for _, name := range u.Dropped {
			delete(b.Copies, name)
		}
	}
	if b.Layout == nil {
		b.Layout = last.Layout
	}
	return &b
}

// exchangeBeats runs a link until it breaks. Two nodes usually have two, one that each has dialed.
func (n *Node) exchangeBeats(link net.Conn, node string) {
	n.roster.countLink(node, 1)
	ctx, cancel := context.WithCancel(context.Background())
	var sending sync.WaitGroup
	sending.Go(func() { n.sendBeats(ctx, link) })
	n.receiveBeats(link, node)
	n.roster.countLink(node, -1)
	cancel()
	_ = link.SetDeadline(time.Now()) // the caller closes it
	sending.Wait()
}

func (n *Node) sendBeats(ctx context.Context, link net.Conn) {
	out, last := json.NewEncoder(link), new(beat)
	for ctx.Err() == nil {
		beaten := n.beaten.next()
		if b := n.roster.own.Load(); b.Sent != last.Sent {
			if out.Encode(updateBetween(last, b)) != nil {
				return
			}
			last = b
		}
		awaitNews(ctx, beaten)
	}
}

func (n *Node) receiveBeats(link net.Conn, node string) {
	in, last := json.NewDecoder(patientReader{link}), new(beat)
	for {
		var u beatUpdate
		if in.Decode(&u) != nil || u.Node != node {
			return
		}
		b, wasInTouch := u.after(last), n.roster.reaches(node)
		if u.Layout != nil {
			n.roster.adopt(u.Layout)
		}
		n.roster.hear(b)
		awaitsAnswer, replicas := last.Sent == 0 || !wasInTouch && n.roster.reaches(node), *n.replicas.Load()
		for name, c := range u.Copies {
			awaitsAnswer = awaitsAnswer || c.Claim != last.Copies[name].Claim
			if r := replicas[name]; r != nil {
				r.notify()
			}
		}
		if awaitsAnswer {
			n.announce()
		}
		last = b
	}
}

// A patientReader fails only if nothing at all arrives for beatSilence.
type patientReader struct{ link net.Conn }

func (r patientReader) Read(p []byte) (int, error) {
	_ = r.link.SetReadDeadline(time.Now().Add(beatSilence)) // on a closed socket the read fails too
	return r.link.Read(p)
}

// tend keeps a link for beats open to each address, and ends the others when their node is gone.
func (l *links) tend(ctx context.Context) {
	dialing := map[string]context.CancelFunc{}
	for ctx.Err() == nil {
		reshaped, addresses := l.roster.reshaped.next(), l.peers.all(l.roster.layout())
		for _, address := range addresses {
			if dialing[address] == nil {
				ctx, stop := context.WithCancel(ctx)
				dialing[address] = stop
				l.workers.Go(func() { l.keepBeating(ctx, address) })
			}
		}
		for address, stop := range dialing {
			if !slices.Contains(addresses, address) {
				stop()
				delete(dialing, address)
			}
		}
		l.closeUnreachable()
		await(ctx, reshaped, redialEvery)
	}
}

// keepBeating dials an address again and again, and notes which node answers.
func (l *links) keepBeating(ctx context.Context, address string) {
	for ctx.Err() == nil {
		began := time.Now()
		dialing, cancel := context.WithTimeout(ctx, linkTimeout/2)
		conn, found, err := l.connect(dialing, address, "", forBeats)
		cancel()
		if err == nil {
			l.peers.record(address, found)
			disarm := context.AfterFunc(ctx, func() { _ = conn.NetConn().Close() })
			if found.node != l.self {
				l.beats(conn, found.node)
			}
			disarm()
			_ = conn.NetConn().Close()
		}
		if found == (process{l.self, l.roster.run}) {
			return
		}
		pause(ctx, redialEvery-time.Since(began))
	}
}
