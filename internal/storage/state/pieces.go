package state

// Piece returns one of Export's pieces, and the key from which the next begins, which is
// nil after the last. The first begins from nil.
func (s *Snapshot) Piece(from []byte) (piece, next []byte, err error) {
	if len(from) == 0 {
		from = firstKey
	}
	return s.piece(from)
}
