package outbox

import (
	"encoding/binary"

	"github.com/callsign-mq/callsign/internal/base/message"
	"github.com/callsign-mq/callsign/internal/client/mapfile"
)

// A Mark is the highest number that the program has reason to think stored, and the
// epoch of the log that had it. A server that has a lower number has lost messages.
// The file keeps it for the next run, as two little-endian numbers of 8 bytes.
type Mark struct {
	Seq   uint64
	Epoch message.Epoch
}

const markBytes = 16

func readMark(b []byte) Mark {
	return Mark{Seq: binary.LittleEndian.Uint64(b), Epoch: message.Epoch(binary.LittleEndian.Uint64(b[8:]))}
}

func (m Mark) store(b []byte) {
	mapfile.Store(b, m.Seq)
	mapfile.Store(b[8:], uint64(m.Epoch))
}

// Mark returns the mark, which is an earlier run's until a server has answered.
func (o *Outbox) Mark() Mark { return o.mark }

// SetMark replaces the mark. Only this lowers it, so a loss is found again after a
// restart for as long as the program has not been told of it.
func (o *Outbox) SetMark(m Mark) {
	o.mark = m
	_ = o.saveMark() // the next outcome and Close try again, and Close reports a failure
}

// saveMark leaves a stale file alone. That may still have refused messages as
// waiting, and only the old mark keeps a restart from sending them.
func (o *Outbox) saveMark() error {
	f := o.file
	if f == nil || f.mark == nil || f.stale {
		return nil
	}
	return mapfile.Write(func() { o.mark.store(f.mark) })
}
