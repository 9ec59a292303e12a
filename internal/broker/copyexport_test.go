package broker

// CompactAll ends the active segment, and removes all that may be.
func (ch *Channel) CompactAll() error {
	stored := ch.engine.Load().storage.(*diskStorage)
	stored.upkeep.roll()
	return stored.checkpointAndCompact()
}
