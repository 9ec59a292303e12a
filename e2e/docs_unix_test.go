//go:build unix

package e2e

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/callsign-mq/callsign/internal/testing/testkit"
	"github.com/callsign-mq/callsign/internal/testing/testproc"
)

// The console blocks of the page are one session, which must print what they show.
func TestTheCommandLinesManualIsTrue(t *testing.T) {
	s, dir := testproc.StartServer(t, ""), t.TempDir()
	for _, step := range testkit.Steps(t, "../docs/cli.md") {
		line, want := step.Command, step.Output
		shell := exec.CommandContext(t.Context(), "sh", "-c", line)
		shell.Dir = dir
		shell.Env = []string{"CALLSIGN_URL=" + s.URL("channel"), "PATH=" + filepath.Dir(testproc.Binary(t)) + ":" + os.Getenv("PATH")}
		got, err := shell.CombinedOutput()
		if strings.TrimSpace(string(got)) != want || err != nil && want == "" {
			t.Fatalf("$ %s\nprinted %q (%v), want %q", line, got, err, want)
		}
	}
}
