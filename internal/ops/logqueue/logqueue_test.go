package logqueue

import (
	"fmt"
	"log/slog"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

// A gatedLog takes lines once its gate is closed, each after a delay.
type gatedLog struct {
	gate  chan struct{}
	delay time.Duration
	lines []string
}

func (l *gatedLog) Write(p []byte) (int, error) {
	<-l.gate
	time.Sleep(l.delay)
	l.lines = append(l.lines, string(p))
	return len(p), nil
}

func TestBlockedLogLosesTheNewestLinesAndSaysHowMany(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		log := &gatedLog{gate: make(chan struct{})}
		q := New(slog.NewTextHandler(log, nil))
		logger := q.Logger().With("channel", "orders")
		logger.Info("line", "n", 0)
		synctest.Wait()
		for n := 1; n <= maxRecords+7; n++ {
			logger.Info("line", "n", n)
			logger.Debug("below the level")
		}
		q.Flush() // it gives up

		close(log.gate)
		q.Flush()
		if len(log.lines) != maxRecords+2 {
			t.Fatalf("the log has %d lines, want %d", len(log.lines), maxRecords+2)
		}
		for n, line := range log.lines[:maxRecords+1] {
			if !strings.HasSuffix(line, fmt.Sprintf("channel=orders n=%d\n", n)) {
				t.Fatalf("line %d is %q", n, line)
			}
		}
		if last := log.lines[maxRecords+1]; !strings.Contains(last, `msg="log lines dropped" lines=7 `) {
			t.Errorf("the last line is %q", last)
		}
	})
}

func TestFlushWaitsForASlowLog(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		log := &gatedLog{gate: make(chan struct{}), delay: stallTimeout / 2}
		close(log.gate)
		q := New(slog.NewTextHandler(log, nil))
		for round := 1; round <= 2; round++ {
			for range 5 {
				q.Logger().Info("line")
			}
			q.Flush()
			if len(log.lines) != 5*round {
				t.Fatalf("the log has %d lines, want %d", len(log.lines), 5*round)
			}
		}
	})
}
