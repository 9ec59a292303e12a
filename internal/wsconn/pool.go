package wsconn

import (
	"math/bits"
	"sync"
	"unsafe"
)

// Buffers come in powers of two. Larger ones are left to the collector.
const (
	minBufferShift = 10
	maxBufferShift = 23
	minBufferBytes = 1 << minBufferShift
)

// pools hold pointers to first bytes, because putting a slice in would allocate.
var pools [maxBufferShift + 1]sync.Pool

// getBuffer returns an empty buffer with room for n bytes.
func getBuffer(n int) []byte {
	shift := bits.Len(uint(max(n, minBufferBytes) - 1))
	if shift <= maxBufferShift {
		if first, ok := pools[shift].Get().(*byte); ok {
			return unsafe.Slice(first, 1<<shift)[:0]
		}
	}
	return make([]byte, 0, 1<<shift)
}

// putBuffer takes back any buffer, also one that append has grown.
func putBuffer(b []byte) {
	if shift := bits.Len(uint(cap(b))) - 1; shift >= minBufferShift && shift <= maxBufferShift {
		pools[shift].Put(unsafe.SliceData(b))
	}
}

// growBuffer returns b's bytes in a buffer with room for n more.
func growBuffer(b []byte, n int) []byte {
	if cap(b)-len(b) >= n {
		return b
	}
	grown := append(getBuffer(len(b)+n), b...)
	putBuffer(b)
	return grown
}
