//go:build unix

package e2e

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/callsign-mq/callsign/internal/testproc"
)

// The console blocks of the page are one session, which must print what they show.
func TestTheCommandLinesManualIsTrue(t *testing.T) {
	page, err := os.ReadFile("../docs/cli.md")
	if err != nil {
		t.Fatal(err)
	}
	session := "\n"
	for _, block := range regexp.MustCompile("(?s)```console\n(.*?)```").FindAllSubmatch(page, -1) {
		session += string(block[1])
	}
	steps := strings.Split(session, "\n$ ")[1:]
	if len(steps) == 0 {
		t.Fatal("the page has no commands")
	}
	s, dir := testproc.StartServer(t, ""), t.TempDir()
	for _, step := range steps {
		line, want, _ := strings.Cut(step, "\n")
		shell := exec.CommandContext(t.Context(), "sh", "-c", line)
		shell.Dir = dir
		shell.Env = []string{"CALLSIGN_URL=" + s.URL("channel"), "PATH=" + filepath.Dir(testproc.Binary(t)) + ":" + os.Getenv("PATH")}
		got, err := shell.CombinedOutput()
		if strings.TrimSpace(string(got)) != strings.TrimSpace(want) || err != nil && want == "" {
			t.Fatalf("$ %s\nprinted %q (%v), want %q", line, got, err, want)
		}
	}
}
