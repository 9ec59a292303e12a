package sim

import (
	"slices"
	"strings"
	"time"

	"github.com/callsign-mq/callsign/internal/base/api"
	"github.com/callsign-mq/callsign/internal/base/fault"
	"github.com/callsign-mq/callsign/internal/base/message"
	"github.com/callsign-mq/callsign/internal/core/channel"
	"github.com/callsign-mq/callsign/internal/testing/history"
)

// A subscriber acknowledges out of order, and now and then has that confirmed.
// Without a durable it replays, and resumes after its bookmark.
type subscriber struct {
	*client
	feed   *history.Feed
	call   channel.Call
	window int  // if zero, it varies
	idle   bool // it acknowledges next to nothing during the storm
	// releases has it give some messages back during the storm, and with failsForGood
	// it gives its first message back for ever.
	releases, failsForGood bool

	reader   *history.Reader
	epoch    message.Epoch
	sub      channel.SubID
	refused  bool // its last subscribe found no room
	peeking  bool // it acknowledges nothing on this subscription
	acksGaps bool // its acknowledgements of messages count for no notice
	poison   history.ID
	held     []delivery
	gaps     []channel.Gap
	// What a Sync would confirm, and what each one that has been sent will.
	unconfirmed []func()
	syncing     map[channel.Op][]func()
	lastOp      channel.Op
}

type delivery struct {
	id history.ID
	at message.Position
}

func (s *subscriber) dialing() {}

func (s *subscriber) subscribe() {
	if s.call.From.Kind != api.FromBookmark {
		s.reader = s.feed.Reader()
	}
	s.sub, s.held, s.gaps, s.unconfirmed, s.syncing = s.sub+1, nil, nil, nil, map[channel.Op][]func(){}
	s.refused, s.peeking = false, s.call.Durable != "" && s.sometimes(8)
	s.acksGaps = s.rand.IntN(2) == 0
	window := s.window
	if window == 0 {
		window = pick(s.rand, 20, 1000)
	}
	s.send(channel.Subscribe{Sub: s.sub, Call: s.call, Window: window, AcksGaps: s.acksGaps})
}

func reported(g channel.Gap) history.Gap {
	return history.Gap{Durable: uint64(g.Mark.Durable), Total: g.Mark.Total, Dropped: g.Dropped, Deleted: g.Deleted != ""}
}

func (s *subscriber) receive(r Received) {
	switch e := r.Event.(type) {
	case nil:
		if r.Sub == s.sub {
			s.delivered(r)
		}
	case channel.Gap:
		if e.Sub == s.sub {
			s.reader.Gap(reported(e))
			s.gaps = append(s.gaps, e)
		}
	case channel.Welcome:
		s.epoch = e.Epoch
		s.subscribe()
	case channel.Subscribed:
		if e.Err != nil {
			s.ended(e.Err)
		} else {
			s.feed.Created()
		}
	case channel.Ended:
		s.ended(e.Err)
	case channel.Result:
		for _, confirmed := range s.syncing[e.Op] {
			confirmed()
		}
	}
}

func (s *subscriber) delivered(r Received) {
	id := s.reader.Delivered(r.Body, r.Position)
	s.held = append(s.held, delivery{id, r.Position})
	if s.failsForGood && s.poison == 0 {
		s.poison = id
	}
	if s.call.Durable == "" {
		s.call.From = channel.From{Kind: api.FromBookmark, Bookmark: message.Bookmark{Epoch: s.epoch, Position: r.Position}}
	}
}

func (s *subscriber) ended(err *fault.Error) {
	switch {
	case err.Code == fault.HistoryGone && s.call.Durable == "":
		s.call.From = channel.From{Kind: api.FromStart}
	case err.Code == fault.Full:
		s.refused = true
		return
	case !strings.Contains(err.Reason, "input/output error"):
		s.fail("the subscription of %q ended: %w", s.logon.Name, err)
		return
	}
	s.subscribe()
}

func (s *subscriber) act() {
	if s.refused {
		s.subscribe()
		return
	}
	if s.peeking && !s.calm.Load() {
		return
	}
	commands := slices.Concat(s.releaseSome(), s.acknowledgeSome(), s.acknowledgeGap())
	if s.call.Durable != "" && s.call.Type != api.LastValue && len(s.unconfirmed) > 0 && !s.sometimes(2) {
		s.lastOp++
		s.syncing[s.lastOp], s.unconfirmed = s.unconfirmed, nil
		commands = append(commands, channel.Sync{Op: s.lastOp})
	}
	s.send(commands...)
}

func (s *subscriber) releaseSome() (commands []channel.Command) {
	s.held = slices.DeleteFunc(s.held, func(d delivery) bool {
		poison := s.failsForGood && d.id == s.poison
		if !poison && (!s.releases || !s.sometimes(10)) {
			return false
		}
		release := channel.Release{Sub: s.sub, Positions: message.Ranges{}.AddOne(d.at)}
		wait := channel.DefaultRetry.First * 3 / 4 // the least, after jitter
		if !poison && s.rand.IntN(2) == 0 {
			wait = time.Duration(s.rand.IntN(150)) * beat
			release.Delay = &wait
		}
		commands, s.unconfirmed = append(commands, release), append(s.unconfirmed, s.reader.Releasing(d.id, wait))
		return true
	})
	return commands
}

func (s *subscriber) acknowledgeSome() []channel.Command {
	var positions message.Ranges
	var ids []history.ID
	s.held = slices.DeleteFunc(s.held, func(d delivery) bool {
		if s.sometimes(4) || s.idle && !s.calm.Load() && s.rand.IntN(20) > 0 {
			return false
		}
		s.reader.Acknowledging(d.id)
		if !s.acksGaps {
			s.reader.AcknowledgingGapsBefore(d.id)
		}
		positions, ids = positions.AddOne(d.at), append(ids, d.id)
		return true
	})
	if reader := s.reader; len(ids) > 0 {
		s.unconfirmed = append(s.unconfirmed, func() { reader.Confirmed(ids) })
	}
	return []channel.Command{channel.Ack{Sub: s.sub, Positions: positions}}
}

// acknowledgeGap often leaves notices to the acknowledgement of a later message.
func (s *subscriber) acknowledgeGap() []channel.Command {
	if len(s.gaps) == 0 || s.sometimes(2) {
		return nil
	}
	i := len(s.gaps) - 1
	if s.sometimes(2) {
		i = s.rand.IntN(len(s.gaps))
	}
	gap := s.gaps[i]
	s.gaps, s.unconfirmed = s.gaps[i+1:], append(s.unconfirmed, s.reader.AcknowledgingGap(reported(gap)))
	return []channel.Command{channel.AckGap{Sub: s.sub, Mark: gap.Mark}}
}

// A meddler is another user's program with two bugs, of which neither may cost anybody
// a message: it acknowledges what it was never given, and deletes the durable as it leaves.
type meddler struct {
	*client
	call channel.Call
	sub  channel.SubID
}

func (*meddler) dialing()         {}
func (*meddler) receive(Received) {}

func (m *meddler) act() {
	m.sub++
	m.send(
		channel.Subscribe{Sub: m.sub, Call: m.call, Window: 1, Paused: true, MustExist: true},
		channel.Ack{Sub: m.sub, Positions: message.Ranges{{From: 1, To: 1 << 40}}},
		channel.Leave{Sub: m.sub, Delete: true},
	)
}
