package message

import "github.com/callsign-mq/callsign/internal/base/codec"

// A Sender is who published a message. It is empty for one that was stored in format 1.
type Sender struct{ Name, User string }

// Senders has the senders of consecutive messages, once for each run:
//
//	count name user  count name user ...
//
// It knows the position at which it starts, so it stays right when a Chunk is cut.
type Senders struct {
	First Position
	Runs  []byte
}

// A run is some consecutive messages from one sender. It aliases its Senders.
type run struct {
	count      int
	name, user []byte
}

func (r *run) fields(c *codec.Coder) {
	codec.Uint(c, &r.count)
	codec.Bytes(c, &r.name)
	codec.Bytes(c, &r.user)
}

// Append adds the next count messages.
func (s Senders) Append(count int, from Sender) Senders {
	out := codec.Encoder(s.Runs)
	codec.Uint(out, &count)
	codec.String(out, &from.Name)
	codec.String(out, &from.User)
	return Senders{s.First, out.Buffer()}
}

// From returns s without the runs that end before p.
func (s Senders) From(p Position) Senders {
	for in := codec.Decoder(s.Runs); len(s.Runs) > 0; {
		var r run
		r.fields(in)
		if in.Err() != nil || s.First+Position(r.count) > p {
			break
		}
		s = Senders{s.First + Position(r.count), in.Buffer()}
	}
	return s
}

// Of returns the sender of the message at a position.
func (s Senders) Of(p Position) Sender {
	var r run
	if p >= s.First {
		r.fields(codec.Decoder(s.From(p).Runs))
	}
	return Sender{string(r.name), string(r.user)}
}

// AppendRuns adds to buf the Runs of a Senders that has just the positions of within.
func (s Senders) AppendRuns(buf []byte, within Range) []byte {
	s = s.From(within.From)
	in, out := codec.Decoder(s.Runs), codec.Encoder(buf)
	for next := s.First; next < within.To && len(in.Buffer()) > 0; {
		var r run
		r.fields(in)
		end := next + Position(r.count)
		if in.Err() != nil || end < next {
			break
		}
		r.count, next = int(min(end, within.To)-max(next, within.From)), end
		r.fields(out)
	}
	return out.Buffer()
}
