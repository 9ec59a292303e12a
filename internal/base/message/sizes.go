package message

// CutEqual splits off the first message, and some or all of those that follow it with the same size.
// It returns that size, of the body and the envelope, and their count, which is zero if b
// does not start with a whole entry.
func (b Block) CutEqual() (size, count int, rest Block) {
	e, rest, ok := b.Next()
	if !ok {
		return 0, 0, b
	}
	size = len(e.Body) + len(e.Envelope)
	stride := len(b) - len(rest)
	// The bytes before the envelope give the size. The first, middle and last are all of up to three.
	last := stride - size - 1
	if last > 2 {
		return size, 1, rest
	}
	at, middle := 0, last/2
	for ; at+stride <= len(b) && b[at] == b[0] && b[at+middle] == b[middle] && b[at+last] == b[last]; at += stride {
		count++
	}
	return size, count, b[at:]
}
