package e2e

import (
	"fmt"
	"io"
	"strings"
	"sync"
	"testing"

	"github.com/callsign-mq/callsign/internal/testing/testproc"
)

func TestADurableKeepsEveryMessageThroughAKill(t *testing.T) {
	s := startWithDesk(t)
	fed(s.Client("pub"), lines(1, 5000)).Output(t)
	s.Crash()
	sameLines(t, desk(s, "--count", "2000").Output(t), lines(1, 2000))
	s.Crash()
	wantBacklog(t, s, lines(2001, 5000))
}

func TestAMillionLinesAreStoredOnceThroughKillsAndAgainAsDuplicates(t *testing.T) {
	const total, kills = 1_000_000, 4
	s := startWithDesk(t)
	input := lines(1, total)

	// The witness says when the load has reached the server again, so that each
	// kill comes in full flow. The input is held back, so that it cannot end first.
	const share = total / (kills + 1)
	witness := s.Client("sub", "--from", "start").Start(t)
	load := s.Client("pub", "--name", "loader", "--json")
	r, w := testproc.Pipe(t)
	load.Stdin = r
	loader := load.Start(t)
	shares := make(chan string, kills+1)
	go func() {
		defer w.Close()
		for text := range shares {
			_, _ = io.WriteString(w, text) // If pub has gone, its exit status says so.
		}
	}()
	endInput := sync.OnceFunc(func() { close(shares) })
	defer endInput()
	for i := range kills {
		enough := strings.Index(input, lines(i*share+1, i*share+1))
		shares <- lines(i*share+1, (i+1)*share)
		loader.Await("the load was under way", func() bool { return witness.Printed() > enough })
		s.Crash()
	}
	shares <- lines(kills*share+1, total)
	endInput()
	wantSummary(t, loader.Output(), summary{Stored: total, LastSeq: total})
	witness.Await("it had every line", func() bool { return witness.Printed() >= len(input) })
	witness.Kill()
	sameLines(t, witness.Stdout(), input)

	s.Crash()
	again := fed(s.Client("pub", "--name", "loader", "--json", "--first-seq", "1"), input)
	wantSummary(t, again.Output(t), summary{Duplicates: total, LastSeq: total})

	more := lines(total+1, total+10)
	wantSummary(t, fed(s.Client("pub", "--name", "loader", "--json"), more).Output(t), summary{Stored: 10, LastSeq: total + 10})
	wantBacklog(t, s, input+more)
}

func TestALoadThatWasKilledIsCompletedByRunningItAgain(t *testing.T) {
	s := startWithDesk(t)
	load := s.Client("pub", "--name", "loader", "--first-seq", "1", "--json")
	r, w := testproc.Pipe(t)
	load.Stdin = r
	loader := load.Start(t)
	fmt.Fprint(w, lines(1, 300))
	sameLines(t, desk(s, "--count", "300").Output(t), lines(1, 300))
	loader.Kill()

	wantSummary(t, fed(load, lines(1, 1000)).Output(t), summary{Stored: 700, Duplicates: 300, LastSeq: 1000})
	wantBacklog(t, s, lines(301, 1000))
}

func TestSubscribersRideOutAKillWithNoGapOrRepeat(t *testing.T) {
	s := startWithDesk(t)
	subscribers := []*testproc.Process{
		desk(s, "--count", "200").Start(t),
		s.Client("sub", "--from", "start", "--count", "200").Start(t),
	}
	fed(s.Client("pub"), lines(1, 100)).Output(t)
	for _, p := range subscribers {
		p.AwaitStdout(lines(100, 100))
	}
	s.Crash()
	fed(s.Client("pub"), lines(101, 200)).Output(t)
	for _, p := range subscribers {
		sameLines(t, p.Output(), lines(1, 200))
	}
	wantBacklog(t, s, "")
}
