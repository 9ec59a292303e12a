package native

import (
	"fmt"

	"github.com/callsign-mq/callsign/internal/base/budget"
	"github.com/callsign-mq/callsign/internal/base/fault"
	"github.com/callsign-mq/callsign/internal/base/message"
	"github.com/callsign-mq/callsign/internal/broker"
	"github.com/callsign-mq/callsign/internal/core/channel"
	"github.com/callsign-mq/callsign/internal/edge"
	"github.com/callsign-mq/callsign/internal/transport/wire"
	"github.com/callsign-mq/callsign/internal/transport/wsconn"
)

const (
	// packBytes is the size of a frame in which small chunks are gathered.
	packBytes = 32 << 10
	// chunkOverhead is more than a frame's type and a chunk's fields can take.
	chunkOverhead = 64
	// keptRunBytes bounds the memory for senders that a connection keeps between chunks.
	keptRunBytes = 1 << 10
)

// A sink is the writing half of one client.
type sink struct {
	socket *wsconn.Conn
	out    wsconn.Writer
	times  edge.Heartbeat

	chunkFrame wire.Type // as the logon has chosen
	runs       []byte    // memory for a chunk's senders

	// open is a frame of chunks that has been begun and takes more chunks, up to
	// the length openEnd. It is nil if there is none.
	open    []byte
	openEnd int
}

func newSink(socket *wsconn.Conn, times edge.Heartbeat) sink {
	return sink{socket: socket, out: *socket.NewWriter(), times: times, chunkFrame: wire.TypeMessages}
}

// Event implements broker.Sink.
func (s *sink) Event(event channel.Event) {
	switch e := event.(type) {
	case channel.Closed:
		s.hangUp(e.Err)
	case channel.Published:
		memory := takeScratch()
		defer memory.release()
		memory.published = wire.Published(e)
		s.sendWith(&memory.codec, &memory.published)
	default:
		s.send(s.toFrame(event))
	}
}

func (s *sink) toFrame(event channel.Event) wire.Frame {
	switch e := event.(type) {
	case channel.Welcome:
		return &wire.Welcome{
			Name: e.Name, Resumed: e.Resumed, LastSeq: uint64(e.LastSeq), Writer: e.Writer, Epoch: e.Epoch,
			Heartbeat: s.times.Interval, Timeout: s.times.Timeout, Revision: wire.Revision,
		}
	case channel.Result:
		return &wire.Result{Op: uint64(e.Op), Body: e.Body, Err: e.Err, Envelope: e.Envelope, Sender: s.shown(e.Sender)}
	case channel.Subscribed:
		return &wire.Subscribed{
			Sub: uint32(e.Sub), Durable: e.Durable, DurableType: e.Type, Created: e.Created, After: e.After,
			Warning: e.Warning, Key: e.Key, Rewinds: e.Rewinds, Matcher: e.Matcher, Err: e.Err,
		}
	case channel.Committed:
		return &wire.Result{Op: uint64(e.Op), Err: e.Err}
	case channel.Blocked:
		return &wire.Blocked{Sub: uint32(e.Sub), Positions: e.Positions}
	case channel.Left:
		return &wire.Left{Sub: uint32(e.Sub), Err: e.Err}
	case channel.Ended:
		return &wire.Ended{Sub: uint32(e.Sub), Err: e.Err}
	case channel.SnapshotEnd:
		return &wire.SnapshotEnd{Sub: uint32(e.Sub)}
	case channel.Gap:
		mark := wire.GapMark{Durable: uint64(e.Mark.Durable), Total: e.Mark.Total}
		return &wire.Gap{Sub: uint32(e.Sub), Dropped: e.Dropped, Deleted: e.Deleted, Mark: mark}
	case channel.Progress:
		return &wire.Progress{Sub: uint32(e.Sub), Position: e.Position}
	case channel.Probe:
		return &wire.Probe{Sub: uint32(e.Sub)}
	}
	panic(fmt.Sprintf("native: no frame for the event %T", event))
}

// shown keeps a reply to a client that knows only JSON within the frame that its rendering may fill.
func (s *sink) shown(sender message.Sender) message.Sender {
	if s.chunkFrame == wire.TypeMessages {
		return message.Sender{}
	}
	return sender
}

func (s *sink) send(f wire.Frame) {
	memory := takeScratch()
	defer memory.release()
	s.sendWith(&memory.codec, f)
}

func (s *sink) sendWith(codec *wire.Codec, f wire.Frame) {
	s.endMessages()
	s.out.End(codec.Append(s.out.Begin(wsconn.Binary, chunkOverhead), f))
}

// Messages implements broker.Sink.
func (s *sink) Messages(d broker.Delivery) {
	chunk := wire.Chunk{Sub: uint32(d.Sub), Chunk: d.Chunk, Deliveries: d.Deliveries}
	chunk.Senders = message.Senders{}
	if s.chunkFrame == wire.TypeWholeMessages {
		// The runs of neighbours stay behind, as the client may have no right to know them.
		chunk.Senders.Runs = d.Senders.AppendRuns(s.runs[:0], d.Range())
		if cap(chunk.Senders.Runs) <= keptRunBytes {
			s.runs = chunk.Senders.Runs
		}
	}
	size := chunkOverhead + len(chunk.Messages) + len(chunk.Senders.Runs)
	if size > wire.MaxFrameBytes && d.Count > 1 {
		head, tail := d, d
		head.Chunk, tail.Chunk = d.Cut(d.Count / 2)
		s.Messages(head)
		s.Messages(tail)
		return
	}
	if s.open == nil || len(s.open)+size > s.openEnd {
		s.endMessages()
		room := max(size, packBytes)
		s.open = s.out.Begin(wsconn.Binary, room)
		s.openEnd = len(s.open) + room
		s.open = append(s.open, byte(s.chunkFrame))
	}
	s.open = wire.AppendChunk(s.open, s.chunkFrame, &chunk)
}

func (s *sink) endMessages() {
	if s.open != nil {
		s.out.End(s.open)
		s.open = nil
	}
}

// Flush implements broker.Sink.
func (s *sink) Flush() error {
	s.endMessages()
	return s.out.Flush()
}

// TryFlush implements broker.DirectSink.
func (s *sink) TryFlush() bool { return s.out.TryFlush() }

// Interrupt implements broker.Sink.
func (s *sink) Interrupt() { s.socket.Interrupt() }

// Budget implements broker.MeteredSink.
func (s *sink) Budget() *budget.Budget { return s.socket.Budget() }

// Flow implements broker.MeteredSink.
func (s *sink) Flow() budget.Flow { return s.socket.Outflow() }

// Overhead implements broker.MeteredSink. Messages are sent as they are stored.
func (s *sink) Overhead(channel.SubID) int { return 0 }

// hangUp tells the client why, if it still listens, and closes the socket.
func (s *sink) hangUp(cause *fault.Error) {
	s.socket.Interrupt()
	s.send(&wire.Closed{Err: cause})
	_ = s.Flush() // The cause is on record, and there is nobody else to tell.
	s.socket.Close(edge.CloseStatus(cause), cause.Error())
}
