//go:build unix

// Package manual runs what the README, the guide and the cluster's page tell a newcomer to type.
package manual

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"

	_ "github.com/callsign-mq/callsign/internal/ops/cli" // so that the test cache sees the program
	"github.com/callsign-mq/callsign/internal/testing/testkit"
	"github.com/callsign-mq/callsign/internal/testing/testproc"
)

const root = "../.."

func TestMain(m *testing.M) { testproc.Main(m) }

func read(t *testing.T, path string) string {
	t.Helper()
	text, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

func write(t *testing.T, path, text string) {
	t.Helper()
	if err := os.WriteFile(path, []byte(text), 0o700); err != nil {
		t.Fatal(err)
	}
}

// firstBlock returns a page's first example in a language.
func firstBlock(t *testing.T, page, language string) string {
	t.Helper()
	return testkit.Blocks(t, filepath.Join(root, page), language)[0]
}

// freePorts returns an address without its last digit. Ports that differ from a free one
// only in that are all but surely free too.
func freePorts(t *testing.T) string {
	address := testproc.FreeAddr(t)
	return address[:len(address)-1]
}

// run runs a script in a folder, ends the servers that it leaves, and returns its output.
func run(t *testing.T, dir, script string, env ...string) string {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), testproc.Patience)
	defer cancel()
	shell := exec.CommandContext(ctx, "sh", "-c", "exec >stdout 2>stderr\n"+script)
	shell.Dir, shell.Env, shell.SysProcAttr = dir, append(os.Environ(), env...), &syscall.SysProcAttr{Setpgid: true}
	err := shell.Run()
	if shell.Process != nil {
		_ = syscall.Kill(-shell.Process.Pid, syscall.SIGKILL) // there may be none left
	}
	if err != nil {
		t.Fatalf("%v\n%s", err, read(t, filepath.Join(dir, "stderr")))
	}
	return read(t, filepath.Join(dir, "stdout"))
}

func TestTheReadmeGetsAMessageThroughACrash(t *testing.T) {
	t.Parallel()
	script, built := strings.CutPrefix(firstBlock(t, "README.md", "sh"), "go build ./cmd/callsign\n")
	if !built {
		t.Fatal("the example no longer starts by building the program")
	}
	dir, address := t.TempDir(), testproc.FreeAddr(t)
	if err := os.Symlink(testproc.Binary(t), filepath.Join(dir, "callsign")); err != nil {
		t.Fatal(err)
	}
	script = strings.ReplaceAll(script, " serve ", " serve --listen "+address+" ")
	_, want, _ := strings.Cut(script, "# prints ")
	if got := run(t, dir, script, "CALLSIGN_URL=ws://"+address+"/channel"); got != want {
		t.Errorf("it printed %q, want %q", got, want)
	}
}

func TestTheGoClientsFirstExampleRuns(t *testing.T) {
	t.Parallel()
	s, dir := testproc.StartServer(t, ""), t.TempDir()
	code := strings.ReplaceAll(firstBlock(t, "docs/go-client.md", "go"), "127.0.0.1:8585", s.Addr)
	write(t, filepath.Join(dir, "main.go"), fmt.Sprintf(`package main
import ("context"; "fmt"; "os"; "github.com/callsign-mq/callsign")
func main() { if err := run(context.Background()); err != nil { panic(err) } }
func book(body []byte) error { fmt.Printf("%%s\n", body); os.Exit(0); return nil }
func run(ctx context.Context) error { %s; return nil }`, code))
	program := exec.CommandContext(t.Context(), "go", "run", filepath.Join(dir, "main.go"))
	program.Dir = root
	if got, err := program.CombinedOutput(); err != nil || string(got) != "{\"_dest\":\"fills\",\"qty\":60}\n" {
		t.Errorf("it printed %q (%v)", got, err)
	}
}

func TestLinksLeadSomewhere(t *testing.T) {
	pages, err := filepath.Glob(filepath.Join(root, "docs", "*.md"))
	if err != nil || len(pages) == 0 {
		t.Fatalf("found the pages %q (%v)", pages, err)
	}
	notInAnchors := regexp.MustCompile(`[^\w\s-]`)
	for _, page := range append(pages, filepath.Join(root, "README.md"), filepath.Join(root, "CHANGELOG.md")) {
		for _, link := range regexp.MustCompile(`\]\(([^:)#]*)(?:#([^)]*))?\)`).FindAllStringSubmatch(read(t, page), -1) {
			target := page
			if link[1] != "" {
				target = filepath.Join(filepath.Dir(page), link[1])
			}
			_, err := os.Stat(target)
			found := err == nil && link[2] == ""
			if err == nil && !found {
				for _, heading := range regexp.MustCompile(`(?m)^#+ (.*)$`).FindAllStringSubmatch(read(t, target), -1) {
					found = found || link[2] == strings.ReplaceAll(notInAnchors.ReplaceAllString(strings.ToLower(heading[1]), ""), " ", "-")
				}
			}
			if !found {
				t.Errorf("%s: the link %s leads nowhere", page, link[0])
			}
		}
	}
}
