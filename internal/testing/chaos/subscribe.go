package chaos

import (
	"context"
	"errors"
	"os"
	"slices"
	"sync/atomic"
	"time"

	"github.com/callsign-mq/callsign"
	"github.com/callsign-mq/callsign/internal/base/message"
	"github.com/callsign-mq/callsign/internal/testing/eftltest"
	"github.com/callsign-mq/callsign/internal/testing/history"
)

// A subscriber is a program that is run again and again under one name. It uses
// eFTL if it has a call, and replays if it has no options either.
type subscriber struct {
	*Workload
	name     string
	feed     *history.Feed
	options  []callsign.SubscribeOption
	call     *eftltest.Call
	confirms bool

	subscribed atomic.Bool
	reader     *history.Reader
	bookmark   callsign.Bookmark // of a replay, which keeps its reader while it has one
}

func (s *subscriber) run() {
	for s.ctx.Err() == nil {
		if s.bookmark == (callsign.Bookmark{}) {
			s.reader = s.feed.Reader()
		}
		var err error
		if s.call != nil {
			err = s.runEFTL()
		} else {
			err = s.withClient(s.name, s.runNative)
		}
		if errors.Is(err, callsign.ErrHistoryGone) && s.options == nil {
			s.bookmark, err = callsign.Bookmark{}, nil
		}
		s.conclude(s.name, err)
	}
}

func (s *subscriber) attached() {
	s.feed.Created()
	s.subscribed.Store(true)
}

func (s *subscriber) runNative(c *callsign.Client) error {
	options := append(slices.Clone(s.options), callsign.Acks(callsign.AckClient))
	if s.bookmark != (callsign.Bookmark{}) {
		options = append(options, callsign.FromBookmark(s.bookmark))
	} else if s.options == nil {
		options = append(options, callsign.FromStart())
	}
	sub, err := c.Subscribe(s.ctx, options...)
	if err != nil {
		return err
	}
	s.attached()

	life, cancel := context.WithTimeout(s.ctx, around(s.Lifetime))
	defer cancel()
	var acked []history.ID
	for m, err := range sub.Messages(life) {
		if errors.Is(err, context.DeadlineExceeded) {
			break
		} else if err != nil {
			return err
		}
		if s.options == nil {
			s.bookmark = m.Bookmark()
		}
		if Deposited(m.Body) {
			m.Ack()
			if s.options == nil { // the history would take its position for a gap
				s.reader = s.feed.Reader()
			}
			continue
		}
		id := s.reader.Delivered(m.Body, m.Bookmark().Position)
		m.Ack()
		if !s.confirms {
			continue
		}
		acked = append(acked, id)
		if len(acked) >= 20 && sub.Buffered() == 0 {
			if err := sub.Sync(s.ctx); err != nil {
				return err
			}
			s.reader.Confirmed(acked)
			acked = nil
		}
	}
	return nil
}

// runEFTL ends as a killed program does, with no goodbye.
func (s *subscriber) runEFTL() error {
	c := newEFTLClient(s.name)
	defer c.Drop()
	if err := s.redial(c, nil); err != nil {
		return err
	}
	call := *s.call
	call.Ack = "client"
	_, err := c.Subscribe(call)
	if err == nil {
		s.attached()
	}
	for end := time.Now().Add(around(s.Lifetime)); time.Now().Before(end) && s.ctx.Err() == nil; {
		if err != nil && !errors.Is(err, os.ErrDeadlineExceeded) {
			if err := s.redial(c, err); err != nil {
				return err
			}
		}
		var e eftltest.Event
		e, err = c.NextWithin(200 * time.Millisecond)
		if err == nil {
			if !Deposited(e.Body) {
				s.reader.Delivered(e.Body, message.Position(e.StoreID))
			}
			err = c.Ack(e)
		}
	}
	return nil
}
