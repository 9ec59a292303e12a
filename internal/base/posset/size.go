package posset

// CodedBytes returns about how many bytes Code writes, and rather more than less.
func (s *Set) CodedBytes() int64 {
	size := 8 + 2*int64(len(s.tail))
	if s.bits != nil {
		size += int64(s.bits.GetSerializedSizeInBytes())
	}
	return size
}
