package broker

import (
	"log/slog"
	"testing"
	"time"

	"github.com/callsign-mq/callsign/internal/base/message"
	"github.com/callsign-mq/callsign/internal/core/channel"
	"github.com/callsign-mq/callsign/internal/testing/testkit"
)

func TestAPipelineGetsSmallerBatchesOnlyWhileOthersCall(t *testing.T) {
	const size = 64 << 10
	e := engineWithoutFiles(&Channel{logger: slog.New(slog.DiscardHandler)})
	core := e.core.core
	testkit.Must(t, core.Start(time.Now(), channel.DefaultSettings(channel.None), 1))
	logon := func() *Session {
		return &Session{core: core.Logon(channel.Logon{Protocol: channel.Protocol{Name: "native"}, RunID: channel.NewRunID()}, nowhere{})}
	}
	admits := func(s *Session, cmd channel.Command) bool {
		outcome, _ := e.tryCommand(s, cmd, func(core *channel.Channel) { core.Do(s.core, cmd) })
		return outcome == admitted
	}
	publish := func(size int) channel.Command {
		return channel.PublishOp(0, message.Block(nil).Append([]byte(testkit.Padded(size))))
	}
	pipeline, other := logon(), logon()
	fill := func() (bytes int) {
		for admits(pipeline, publish(size)) {
			bytes += size
		}
		return bytes
	}
	next := func() int {
		testkit.Value(core.EndBatch())
		return fill()
	}

	testkit.Equal(t, "a batch", fill(), maxOpenBytes)
	admits(pipeline, publish(100))
	admits(other, channel.Sync{Op: 1})
	testkit.Equal(t, "a batch after the pipeline's own small call, and another's Sync", next(), maxOpenBytes)

	admits(other, publish(100))
	for range sharedBatches - 2 {
		testkit.Equal(t, "a batch after another's call", next(), sharedOpenBytes)
	}
	testkit.Equal(t, "the other's next call is admitted", admits(other, publish(100)), true)
	for range sharedBatches - 1 {
		next()
	}
	testkit.Equal(t, "a batch when its calls have stopped", next(), maxOpenBytes)
}
