package outbox

import (
	"errors"
	"fmt"
	"os"

	"github.com/callsign-mq/callsign/internal/codec"
	"github.com/callsign-mq/callsign/internal/fault"
	"github.com/callsign-mq/callsign/internal/limit"
	"github.com/callsign-mq/callsign/internal/mapfile"
)

// An outbox file is a mapfile.Header, whose extra is coded by codeExtra, and a
// ring. What is rare (opening, a refusal, renumbering) replaces the whole file.
const magic = "callsign outbox 1\n"

type file struct {
	*mapfile.File
	path  string
	owner Owner
	ring  ring
}

// An Owner is who may use a file: one name, and while messages wait, on one channel.
type Owner struct{ Name, Channel string }

// Open returns an Outbox that keeps its messages in the file at path as well,
// with all that an earlier run left there. A new file takes id.
//
// If records are damaged, as the loss of power can leave them, Open keeps the
// sound ones before them and fails with fault.Damaged. The next Open succeeds.
func Open(path string, owner Owner, id uint64, maxBytes int) (*Outbox, error) {
	locked, content, err := mapfile.Lock(path)
	if err != nil {
		return nil, fmt.Errorf("outbox file %q: %w", path, err)
	}
	o := New(id, maxBytes)
	whole, err := o.load(content, owner)
	if err == nil && !whole {
		err = os.WriteFile(path+".damaged", content, 0o600)
	}
	if err != nil {
		return nil, errors.Join(fmt.Errorf("outbox file %q: %w", path, err), locked.Close())
	}
	o.file = &file{File: locked, path: path, owner: owner}
	if err := o.save(); err != nil {
		return nil, err
	}
	if !whole {
		return nil, errors.Join(fault.New(fault.Damaged,
			"outbox file %q has lost what followed its first %d waiting messages; the original is in %q; connect again to go on",
			path, o.counts.Waiting, path+".damaged"), o.Close())
	}
	return o, nil
}

// load fills the outbox from a file's content, and reports whether all was sound.
func (o *Outbox) load(content []byte, owner Owner) (whole bool, err error) {
	if len(content) == 0 {
		return true, nil
	}
	extra, body, err := mapfile.Decode(content, magic, owner.Name)
	if err != nil {
		return false, err
	}
	c := codec.Decoder(extra)
	var channel string
	if o.codeExtra(c, &channel); c.Err() != nil {
		return false, fault.New(fault.Damaged, "its header cannot be read; move the file away to start afresh")
	}
	if len(body) <= marksBytes {
		return false, nil
	}
	r := openRing(body)
	messages, whole := r.messages()
	if channel != owner.Channel && (len(messages) > 0 || o.refusal != nil) {
		return false, fmt.Errorf("%w: it holds messages for the channel %q, not %q", mapfile.ErrForeign, channel, owner.Channel)
	}
	for _, m := range messages {
		o.push(m.Seq, m.Body, false)
	}
	return whole, nil
}

func (o *Outbox) codeExtra(c *codec.Coder, channel *string) {
	codec.String(c, channel)
	codec.Uint(c, &o.id)
	refused := o.refusal != nil
	if codec.Bool(c, &refused); !refused {
		return
	}
	if c.Decoding() {
		o.refusal = new(Refusal)
	}
	codec.Uint(c, &o.refusal.Seq)
	codec.Uint(c, &o.refusal.Err.Code)
	codec.String(c, &o.refusal.Err.Reason)
	codec.List(c, &o.refusal.Unstored, func(m *Message) {
		codec.Uint(c, &m.Seq)
		codec.Bytes(c, &m.Body)
	})
}

// encode returns a whole file with a ring of ringBytes.
func (o *Outbox) encode(owner Owner, ringBytes int) []byte {
	c := codec.Encoder(nil)
	o.codeExtra(c, &owner.Channel)
	content := mapfile.Header{Magic: magic, Name: owner.Name, Extra: c.Buffer()}.Encode(ringBytes)
	r := openRing(content[len(content)-ringBytes:])
	for m, repeat := range o.all() {
		if !repeat {
			r.add(m.Seq, m.Body)
		}
	}
	return content
}

// save replaces the file, if there is one. After an error the outbox has none.
func (o *Outbox) save() error {
	f := o.file
	if f == nil {
		return nil
	}
	ringBytes := marksBytes + max(o.maxBytes, o.bytes, recordBytes(limit.MessageBytes))
	mapped, err := f.Replace(o.encode(f.owner, ringBytes))
	if err != nil {
		return errors.Join(fmt.Errorf("outbox file %q: %w", f.path, err), o.Close())
	}
	f.ring = openRing(mapped[len(mapped)-ringBytes:])
	return nil
}

// Close syncs and unlocks the file, if there is one. What waits stays in it.
func (o *Outbox) Close() error {
	f := o.file
	if f == nil {
		return nil
	}
	o.file = nil
	if err := f.Close(); err != nil {
		return fmt.Errorf("outbox file %q: %w", f.path, err)
	}
	return nil
}
