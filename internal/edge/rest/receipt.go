package rest

import (
	"cmp"
	"encoding/base64"
	"encoding/binary"
	"hash/crc32"
	"iter"
	"slices"
	"strings"

	"github.com/callsign-mq/callsign/internal/base/api"
	"github.com/callsign-mq/callsign/internal/base/codec"
	"github.com/callsign-mq/callsign/internal/base/fault"
	"github.com/callsign-mq/callsign/internal/base/limit"
	"github.com/callsign-mq/callsign/internal/base/message"
	"github.com/callsign-mq/callsign/internal/core/channel"
)

// A receipt names messages, and perhaps the gap, of one fetch. It holds all that is needed
// to acknowledge them, so it is good after a restart and on any node. It is no
// secret and grants nothing: its bearer logs on and subscribes like any other.
//
// Its text has a checksum, so that a mistyped receipt settles no other messages:
//
//	of a fetch     base64(fields crc)
//	of a message   base64(fields crc) "." base64(position deliveries crc)
//
// A message's starts with a receipt that has no positions, which is the same for the whole
// fetch and so is encoded and parsed once. Its last checksum covers both parts.
type receipt struct {
	source
	epoch     message.Epoch // each channel has its own
	positions message.Ranges
	gap       channel.GapMark // zero for none
	rewinds   uint64          // the durable's; a rewind makes earlier receipts void

	fetch  fetchID // zero if the server keeps nothing about the fetch
	shared bool    // the durable is a shared one
	// itemized says that the fetch gave each message a receipt of its own.
	itemized bool
	repeats  []repeat // of the positions, those that are not on their first delivery

	ofMessages bool // it was put together from the receipts of messages; not encoded
}

// A source is the part of a request that leads to a durable.
type source struct {
	name, durable string
	typ           api.DurableType
}

// A repeat is messages that a shared durable has delivered equally often.
type repeat struct {
	deliveries int
	positions  message.Ranges
}

func (r *receipt) fields(c *codec.Coder) {
	codec.String(c, &r.name)
	codec.String(c, &r.durable)
	codec.String(c, &r.typ)
	codec.Uint(c, &r.epoch)
	r.positions.Code(c)
	extended := r.fetch != 0 || r.rewinds != 0
	if c.Decoding() && c.More() || r.gap != (channel.GapMark{}) || extended {
		codec.Uint(c, &r.gap.Durable)
		codec.Uint(c, &r.gap.Total)
	}
	if c.Decoding() && c.More() || extended {
		codec.Uint(c, &r.rewinds)
		codec.Uint(c, &r.fetch)
		codec.Bool(c, &r.shared)
		codec.Bool(c, &r.itemized)
		codec.List(c, &r.repeats, func(again *repeat) {
			codec.Uint(c, &again.deliveries)
			again.positions.Code(c)
		})
	}
}

func (r *receipt) empty() bool { return len(r.positions) == 0 && r.gap == channel.GapMark{} }

// add adds messages that have been delivered so often.
func (r *receipt) add(positions message.Range, deliveries int) {
	r.positions = r.positions.Add(positions)
	if deliveries <= 1 {
		return
	}
	i, found := slices.BinarySearchFunc(r.repeats, deliveries, func(again repeat, n int) int { return cmp.Compare(again.deliveries, n) })
	if !found {
		r.repeats = slices.Insert(r.repeats, i, repeat{deliveries: deliveries})
	}
	r.repeats[i].positions = r.repeats[i].positions.Add(positions)
}

// byDeliveries yields r's positions by how often a shared durable had delivered them.
func (r *receipt) byDeliveries() iter.Seq2[int, message.Ranges] {
	return func(yield func(int, message.Ranges) bool) {
		first := slices.Clone(r.positions)
		for _, again := range r.repeats {
			var repeated message.Ranges
			first, repeated = first.Remove(again.positions)
			if len(repeated) > 0 && !yield(again.deliveries, repeated) {
				return
			}
		}
		if len(first) > 0 {
			yield(1, first)
		}
	}
}

// String returns the receipt of a fetch.
func (r *receipt) String() string {
	c := codec.Encoder(nil)
	r.fields(c)
	return base64.RawURLEncoding.EncodeToString(binary.LittleEndian.AppendUint32(c.Buffer(), crc32.ChecksumIEEE(c.Buffer())))
}

// A receiptPrefix is how the receipts of one fetch's messages start.
type receiptPrefix struct {
	text     string
	checksum uint32
	scratch  [2*binary.MaxVarintLen64 + crc32.Size]byte
}

func newReceiptPrefix(text string) *receiptPrefix {
	return &receiptPrefix{text: text, checksum: crc32.ChecksumIEEE([]byte(text))}
}

// appendReceipt appends the receipt of a message.
func (p *receiptPrefix) appendReceipt(buf []byte, position message.Position, deliveries int) []byte {
	tail := binary.AppendUvarint(binary.AppendUvarint(p.scratch[:0], uint64(position)), uint64(deliveries))
	tail = binary.LittleEndian.AppendUint32(tail, crc32.Update(p.checksum, crc32.IEEETable, tail))
	return base64.RawURLEncoding.AppendEncode(append(append(buf, p.text...), '.'), tail)
}

// parseTail reads what follows the dot in a message's receipt.
func (p *receiptPrefix) parseTail(text string) (m fetchedMessage, ok bool) {
	if base64.RawURLEncoding.DecodedLen(len(text)) > len(p.scratch) {
		return m, false
	}
	size, err := base64.RawURLEncoding.Strict().Decode(p.scratch[:], []byte(text))
	if err != nil || size < crc32.Size {
		return m, false
	}
	data, checksum := p.scratch[:size-crc32.Size], binary.LittleEndian.Uint32(p.scratch[size-crc32.Size:])
	c := codec.Decoder(data)
	codec.Uint(c, &m.position)
	codec.Uint(c, &m.deliveries)
	const maxPosition = 1 << 62
	return m, c.Err() == nil && m.position > 0 && m.position < maxPosition && checksum == crc32.Update(p.checksum, crc32.IEEETable, data)
}

type fetchedMessage struct {
	position   message.Position
	deliveries int
}

// parseReceipts returns one receipt for each of a fetch, and one for each fetch's messages.
func parseReceipts(texts []string) ([]*receipt, *fault.Error) {
	type group struct {
		*receipt
		prefix   *receiptPrefix
		messages []fetchedMessage
	}
	var receipts []*receipt
	groups := map[string]*group{}
	var g *group
	for _, text := range texts {
		head, tail, ofMessage := strings.Cut(text, ".")
		if g == nil || g.prefix.text != head {
			g = groups[head]
		}
		if g == nil {
			if len(groups) == maxFetchesPerCall {
				return nil, fault.New(fault.Limit, "the receipts of one call may be from %d fetches", maxFetchesPerCall)
			}
			r, ok := parseReceipt(head)
			if !ok {
				return nil, notAReceipt(text)
			}
			g = &group{receipt: r, prefix: newReceiptPrefix(head)}
			groups[head], receipts = g, append(receipts, r)
		}
		if ofMessage == !g.empty() {
			return nil, notAReceipt(text)
		}
		if ofMessage {
			m, ok := g.prefix.parseTail(tail)
			if !ok {
				return nil, notAReceipt(text)
			}
			g.messages, g.ofMessages = append(g.messages, m), true
		}
	}
	for _, g := range groups {
		slices.SortFunc(g.messages, func(a, b fetchedMessage) int { return cmp.Compare(a.position, b.position) })
		for _, m := range g.messages {
			g.add(message.Range{From: m.position, To: m.position + 1}, m.deliveries)
		}
	}
	return receipts, nil
}

// maxFetchesPerCall bounds the fetches that one call's receipts are from.
const maxFetchesPerCall = 1000

var errTooManyReceipts = fault.New(fault.Limit, "a call may have %d receipts", limit.Window)

func parseReceipt(text string) (r *receipt, ok bool) {
	r = new(receipt)
	data, _ := base64.RawURLEncoding.DecodeString(text) // whatever is wrong fails the comparison
	c := codec.Decoder(data[:max(len(data)-crc32.Size, 0)])
	r.fields(c)
	return r, c.Err() == nil && r.String() == text
}

func notAReceipt(text string) *fault.Error {
	return fault.New(fault.BadRequest, "%.100q is not the receipt of a fetch or of a message", text)
}
