package rest

import (
	"encoding/base64"
	"encoding/binary"
	"hash/crc32"

	"github.com/callsign-mq/callsign/internal/base/codec"
	"github.com/callsign-mq/callsign/internal/base/fault"
	"github.com/callsign-mq/callsign/internal/base/message"
	"github.com/callsign-mq/callsign/internal/core/channel"
)

// A receipt names the messages and the gap of one fetch. It holds all that is needed
// to acknowledge them, so it is good after a restart and on any node. It is no
// secret and grants nothing: its bearer logs on and subscribes like any other.
type receipt struct {
	source
	epoch     message.Epoch // each channel has its own
	positions message.Ranges
	gap       channel.GapMark // zero for none
}

// A source is the part of a request that leads to a durable.
type source struct {
	name, durable string
	typ           channel.Type
}

func (r *receipt) fields(c *codec.Coder) {
	codec.String(c, &r.name)
	codec.String(c, &r.durable)
	codec.String(c, &r.typ)
	codec.Uint(c, &r.epoch)
	r.positions.Code(c)
	if c.Decoding() && c.More() || r.gap != (channel.GapMark{}) {
		codec.Uint(c, &r.gap.Durable)
		codec.Uint(c, &r.gap.Total)
	}
}

func (r *receipt) empty() bool { return len(r.positions) == 0 && r.gap == channel.GapMark{} }

// acknowledge returns the commands that settle r, of which the last has a Result.
func (r *receipt) acknowledge() []channel.Command {
	return []channel.Command{ack(r.positions), channel.AckGap{Sub: theSub, Mark: r.gap}, channel.Sync{}}
}

// String has a checksum, so that a mistyped receipt settles no other messages.
func (r *receipt) String() string {
	c := codec.Encoder(nil)
	r.fields(c)
	return base64.RawURLEncoding.EncodeToString(binary.LittleEndian.AppendUint32(c.Buffer(), crc32.ChecksumIEEE(c.Buffer())))
}

func parseReceipt(text string) (*receipt, *fault.Error) {
	var r receipt
	data, _ := base64.RawURLEncoding.DecodeString(text) // whatever is wrong fails the comparison
	c := codec.Decoder(data[:max(len(data)-crc32.Size, 0)])
	r.fields(c)
	if c.Err() != nil || r.String() != text {
		return nil, fault.New(fault.BadRequest, "%.40q is not the receipt of a fetch", text)
	}
	return &r, nil
}

func (r *receipt) checkEpoch(w channel.Welcome) *fault.Error {
	if r.epoch != w.Epoch {
		return fault.New(fault.BadBookmark, "the receipt is from another channel, or from before this one was restored; fetch again")
	}
	return nil
}
