package sim

import (
	"math"
	"slices"
	"time"

	"github.com/callsign-mq/callsign/internal/base/message"
	"github.com/callsign-mq/callsign/internal/broker"
	"github.com/callsign-mq/callsign/internal/core/channel"
)

// This file checks what an operator is shown.

// channel returns the channel if it is running.
func (w *world) channel() *broker.Channel {
	if s := w.server.Load(); s != nil && !s.dead() && s.Ready() == nil {
		return s.Channel(channelName)
	}
	return nil
}

// watchSizes holds the durables' sizes against the log, now and then.
func (w *world) watchSizes() {
	for w.sleep(65 * beat) {
		ch := w.channel()
		if ch == nil {
			continue
		}
		_ = ch.View(func(core *channel.Channel) { // it may stop at any time
			for d := range core.Durables() {
				owed, _ := core.Peek(d.ID, false, 0, d.Backlog)
				dead, _ := core.Peek(d.ID, true, 0, d.Dead)
				w.checkSize(ch, "the backlog of "+d.Name, owed, d.Bytes)
				w.checkSize(ch, "the dead letters of "+d.Name, dead, d.DeadBytes)
			}
		})
	}
}

// checkSize passes over messages that cannot all be read just now.
func (w *world) checkSize(ch *broker.Channel, what string, positions message.Ranges, shown uint64) {
	count, bytes := 0, 0
	err := ch.Read(positions, func(chunk message.Chunk) bool {
		for _, m := range chunk.All() {
			count, bytes = count+1, bytes+len(m.Body)+len(m.Envelope)
		}
		return true
	})
	if err == nil && count == positions.Len() && math.Abs(float64(shown)-float64(bytes)) > 0.05*float64(bytes) {
		w.fail("%s has %d messages of %d bytes, and is shown with %d", what, count, bytes, shown)
	}
}

// expectDisconnects comes just before a crash. What it returns checks, after that, that each client
// which is connected now is in the history, and that an earlier disconnect still is.
func (w *world) expectDisconnects() (check func()) {
	ch, now := w.channel(), time.Now()
	if ch == nil {
		return func() {}
	}
	var connected []string
	earlier := ch.Disconnects()
	err := ch.Change(func(core *channel.Channel) {
		for c := range core.Connections() {
			connected = append(connected, c.Name)
		}
	})
	return func() {
		ch := w.channel()
		if ch == nil || err != nil {
			return
		}
		history := ch.Disconnects()
		for _, name := range connected {
			if !slices.ContainsFunc(history, func(d channel.Disconnect) bool { return d.Name == name && !d.Time.Before(now) }) {
				w.fail("%q was connected at the last crash, and is not in the history since", name)
			}
		}
		isOld := func(d channel.Disconnect) bool { return d.Time.Before(now) }
		if slices.ContainsFunc(earlier, isOld) && !slices.ContainsFunc(history, isOld) {
			w.fail("the history has lost the %d disconnects before the last crash", len(earlier))
		}
	}
}
