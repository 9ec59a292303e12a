package wsconn

import (
	"math/bits"
	"sync"
	"unsafe"
)

// Buffers come in powers of two up to 1 MiB, and then in steps, since the largest
// messages are just over a power of two. Still larger ones are left to the collector.
const (
	minBufferShift = 10
	minBufferBytes = 1 << minBufferShift
	stepsFromShift = 20
	stepsFromBytes = 1 << stepsFromShift
	stepBytes      = 256 << 10
	maxBufferBytes = 8 << 20
)

// pools hold pointers to first bytes, because putting a slice in would allocate.
var pools [stepsFromShift + (maxBufferBytes-stepsFromBytes)/stepBytes + 1]sync.Pool

// bufferBytes returns the size of the buffer that getBuffer has for n bytes.
func bufferBytes(n int) int {
	if n > stepsFromBytes && n <= maxBufferBytes {
		return (n + stepBytes - 1) / stepBytes * stepBytes
	}
	return 1 << bits.Len(uint(max(n, minBufferBytes)-1))
}

// poolFor returns the pool of the largest buffers that are no larger than size.
func poolFor(size int) *sync.Pool {
	if size > stepsFromBytes {
		return &pools[stepsFromShift+(size-stepsFromBytes)/stepBytes]
	}
	return &pools[bits.Len(uint(size))-1]
}

// getBuffer returns an empty buffer with room for n bytes.
func getBuffer(n int) []byte {
	size := bufferBytes(n)
	if size <= maxBufferBytes {
		if first, ok := poolFor(size).Get().(*byte); ok {
			return unsafe.Slice(first, size)[:0]
		}
	}
	return make([]byte, 0, size)
}

// putBuffer takes back any buffer, also one that append has grown.
func putBuffer(b []byte) {
	if cap(b) >= minBufferBytes && cap(b) <= maxBufferBytes {
		poolFor(cap(b)).Put(unsafe.SliceData(b))
	}
}

// growBuffer returns b's bytes in a buffer with room for n more.
func growBuffer(b []byte, n int) []byte {
	if cap(b)-len(b) >= n {
		return b
	}
	return moveBuffer(b, len(b)+n)
}

// moveBuffer returns b's bytes in another buffer, with room for size bytes.
func moveBuffer(b []byte, size int) []byte {
	moved := append(getBuffer(size), b...)
	putBuffer(b)
	return moved
}
