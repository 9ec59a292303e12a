package cluster

import (
	"encoding/binary"
	"errors"
	"io"
	"slices"

	"github.com/nats-io/nats.go"
)

const (
	pipeChunkBytes = 256 << 10
	counterBytes   = 8
)

// A pipe is a stream of bytes between two nodes, carried by NATS messages, so that
// it needs no port or secret of its own. NATS keeps messages in order but may drop
// them, so each starts with a counter, and a pipe that misses one breaks. An empty
// message closes it.
type pipe struct {
	*io.PipeReader
	arrivals *io.PipeWriter
	received uint64

	conn        *nats.Conn
	there, here string // subjects
	sent        uint64
	buffer      []byte
}

func newPipe(conn *nats.Conn, here, there string) *pipe {
	p := &pipe{conn: conn, here: here, there: there}
	p.PipeReader, p.arrivals = io.Pipe()
	return p
}

// opensPipe reports whether a message is the first of its pipe.
func opensPipe(data []byte) bool {
	return len(data) >= counterBytes && binary.BigEndian.Uint64(data) == 0
}

// receive waits until the message has been read.
func (p *pipe) receive(data []byte) {
	if len(data) < counterBytes || binary.BigEndian.Uint64(data) != p.received {
		p.arrivals.CloseWithError(errors.New("the link to the other node broke"))
		return
	}
	p.received++
	_, _ = p.arrivals.Write(data[counterBytes:]) // it fails only on a closed pipe
}

// Write is for one goroutine at a time.
func (p *pipe) Write(data []byte) (int, error) {
	for chunk := range slices.Chunk(data, pipeChunkBytes) {
		p.buffer = append(binary.BigEndian.AppendUint64(p.buffer[:0], p.sent), chunk...)
		p.sent++
		if err := p.conn.PublishRequest(p.there, p.here, p.buffer); err != nil {
			return 0, err
		}
	}
	return len(data), nil
}

func (p *pipe) Close() error { return errors.Join(p.PipeReader.Close(), p.conn.Publish(p.there, nil)) }
