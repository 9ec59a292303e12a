package native

import (
	"math"
	"time"

	"github.com/callsign-mq/callsign/internal/base/api"
	"github.com/callsign-mq/callsign/internal/base/fault"
	"github.com/callsign-mq/callsign/internal/core/channel"
	"github.com/callsign-mq/callsign/internal/transport/wire"
)

// handle passes one frame on to the session. An error ends the connection.
func (c *connection) handle(frame []byte) error {
	switch wire.TypeOf(frame) {
	case wire.TypeHeartbeat:
		return nil
	case wire.TypePublish:
		return c.handlePublish(frame)
	case wire.TypeAck:
		return c.handleAck(frame)
	}
	f, err := wire.Decode(frame)
	if err != nil {
		return err
	}
	switch f := f.(type) {
	case *wire.Goodbye:
		return saidGoodbye()
	case *wire.Subscribe:
		return c.subscribe(f)
	case *wire.Renew:
		return c.renew(f)
	}
	command, err := toCommand(f)
	if err == nil {
		c.session.Do(command)
	}
	return err
}

func (c *connection) handlePublish(frame []byte) error {
	s := takeScratch()
	defer s.release()
	if err := s.codec.Decode(frame, &s.publish); err != nil {
		return err
	}
	s.command = channel.PublishSeq(channel.Seq(s.publish.First), s.publish.Messages)
	c.session.Do(&s.command)
	return nil
}

func (c *connection) handleAck(frame []byte) error {
	s := takeScratch()
	defer s.release()
	ack := &s.ack
	if err := s.codec.Decode(frame, ack); err != nil {
		return err
	}
	if ack.Sub == 0 || ack.Sub > c.lastSub {
		return fault.New(fault.Protocol, "Ack names subscription %d, which was never made", ack.Sub)
	}
	if len(ack.Positions) > 0 {
		c.session.Do(channel.Ack{Sub: channel.SubID(ack.Sub), Positions: ack.Positions})
	}
	c.credit(ack.Sub, ack.Credit)
	return nil
}

func (c *connection) credit(sub uint32, bytes int) {
	if bytes > 0 {
		c.session.Credit(channel.SubID(sub), min(bytes, math.MaxInt32))
	}
}

func (c *connection) subscribe(f *wire.Subscribe) error {
	// Rising numbers are never reused, and it takes no memory to know that.
	if f.Sub <= c.lastSub {
		return fault.New(fault.Protocol, "subscription number %d must be higher than %d", f.Sub, c.lastSub)
	}
	c.lastSub = f.Sub
	from := channel.From{Kind: f.From, Time: time.UnixMicro(f.Time), Bookmark: f.Bookmark}
	c.credit(f.Sub, f.Credit)
	c.session.Do(channel.Subscribe{
		Sub: channel.SubID(f.Sub),
		Call: channel.Call{
			Durable: f.Durable, Type: f.DurableType, Key: f.Key, Matcher: f.Matcher, From: from, Where: f.Where, Conflate: f.Conflate,
		},
		Window: f.Window, NotOwned: f.NotOwned, AcksGaps: f.AcksGaps, Serial: f.Serial,
	})
	return nil
}

// toCommand translates the frames that need nothing from the connection.
func toCommand(frame wire.Frame) (channel.Command, error) {
	switch f := frame.(type) {
	case *wire.Confirm:
		return channel.AckRefusal{}, nil
	case *wire.Release:
		release := channel.Release{Sub: channel.SubID(f.Sub), Positions: f.Positions, Unseen: f.Unseen, Reason: f.Reason}
		if f.HasDelay {
			release.Delay = &f.Delay
		}
		return release, nil
	case *wire.Reject:
		return channel.Reject{Sub: channel.SubID(f.Sub), Positions: f.Positions, Reason: f.Reason}, nil
	case *wire.Working:
		return channel.Working{Sub: channel.SubID(f.Sub), Positions: f.Positions}, nil
	case *wire.Transaction:
		return toTransaction(f), nil
	case *wire.AckGap:
		mark := channel.GapMark{Durable: channel.DurableID(f.Mark.Durable), Total: f.Mark.Total}
		return channel.AckGap{Sub: channel.SubID(f.Sub), Mark: mark}, nil
	case *wire.SetWindow:
		return channel.SetWindow{Sub: channel.SubID(f.Sub), Window: f.Window}, nil
	case *wire.Ready:
		return channel.Ready{Sub: channel.SubID(f.Sub)}, nil
	case *wire.Leave:
		return channel.Leave{Sub: channel.SubID(f.Sub), Delete: f.Delete, Exact: f.Exact, Seen: f.Seen}, nil
	case *wire.Unsubscribe:
		return channel.Unsubscribe{Op: channel.Op(f.Op), Durable: f.Durable, Type: f.DurableType}, nil
	case *wire.Sync:
		return channel.Sync{Op: channel.Op(f.Op)}, nil
	case *wire.Request:
		return channel.Request{Op: channel.Op(f.Op), Body: f.Body, Envelope: orNil(f.Envelope)}, nil
	case *wire.Reply:
		return channel.Reply{Op: channel.Op(f.Op), To: f.To, Body: f.Body, Envelope: orNil(f.Envelope)}, nil
	case *wire.MapList:
		return channel.MapList{Op: channel.Op(f.Op), Map: f.Map, Prefix: f.Prefix, From: f.From, Limit: f.Limit}, nil
	case *wire.MapCall:
		if f.Verb < api.MapGet || f.Verb > api.MapDestroy {
			return nil, fault.New(fault.Protocol, "unknown map verb %d", f.Verb)
		}
		return channel.MapCall{Op: channel.Op(f.Op), Verb: f.Verb, Map: f.Map, Key: f.Key, Value: f.Value}, nil
	}
	return nil, fault.New(fault.Protocol, "a client that is logged on cannot send %s", frame.Type())
}

func toTransaction(f *wire.Transaction) channel.Transaction {
	t := channel.Transaction{Op: channel.Op(f.Op), After: channel.Op(f.After), Messages: f.Messages}
	for _, ack := range f.Acks {
		t.Acks = append(t.Acks, channel.TransactionAck{Sub: channel.SubID(ack.Sub), Positions: ack.Positions})
	}
	for _, change := range f.Changes {
		t.Changes = append(t.Changes, channel.MapChange(change))
	}
	return t
}

// orNil returns nil for an empty envelope, which marks a plain message.
func orNil(envelope []byte) []byte {
	if len(envelope) == 0 {
		return nil
	}
	return envelope
}
