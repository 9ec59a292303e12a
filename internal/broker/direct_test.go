package broker_test

import (
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"

	"github.com/callsign-mq/callsign/internal/base/api"
	"github.com/callsign-mq/callsign/internal/base/message"
	"github.com/callsign-mq/callsign/internal/broker"
	"github.com/callsign-mq/callsign/internal/core/channel"
	"github.com/callsign-mq/callsign/internal/testing/sim"
)

// A directSink notes how each answer to a publish was written. While its socket is
// full, TryFlush fails and Flush blocks.
type directSink struct {
	mu      sync.Mutex
	pending int
	writes  []string
	full    chan struct{} // nil, or closed once there is room
}

func (s *directSink) Messages(broker.Delivery) {}
func (s *directSink) Interrupt()               {}

func (s *directSink) Event(event channel.Event) {
	if e, ok := event.(channel.Published); ok {
		s.pending += e.Count
	}
}

func (s *directSink) TryFlush() bool {
	if s.full == nil {
		s.note("direct")
	}
	return s.full == nil
}

func (s *directSink) Flush() error {
	if s.full != nil && s.pending > 0 {
		<-s.full
	}
	s.note("blocking")
	return nil
}

func (s *directSink) note(how string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.writes, s.pending = append(s.writes, slices.Repeat([]string{how}, s.pending)...), 0
}

func (s *directSink) want(t *testing.T, writes ...string) {
	t.Helper()
	s.mu.Lock()
	defer s.mu.Unlock()
	if !slices.Equal(s.writes, writes) {
		t.Errorf("the answers were written as %q, want %q", s.writes, writes)
	}
}

func (m *machine) logonWith(sink broker.Sink) *broker.Session {
	s := m.Logon("orders", channel.Logon{Protocol: channel.Protocol{Name: "native"}, RunID: channel.NewRunID()}, sink)
	s.Commit()
	synctest.Wait()
	return s
}

func publishCommand(seq channel.Seq) channel.Command {
	return channel.PublishSeq(seq, message.Block(nil).Append([]byte(`{}`)))
}

func TestACommitWritesShortAnswersAndWaitsForNoClient(t *testing.T) {
	simulate(t, persistent(miB, 0), func(t *testing.T, m *machine) {
		stalled, reading := &directSink{full: make(chan struct{})}, &directSink{}
		sessions := []*broker.Session{m.logonWith(stalled), m.logonWith(reading)}
		for seq := range channel.Seq(2) {
			for _, s := range sessions {
				s.Do(publishCommand(seq + 1))
			}
			commit, _ := sessions[0].DeferCommit()
			commit.Start()
			synctest.Wait()
		}
		reading.want(t, "direct", "direct")
		stalled.want(t)
		close(stalled.full)
		synctest.Wait()
		stalled.want(t, "blocking", "blocking")
	})
}

func TestDoWithNoticeGivesNoticeOnlyOfAWait(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		// On a disk that is nearly full, every publish may wait.
		m := &machine{t: t, disk: sim.NewDisk(1, 1024*miB), channels: map[string]broker.ChannelConfig{"orders": persistent(miB, 0)}}
		m.start()
		defer func() { _ = m.Close() }()
		s, notices := m.logonWith(&directSink{}), 0
		s.Do(publishCommand(1)) // the channel is given room
		s.DoWithNotice(publishCommand(2), func() { notices++ })
		if notices != 0 {
			t.Error("a small publish had to wait")
		}
		for _, cmd := range []channel.Command{
			channel.MapCall{Op: 1, Verb: api.MapGet, Map: "m", Key: "k"},
			channel.Request{Op: 2, Body: []byte(`{"pad":"` + strings.Repeat("x", 20*kiB) + `"}`)},
			channel.PublishSeq(3, message.Block(nil).Append(make([]byte, 40*miB))), // more than the channel has been given
		} {
			notices = 0
			s.DoWithNotice(cmd, func() { notices++ })
			if notices != 1 {
				t.Errorf("%d notices for %T", notices, cmd)
			}
		}
	})
}
