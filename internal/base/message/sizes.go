package message

import "encoding/binary"

// CutEqual splits off the first message, and the plain ones that follow it with the same size.
// It returns that size, of the body and the envelope, and their count, which is zero if b
// does not start with a whole entry.
func (b Block) CutEqual() (size, count int, rest Block) {
	head, n := binary.Uvarint(b)
	if n <= 0 || n > 2 || head&(flagRequest|flagEnvelope) != 0 {
		e, rest, ok := b.Next()
		if !ok {
			return 0, 0, b
		}
		return len(e.Body) + len(e.Envelope), 1, rest
	}
	size = int(head >> flagBits)
	at, stride := 0, n+size
	for ; at+stride <= len(b) && b[at] == b[0] && b[at+n-1] == b[n-1]; at += stride {
		count++
	}
	return size, count, b[at:]
}
