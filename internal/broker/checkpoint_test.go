package broker_test

import (
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"github.com/callsign-mq/callsign/internal/broker"
	"github.com/callsign-mq/callsign/internal/core/channel"
	"github.com/callsign-mq/callsign/internal/testing/sim"
	"github.com/callsign-mq/callsign/internal/testing/testkit"
)

func TestAfterALargeCheckpointTheNextWaitsOnlyWhileTheLogGrows(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const durables = 6000
		m := &machine{t: t, disk: sim.NewDisk(1, 1024*miB), channels: map[string]broker.ChannelConfig{"orders": persistent(64*miB, 0)}}
		m.start()
		defer func() { _ = m.Close() }()
		desk, ch := m.logon("orders", "desk"), m.Channel("orders")

		// secondsUntilNext follows a checkpoint of many durables.
		secondsUntilNext := func(group string, busyFor time.Duration) int {
			for i := range durables / 1000 {
				owner := m.logon("orders", fmt.Sprint(group, i))
				for sub := range channel.SubID(1000) {
					owner.Send(channel.Subscribe{Sub: sub + 1, Call: channel.Call{Durable: fmt.Sprint("d", sub), Matcher: `{"never":1}`}, Window: 1})
				}
			}
			synctest.Wait()
			testkit.Must(t, ch.Checkpoint())
			began, saved := time.Now(), ch.CheckpointIndex()
			for ch.CheckpointIndex() == saved {
				if time.Since(began) < busyFor {
					desk.mustPublish(1, 10)
				}
				time.Sleep(50 * time.Millisecond)
			}
			return int(time.Since(began).Seconds())
		}
		testkit.Equal(t, "seconds while busy", secondsUntilNext("a", time.Hour), durables/1000)
		testkit.Equal(t, "seconds if that stops", secondsUntilNext("b", 3*time.Second), 3)
		testkit.Equal(t, "seconds if it stops at once", secondsUntilNext("c", time.Second), 2)
	})
}
