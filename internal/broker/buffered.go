package broker

import (
	"github.com/callsign-mq/callsign/internal/base/budget"
	"github.com/callsign-mq/callsign/internal/base/message"
)

// buffered accounts for what the Sink has been given since its last Flush. It belongs
// to the session's writer. With no memory to spare, writes are small; only a message
// that is larger than the allowance has to wait for a grant.
type buffered struct {
	budget  *budget.Budget // nil: no bound
	bytes   int
	answers int // how many of the bytes are answers
	loan    budget.Loan
	grant   *budget.Grant
	full    bool // something did not fit
}

// fits reports whether there is memory for more bytes.
func (b *buffered) fits(more int) bool {
	total := b.bytes + more
	need := 2 * total // buffers grow by doubling
	return b.budget == nil || total <= budget.Allowance+b.grant.Bytes() ||
		need <= int(b.loan) || b.loan.Resize(&b.budget.WriteAhead, max(need, flushBytes/2))
}

// add counts as many of chunk's messages as fit, each with overhead, and returns them.
// If that is not all, it returns the size of the next. Growth is what rendering them all adds.
func (b *buffered) add(chunk message.Chunk, overhead, growth int) (head message.Chunk, need int) {
	if size := len(chunk.Messages) + chunk.Count*overhead + growth; b.fits(size) {
		b.bytes += size
		return chunk, 0
	}
	b.full = true
	count := 0
	for rest := chunk.Messages; count < chunk.Count; count++ {
		e, next, _ := rest.Next()
		size := len(rest) - len(next) + overhead
		if growth > 0 {
			size += renderGrowth(&e)
		}
		if !b.fits(size) {
			need = size
			break
		}
		b.bytes, rest = b.bytes+size, next
	}
	head, _ = chunk.Cut(count)
	return head, need
}

// release follows a Flush.
func (b *buffered) release() {
	if b.budget != nil {
		b.loan.Resize(&b.budget.WriteAhead, 0)
	}
	b.grant.Release()
	*b = buffered{budget: b.budget}
}

// A shortage is a session's wait for memory.
type shortage struct {
	parked  []*subQueue   // until there is memory for the next message of the first
	granted *budget.Grant // that memory, until the writer takes it
}

// park sets aside a subQueue whose next message there is no memory for. The session's
// answers and other subQueues go on meanwhile. The caller holds mu.
func (s *Session) park(q *subQueue) {
	if s.short == nil {
		s.short = new(shortage)
	}
	s.short.parked = append(s.short.parked, q)
	if len(s.short.parked) == 1 {
		go s.awaitGrant(q.need)
	}
}

// awaitGrant gives the parked subQueues another turn, once the first can use it.
func (s *Session) awaitGrant(bytes int) {
	grant, _ := s.budget().Output(s.lifetime(), bytes, s) // it fails only if the session has ended
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closed {
		grant.Release()
		return
	}
	s.takeGrant().Release()
	s.ready, *s.short = append(s.short.parked, s.ready...), shortage{granted: grant}
	s.startWriter()
}

// takeGrant returns what awaitGrant has left, or nil. The caller holds mu.
func (s *Session) takeGrant() (grant *budget.Grant) {
	if s.short != nil {
		grant, s.short.granted = s.short.granted, nil
	}
	return grant
}
