package cli

import (
	"errors"
	"fmt"
	"io"
	"sync/atomic"
)

const chunkBytes = 256 << 10

// A readAhead reads its source on another goroutine, so that reading overlaps the
// work, and so that a wait for input can be given up.
type readAhead struct {
	// await receives from the channel, or says why it will not.
	await  func(<-chan chunk) (chunk, error)
	chunks chan chunk
	rest   chunk
	taken  atomic.Int64 // bytes, for the progress bar
}

type chunk struct {
	data []byte
	err  error // what follows the data
}

// startReadAhead reads until stop is closed. A read that is under way then cannot
// be cancelled, so nothing waits for the goroutine.
func startReadAhead(source io.Reader, stop <-chan struct{}, await func(<-chan chunk) (chunk, error)) *readAhead {
	r := &readAhead{await: await, chunks: make(chan chunk)}
	go func() {
		// Taking one chunk shows that the reader is done with the other.
		for buf, other := make([]byte, chunkBytes), make([]byte, chunkBytes); ; buf, other = other, buf {
			n, err := source.Read(buf)
			if err != nil && !errors.Is(err, io.EOF) {
				err = fmt.Errorf("read the input: %w", err)
			}
			select {
			case r.chunks <- chunk{buf[:n], err}:
			case <-stop:
				return
			}
			if err != nil {
				return
			}
		}
	}()
	return r
}

// buffered reports whether Read would return without waiting.
func (r *readAhead) buffered() bool { return len(r.rest.data) > 0 }

func (r *readAhead) Read(p []byte) (int, error) {
	for len(r.rest.data) == 0 {
		if r.rest.err != nil {
			return 0, r.rest.err
		}
		var err error
		if r.rest, err = r.await(r.chunks); err != nil {
			r.rest.err = err
		}
		r.taken.Add(int64(len(r.rest.data)))
	}
	n := copy(p, r.rest.data)
	r.rest.data = r.rest.data[n:]
	return n, nil
}
