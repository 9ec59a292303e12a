package callsign

import (
	"bytes"
	"time"

	"github.com/callsign-mq/callsign/internal/base/fault"
	"github.com/callsign-mq/callsign/internal/client/receiver"
	"github.com/callsign-mq/callsign/internal/transport/wire"
)

// readLoop takes the server's frames until the connection ends, and returns why.
func (l *link) readLoop() (err error) {
	l.lease.reading.Lock() // for good, but while it is lent
	l.client.mu.Lock()
	defer l.client.mu.Unlock()
	for err == nil {
		if err = l.readFrame(); err == nil {
			err = l.lendReading()
		}
	}
	return err
}

// readFrame needs the client's lock, and gives it up while it reads.
func (l *link) readFrame() error {
	l.client.mu.Unlock()
	_, data, err := l.conn.ReadWithProgress(l.stillReceiving)
	if err == nil && wire.TypeOf(data).HasChunks() {
		// The program may keep its messages for ever. Unlike Clone, this clears no spare capacity.
		own := make([]byte, len(data))
		copy(own, data)
		data = own
	}
	l.client.mu.Lock()
	if err != nil {
		return disconnected(err)
	}
	defer l.wakeWriter()
	return l.receive(data)
}

// receivingEvery is how often the server hears that a slow link is still delivering.
const receivingEvery = 250 * time.Millisecond

// stillReceiving keeps the time that messages spend on the link from counting as the program's.
func (l *link) stillReceiving() {
	if time.Since(l.toldReceiving) < receivingEvery || l.client.oldServer.Load() {
		return
	}
	l.toldReceiving = time.Now()
	l.client.mu.Lock()
	defer l.client.mu.Unlock()
	for _, s := range l.subs {
		if s.durableType == Shared {
			s.update((*receiver.Receiver).StillReceiving)
		}
	}
	l.wakeWriter()
}

func (l *link) receive(data []byte) error {
	switch t := wire.TypeOf(data); {
	case t.HasChunks():
		return l.receiveMessages(data)
	case t == wire.TypePublished:
		if err := l.decoder.Decode(data, &l.published); err != nil {
			return err
		}
		return l.client.published(&l.published)
	case t == wire.TypeHeartbeat || !t.Known():
		return nil
	}
	frame, err := wire.Decode(data)
	if err != nil {
		return err
	}
	switch f := frame.(type) {
	case *wire.Closed:
		return f.Err
	case *wire.Result:
		l.receiveResult(f)
	case *wire.Subscribed:
		if f.Err != nil {
			return l.endSubscription(f.Sub, f.Err)
		}
		if s := l.subs[f.Sub]; s != nil {
			s.subscribed(f)
		}
	case *wire.Left:
		return l.endSubscription(f.Sub, cause(f.Err))
	case *wire.Ended:
		return l.endSubscription(f.Sub, f.Err)
	case *wire.SnapshotEnd:
		l.subs[f.Sub].update((*receiver.Receiver).SnapshotEnd)
	case *wire.Probe:
		l.subs[f.Sub].update((*receiver.Receiver).Probe)
	case *wire.Gap:
		l.subs[f.Sub].update(func(r *receiver.Receiver) { r.Gap(f) })
	case *wire.Blocked:
		l.subs[f.Sub].update(func(r *receiver.Receiver) { r.Blocked(f.Positions) })
	case *wire.Progress:
		l.subs[f.Sub].update(func(r *receiver.Receiver) { r.Progress(f.Position) })
	default:
		return fault.New(fault.Protocol, "the server sent %s", frame.Type())
	}
	return nil
}

func (l *link) receiveMessages(data []byte) error {
	for chunk, err := range wire.Chunks(data) {
		if err != nil {
			return err
		}
		l.subs[chunk.Sub].update(func(r *receiver.Receiver) { r.Chunk(chunk.Chunk, chunk.Deliveries) })
	}
	return nil
}

func (l *link) receiveResult(r *wire.Result) {
	for _, s := range l.confirms[r.Op] {
		s.update((*receiver.Receiver).Confirmed)
	}
	delete(l.confirms, r.Op)
	if s := l.commits[r.Op]; s != nil {
		delete(l.commits, r.Op)
		s.committed(r)
	}
	if call := l.client.calls[r.Op]; call != nil {
		delete(l.client.calls, r.Op)
		r.Body, r.Envelope = bytes.Clone(r.Body), bytes.Clone(r.Envelope)
		call.result = r
		close(call.done)
	}
}

// endSubscription ends a subscription, unless a new connection may cure the cause.
func (l *link) endSubscription(id uint32, why error) error {
	if retryable(why) {
		return why
	}
	if s := l.subs[id]; s != nil {
		delete(l.subs, id)
		s.end(why)
	}
	return nil
}
