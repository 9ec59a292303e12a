package e2e

import (
	"fmt"
	"strings"
	"testing"

	"github.com/callsign-mq/callsign/internal/testing/testproc"
)

func TestASecondProcessTakesTheNameAndTheFirstExitsWithTheReason(t *testing.T) {
	s := startWithDesk(t)
	first := desk(s).Start(t)
	s.Client("pub", `{"n":1}`).Output(t)
	first.AwaitStdout(lines(1, 1))

	second := desk(s).Start(t)
	wantFailure(t, first.Wait(), "taken over", `"desk"`)
	s.Client("pub", `{"n":2}`).Output(t)
	second.AwaitStdout(lines(2, 2))
}

func TestAPublisherThatWaitsForInputExitsWhenItsNameIsTaken(t *testing.T) {
	s := startWithDesk(t)
	waiting := s.Client("pub", "--name", "feed")
	r, w := testproc.Pipe(t)
	waiting.Stdin = r
	first := waiting.Start(t)
	fmt.Fprint(w, lines(1, 1))
	sameLines(t, desk(s, "--count", "1").Output(t), lines(1, 1))

	wantSummary(t, s.Client("pub", "--name", "feed", "--json", `{"n":2}`).Output(t), summary{Stored: 1, LastSeq: 2})
	wantFailure(t, first.Wait(), "taken over")
}

func TestAnotherUserIsRefusedTheNameAndDisturbsNobody(t *testing.T) {
	hash := hashOf(t, "a secret")
	s := testproc.StartServer(t, fmt.Sprintf("users:\n  mia: {password_hash: %q}\n  andy: {password_hash: %[1]q}\nchannels:\n  channel: {}\n", hash))
	intruder := as("andy", "a secret", desk(s, "--count", "0"))

	as("mia", "a secret", desk(s, "--count", "0")).Output(t)
	holder := as("mia", "a secret", desk(s, "--count", "2")).Start(t)
	as("andy", "a secret", s.Client("pub", `{"n":1}`)).Output(t)
	holder.AwaitStdout(lines(1, 1))

	wantFailure(t, intruder.Run(t), "another user")
	wantFailure(t, as("mia", "a guess", desk(s)).Run(t), "authentication failed")
	wantFailure(t, desk(s).Run(t), "authentication failed", "--user")
	as("andy", "a secret", s.Client("pub", `{"n":2}`)).Output(t)
	if result := holder.Wait(); result != (testproc.Result{Stdout: lines(1, 2)}) {
		t.Errorf("the holder ended with %+v", result)
	}
	if log := s.Stderr(); strings.Contains(log, "a secret") || strings.Contains(log, "a guess") {
		t.Errorf("a password is in the log:\n%s", log)
	}

	s.Crash()
	wantFailure(t, intruder.Run(t), "another user")
}
