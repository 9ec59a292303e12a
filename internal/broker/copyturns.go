package broker

import "context"

// A node copies this many channels at a time, so that many do not take its disk and its
// link from the rest. Small ones do not wait behind large ones.
const (
	largeCopies, smallCopies = 2, 4
	largeCopyBytes           = 64 << 20
)

// copyTurns has an element for each copy under way.
type copyTurns struct{ large, small chan struct{} }

func newCopyTurns() copyTurns {
	return copyTurns{make(chan struct{}, largeCopies), make(chan struct{}, smallCopies)}
}

// AwaitCopyTurn returns once this node may copy a channel of the given size.
func (b *Broker) AwaitCopyTurn(ctx context.Context, bytes int64) (done func(), err error) {
	turns := b.copyTurns.small
	if bytes >= largeCopyBytes {
		turns = b.copyTurns.large
	}
	select {
	case turns <- struct{}{}:
		return func() { <-turns }, nil
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}
