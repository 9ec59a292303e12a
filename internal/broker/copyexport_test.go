package broker

// CompactAll ends the active segment, and removes all that may be.
func (ch *Channel) CompactAll() error {
	stored := ch.engine.Load().storage.(*diskStorage)
	stored.upkeep.roll()
	return stored.checkpointAndCompact()
}

// Checkpoint saves the state, and leaves the active segment as it is.
func (ch *Channel) Checkpoint() error { return ch.engine.Load().storage.checkpointAndCompact() }

// CheckpointIndex returns the last batch that the saved state has.
func (ch *Channel) CheckpointIndex() uint64 {
	return ch.engine.Load().storage.(*diskStorage).upkeep.state.Index()
}
