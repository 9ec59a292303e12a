// Package e2e tests the real program: real processes, sockets, files and signals.
package e2e

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	_ "github.com/callsign-mq/callsign/internal/ops/cli" // so that a change to the program reruns cached tests
	"github.com/callsign-mq/callsign/internal/testing/testkit"
	"github.com/callsign-mq/callsign/internal/testing/testproc"
)

func TestMain(m *testing.M) { testproc.Main(m) }

var lines = testkit.Lines

var padded = testkit.Padded

// sameLines reports the first line in which two long texts differ.
func sameLines(t *testing.T, got, want string) {
	t.Helper()
	if got == want {
		return
	}
	g, w := strings.Split(got, "\n"), strings.Split(want, "\n")
	i := 0
	for i < min(len(g), len(w))-1 && g[i] == w[i] {
		i++
	}
	t.Fatalf("got %d lines, want %d; line %d is %.200q, want %.200q", len(g)-1, len(w)-1, i+1, g[i], w[i])
}

func fed(c testproc.Command, input string) testproc.Command {
	c.Stdin = strings.NewReader(input)
	return c
}

func as(user, password string, c testproc.Command) testproc.Command {
	c.Args, c.Env = append(c.Args, "--user", user), []string{"CALLSIGN_PASSWORD=" + password}
	return c
}

func hashOf(t *testing.T, password string) string {
	t.Helper()
	return strings.TrimSpace(fed(testproc.Command{Args: []string{"passwd", "--cost", "4"}}, password+"\n").Output(t))
}

// A summary is what pub --json prints.
type summary struct {
	Stored     int `json:"stored"`
	Duplicates int `json:"duplicates"`
	LastSeq    int `json:"last_seq"`
}

func wantSummary(t *testing.T, output string, want summary) {
	t.Helper()
	var got summary
	if err := json.Unmarshal([]byte(output), &got); err != nil || got != want {
		t.Fatalf("pub printed %q (%v), want %+v", output, err, want)
	}
}

func wantFailure(t *testing.T, result testproc.Result, phrases ...string) {
	t.Helper()
	if result.Code <= 0 {
		t.Errorf("exit status %d, want a failure", result.Code)
	}
	for _, phrase := range phrases {
		if !strings.Contains(result.Stderr, phrase) {
			t.Errorf("standard error lacks %q:\n%s", phrase, result.Stderr)
		}
	}
}

// desk returns a sub command for the durable "desk.all".
func desk(s *testproc.Server, args ...string) testproc.Command {
	return s.Client("sub", append([]string{"--name", "desk", "--durable", "all"}, args...)...)
}

// startWithDesk starts a server that has the durable of desk.
func startWithDesk(t *testing.T) *testproc.Server {
	t.Helper()
	s := testproc.StartServer(t, "")
	desk(s, "--count", "0").Output(t)
	return s
}

// wantBacklog drains desk's durable, which must hold exactly want. A marker that
// is published last shows that there is no more, with no need to wait for silence.
func wantBacklog(t *testing.T, s *testproc.Server, want string) {
	t.Helper()
	const marker = `{"end":true}`
	s.Client("pub", marker).Output(t)
	want += marker + "\n"
	sameLines(t, desk(s, "--count", fmt.Sprint(strings.Count(want, "\n"))).Output(t), want)
}
