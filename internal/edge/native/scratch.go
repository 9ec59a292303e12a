package native

import (
	"sync"

	"github.com/callsign-mq/callsign/internal/core/channel"
	"github.com/callsign-mq/callsign/internal/transport/wire"
)

// A scratch is memory in which the frames that come in numbers are decoded and encoded.
// Connections share them, so that neither a frame nor an idle connection costs any.
type scratch struct {
	codec     wire.Codec
	publish   wire.Publish
	command   channel.Publish
	ack       wire.Ack
	published wire.Published
}

var scratches = sync.Pool{New: func() any { return new(scratch) }}

func takeScratch() *scratch { return scratches.Get().(*scratch) }

func (s *scratch) release() {
	*s = scratch{} // or it would pin a read buffer
	scratches.Put(s)
}
