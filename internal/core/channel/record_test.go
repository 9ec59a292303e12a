package channel

import (
	"bytes"
	"errors"
	"maps"
	"testing"

	"github.com/callsign-mq/callsign/internal/base/fault"
	"github.com/callsign-mq/callsign/internal/base/message"
)

func TestNewerRecordsAreToldFromDamage(t *testing.T) {
	clock := byte(kindClocked)
	for name, test := range map[string]struct {
		records []byte
		want    error
	}{
		"format 1":              {[]byte{clock, 5, clock, 6}, nil},
		"format 2":              {[]byte{0, clock, 1, 5, clock, 1, 6}, nil},
		"a new kind":            {[]byte{0, 99, 1, 5}, fault.Unsupported},
		"a new field":           {[]byte{0, clock, 2, 5, 1}, fault.Unsupported},
		"no kind of format 1":   {[]byte{99, 5}, fault.Damaged},
		"a length past the end": {[]byte{0, clock, 2, 5}, fault.Damaged},
		"a field cut short":     {[]byte{0, clock, 0}, fault.Damaged},
	} {
		c := New(Env{})
		err := c.Apply(message.Batch{Index: 1, Chunk: message.Chunk{First: 1}, Records: test.records})
		if !errors.Is(err, test.want) || err == nil && c.uptime != 6 {
			t.Errorf("%s: got %v and an uptime of %d, want %v", name, err, c.uptime, test.want)
		}
	}
}

func TestNewerCheckpointIsNotDamage(t *testing.T) {
	r := eventfulRig(t)
	for _, key := range []string{string(prefixTotals), string(idKey(prefixDurable, r.durable("work").ID))} {
		store := maps.Clone(r.saved)
		store[key] = append(bytes.Clone(store[key]), 1)
		if err := r.quietChannel(store).Load(); !errors.Is(err, fault.Unsupported) {
			t.Errorf("with a new field in %q: %v", key, err)
		}
	}
}
