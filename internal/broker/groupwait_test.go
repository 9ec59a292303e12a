package broker

import (
	"fmt"
	"log/slog"
	"testing"
	"testing/synctest"
	"time"

	"github.com/callsign-mq/callsign/internal/core/channel"
	"github.com/callsign-mq/callsign/internal/testing/testkit"
)

type nowhere struct{}

func (nowhere) Post(channel.Event) {}

func groupCommitter(t *testing.T, owner role) *committer {
	e := engineWithoutFiles(&Channel{logger: slog.New(slog.DiscardHandler)})
	testkit.Must(t, e.core.core.Start(time.Now(), channel.DefaultSettings(channel.None), 1))
	e.role.set(owner)
	return e.commits
}

func (c *committer) groupWaitAfter(answers int) time.Duration {
	began := time.Now()
	c.noteAnswers(answers, time.Second)
	c.awaitGroup()
	return time.Since(began)
}

func TestOwnerWaitsUntilItsClientsAreBack(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const apart = 10 * time.Microsecond
		c := groupCommitter(t, replicatingOwner{})
		go func() {
			for i := range minGroup {
				time.Sleep(apart)
				c.core.do(func(core *channel.Channel) {
					core.Logon(channel.Logon{Name: fmt.Sprint("c", i), Protocol: channel.Protocol{Name: "native"}, RunID: channel.NewRunID()}, nowhere{})
				})
				c.request()
			}
		}()
		if waited := c.groupWaitAfter(minGroup); waited != minGroup*apart {
			t.Errorf("it waited for %v, and the last came after %v", waited, minGroup*apart)
		}
	})
}

func TestOwnerSeldomWaitsForClientsThatDoNotComeBack(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		if waited := groupCommitter(t, soleOwner{}).groupWaitAfter(100) + groupCommitter(t, replicatingOwner{}).groupWaitAfter(1); waited > 0 {
			t.Errorf("a single server or a lone client waited for %v", waited)
		}
		c := groupCommitter(t, replicatingOwner{})
		var waited time.Duration
		for range 10_000 {
			waited += c.groupWaitAfter(100)
		}
		if waits := waited / longestGroupWait; waits == 0 || waits > 20 {
			t.Errorf("it waited before %d of 10,000 commits", int(waits))
		}
	})
}

func TestOwnerDoesNotWaitAfterACommitThatStoredNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := groupCommitter(t, replicatingOwner{})
		c.groupWaitAfter(100)
		c.role.set(soleOwner{}) // which needs no replicator
		c.commit(nil)
		began := time.Now()
		c.awaitGroup()
		if waited := time.Since(began); waited > 0 {
			t.Errorf("it waited again, for %v", waited)
		}
	})
}

func TestFirstClientBackDoesNotCommitAlone(t *testing.T) {
	c := groupCommitter(t, replicatingOwner{})
	c.noteAnswers(100, time.Second)
	c.core.do(func(core *channel.Channel) {
		core.Logon(channel.Logon{Name: "first", Protocol: channel.Protocol{Name: "native"}, RunID: channel.NewRunID()}, nowhere{})
	})
	c.commitOrRequest(func() { t.Fatal("it has begun a commit") })
	if len(c.requests) == 0 {
		t.Error("it has not asked for a commit")
	}
}
