package outbox

import (
	"testing"

	"github.com/callsign-mq/callsign/internal/base/message"
	"github.com/callsign-mq/callsign/internal/testing/testkit"
	"github.com/callsign-mq/callsign/internal/transport/wire"
)

func TestAnOutboxTakesMemoryInProportionToWhatItHolds(t *testing.T) {
	o, e := New(1, 8<<20), &message.Entry{Body: []byte(testkit.Padded(100))}
	for seq := range uint64(5000) {
		testkit.Value(o.Add(seq+1, e))
		taken := 0
		for _, b := range o.batches {
			taken += cap(b.slab.buf)
		}
		if taken > 40*o.bytes {
			t.Fatalf("%d bytes are taken for %d", taken, o.bytes)
		}
	}
	testkit.Equal(t, "the size of a busy outbox's slab", cap(o.open.buf), wire.BatchBytes)
}
