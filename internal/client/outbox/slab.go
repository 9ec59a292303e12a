package outbox

import (
	"slices"
	"sync"

	"github.com/callsign-mq/callsign/internal/base/message"
	"github.com/callsign-mq/callsign/internal/transport/wire"
)

// A slab is the memory of successive batches.
type slab struct {
	buf  message.Block
	refs int // batches in the outbox or lent out by Take
}

// Slabs grow with what an outbox holds, since a program may have thousands that each hold little.
var (
	slabSizes = [...]int{1 << 10, 16 << 10, wire.BatchBytes}
	slabs     [len(slabSizes)]sync.Pool
)

// takeSlab returns an empty slab with room for need bytes, for an outbox that holds some already.
func takeSlab(need, held int) *slab {
	if need > wire.BatchBytes {
		return &slab{buf: make(message.Block, 0, need)}
	}
	i, _ := slices.BinarySearch(slabSizes[:], max(need, min(4*held, wire.BatchBytes)))
	if s, ok := slabs[i].Get().(*slab); ok {
		return s
	}
	return &slab{buf: make(message.Block, 0, slabSizes[i])}
}

func (s *slab) recycle() {
	if i, pooled := slices.BinarySearch(slabSizes[:], cap(s.buf)); pooled {
		s.buf = s.buf[:0]
		slabs[i].Put(s)
	}
}
