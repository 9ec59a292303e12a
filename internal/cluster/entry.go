package cluster

import (
	"fmt"

	"github.com/callsign-mq/callsign/internal/channel"
	"github.com/callsign-mq/callsign/internal/codec"
	"github.com/callsign-mq/callsign/internal/message"
)

const entryVersion = 1

// An entry is one message of a channel's stream: a batch, and the term of the batch
// that it was written after.
//
//	version  after  index  first  count  time  messages  records
type entry struct {
	version uint8
	after   channel.Term
	batch   message.Batch
}

func (e *entry) fields(c *codec.Coder) {
	if codec.Uint(c, &e.version); e.version != entryVersion {
		c.Fail()
	}
	codec.Uint(c, &e.after)
	codec.Uint(c, &e.batch.Index)
	codec.Uint(c, &e.batch.First)
	codec.Uint(c, &e.batch.Count)
	codec.Uint(c, &e.batch.Time)
	codec.Bytes(c, &e.batch.Messages)
	codec.Bytes(c, &e.batch.Records)
}

func appendEntry(buf []byte, after channel.Term, b message.Batch) []byte {
	out := codec.Encoder(buf)
	(&entry{entryVersion, after, b}).fields(out)
	return out.Buffer()
}

// decodeEntry returns an entry that refers to data.
func decodeEntry(data []byte) (e entry, err error) {
	in := codec.Decoder(data)
	if e.fields(in); in.Err() != nil {
		return e, fmt.Errorf("a replicated batch of format %d cannot be read; are all nodes of one release? %w", e.version, in.Err())
	}
	return e, nil
}
