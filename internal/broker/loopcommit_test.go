package broker_test

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/callsign-mq/callsign/internal/base/message"
	"github.com/callsign-mq/callsign/internal/broker"
	"github.com/callsign-mq/callsign/internal/core/channel"
	"github.com/callsign-mq/callsign/internal/testing/testkit"
)

// A loopClient is a session that a connection loop serves.
type loopClient struct {
	*broker.Session
	sink directSink
	last channel.Seq
}

func (m *machine) loopClients(n int) []*loopClient {
	clients := make([]*loopClient, n)
	for i := range clients {
		clients[i] = &loopClient{}
		clients[i].Session = m.logonWith(&clients[i].sink)
	}
	return clients
}

func (c *loopClient) publish() {
	c.last++
	c.DoWithNotice(publishCommand(c.last), func() {})
}

func (c *loopClient) answered() bool {
	c.sink.mu.Lock()
	defer c.sink.mu.Unlock()
	return len(c.sink.writes) == int(c.last)
}

// endRound does what a loop does after the clients' turns.
func endRound(t *testing.T, clients ...*loopClient) {
	t.Helper()
	commits := map[broker.DeferredCommit]bool{}
	for _, c := range clients {
		if commit, deferred := c.DeferCommit(); deferred {
			commits[commit] = true
		}
	}
	testkit.Equal(t, "commits of one channel's round", len(commits), 1)
	for commit := range commits {
		commit.Run()
	}
}

// publishRound reports whether the clients have their answers at the end of one round.
func publishRound(t *testing.T, clients ...*loopClient) (answered bool) {
	t.Helper()
	for _, c := range clients {
		c.publish()
	}
	endRound(t, clients...)
	answered = true
	for _, c := range clients {
		answered = answered && c.answered()
	}
	return answered
}

func TestALoopCommitsFewClientsAtOnce(t *testing.T) {
	simulate(t, persistent(miB, 0), func(t *testing.T, m *machine) {
		clients := m.loopClients(9)
		testkit.Equal(t, "the first seven are answered", publishRound(t, clients[:7]...), true)
		testkit.Equal(t, "the next two are answered", publishRound(t, clients[7:]...), true)
	})
}

func TestALoopLeavesAPipelineToTheWorker(t *testing.T) {
	simulate(t, persistent(miB, 0), func(t *testing.T, m *machine) {
		c := m.loopClients(1)[0]
		for range 3 {
			c.publish()
		}
		_, deferred := c.DeferCommit()
		synctest.Wait()
		testkit.Equal(t, "left to the loop", deferred, false)
		testkit.Equal(t, "answered", c.answered(), true)
		testkit.Equal(t, "the next, lone publish is answered in its round", publishRound(t, c), true)
	})
}

func TestACrowdSharesACommitEachMillisecond(t *testing.T) {
	simulate(t, persistent(miB, 0), func(t *testing.T, m *machine) {
		clients := m.loopClients(17)
		testkit.Equal(t, "the first are answered", publishRound(t, clients[:8]...), true)
		for _, c := range clients[8:15] {
			testkit.Equal(t, "answered within the millisecond", publishRound(t, c), false)
		}
		time.Sleep(time.Millisecond)
		testkit.Equal(t, "answered after it", publishRound(t, clients[15]) && clients[8].answered(), true)

		testkit.Equal(t, "the last is answered at once", publishRound(t, clients[16]), false)
		time.Sleep(2 * time.Millisecond)
		synctest.Wait()
		testkit.Equal(t, "the last is answered without another round", clients[16].answered(), true)
	})
}

func TestAClientThatCallsOftenDoesNotWaitForACrowd(t *testing.T) {
	simulate(t, persistent(miB, 0), func(t *testing.T, m *machine) {
		clients := m.loopClients(8)
		publishRound(t, clients...)
		testkit.Equal(t, "all are answered again", publishRound(t, clients...), true)
		testkit.Equal(t, "one is answered again", publishRound(t, clients[0]), true)
	})
}

func TestOnlyASubscriberThatIsShortOfRoomHurriesACrowd(t *testing.T) {
	for window, hurries := range map[int]bool{8: true, 1000: false} {
		simulate(t, persistent(miB, 0), func(t *testing.T, m *machine) {
			clients := m.loopClients(10)
			subscriber, late := clients[8], clients[9]
			subscriber.Do(channel.Subscribe{Sub: 1, Call: channel.Call{Durable: "all"}, Window: window})
			subscriber.Commit()
			synctest.Wait()
			publishRound(t, clients[:8]...)
			publishRound(t, late)
			subscriber.DoWithNotice(channel.Ack{Sub: 1, Positions: message.Ranges{{From: 1, To: 9}}}, func() {})
			endRound(t, subscriber)
			testkit.Equal(t, "committed at the acknowledgement", late.answered(), hurries)
		})
	}
}
