//go:build unix

package manual

import (
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"strings"
	"testing"

	"github.com/callsign-mq/callsign/internal/testing/testkit"
	"github.com/callsign-mq/callsign/internal/testing/testproc"
)

var installed = flag.Bool("installed", false, "also run the guide with the program installed from a .deb and from a git URL")

// guideSteps returns the page's commands in order. An sh block is one step that must
// succeed, and what it prints is not shown.
func guideSteps(t *testing.T) (steps []testkit.Step, shown []bool) {
	page := strings.NewReplacer("127.0.0.1:8585", testproc.FreeAddr(t), "127.0.0.1:859", freePorts(t), "127.0.0.1:700", freePorts(t)).
		Replace(read(t, filepath.Join(root, "docs/guide.md")))
	for _, block := range regexp.MustCompile("(?s)```(\\w*)\n(.*?)```").FindAllStringSubmatch(page, -1) {
		if block[1] == "sh" {
			steps, shown = append(steps, testkit.Step{Command: "set -e\n" + block[2] + "set +e"}), append(shown, false)
			continue
		}
		for _, text := range strings.Split("\n"+block[2], "\n$ ")[1:] {
			command, output, _ := strings.Cut(text, "\n")
			steps, shown = append(steps, testkit.Step{Command: command, Output: strings.TrimSpace(output)}), append(shown, true)
		}
	}
	return steps, shown
}

// connectionNotes come or not by how long a failover takes.
var connectionNotes = regexp.MustCompile(`(?m)^callsign \w+: (.*; reconnecting|connected again|the server cannot be reached.*)\n`)

func followGuide(t *testing.T, program string) {
	for _, tool := range []string{"curl", "jq"} {
		if _, err := exec.LookPath(tool); err != nil {
			t.Skipf("the guide needs %s", tool)
		}
	}
	steps, shown := guideSteps(t)
	var script strings.Builder
	for i, step := range steps {
		if shown[i] {
			fmt.Fprintf(&script, "{ %s\n} > step-%d 2>&1\n", step.Command, i)
		} else {
			fmt.Fprintln(&script, step.Command)
		}
	}
	dir := t.TempDir()
	run(t, dir, script.String(), "PATH="+filepath.Dir(program)+":"+os.Getenv("PATH"))
	for i, step := range steps {
		if !shown[i] {
			continue
		}
		got := connectionNotes.ReplaceAllString(read(t, filepath.Join(dir, fmt.Sprint("step-", i))), "")
		if strings.TrimSpace(got) != step.Output {
			t.Errorf("$ %s\nprinted %q, want %q", step.Command, got, step.Output)
		}
	}
}

func TestTheGuideIsTrue(t *testing.T) {
	t.Parallel()
	followGuide(t, testproc.Binary(t))
}

// install runs commands that may take minutes, from the project's root.
func install(t *testing.T, script string, env ...string) {
	t.Helper()
	if !*installed {
		t.Skip("needs -installed")
	}
	shell := exec.CommandContext(t.Context(), "sh", "-ec", script)
	shell.Dir, shell.Env = root, append(os.Environ(), env...)
	if out, err := shell.CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
}

func TestTheGuideRunsWithTheDebianPackage(t *testing.T) {
	dir := t.TempDir()
	install(t, `packaging/release.sh 0.0.1 linux/`+runtime.GOARCH+`
dpkg-deb --extract "$DIST"/callsign_0.0.1_*.deb "$DIST/root"
"$DIST/root/usr/bin/callsign" serve --config "$DIST/root/etc/callsign/callsign.yaml" --check
cmp docs/guide.md "$DIST/root/usr/share/doc/callsign/docs/guide.md"`, "DIST="+dir)
	followGuide(t, filepath.Join(dir, "root/usr/bin/callsign"))
}

// It installs the last commit, with the commands of the manual.
func TestTheGuideRunsWithTheProgramFromAGitURL(t *testing.T) {
	dir := t.TempDir()
	_, commands, _ := strings.Cut(read(t, filepath.Join(root, "docs/install.md")), "## As a Go module")
	_, commands, _ = strings.Cut(commands, "```sh\n")
	commands, _, _ = strings.Cut(commands, "\ngo get ")
	install(t, `git init -q --bare --initial-branch main "$GOBIN/clone"
git push -q "$GOBIN/clone" HEAD:refs/heads/main
cd "$GOBIN"
`+strings.ReplaceAll(commands, "/src/callsign", dir+"/clone"), "GOBIN="+dir, "GIT_ALLOW_PROTOCOL=file", "GIT_CONFIG_GLOBAL="+filepath.Join(dir, "gitconfig"))
	followGuide(t, filepath.Join(dir, "callsign"))
}
