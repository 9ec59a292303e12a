//go:build unix

// Package released holds today's program against the first release, which it builds from
// the repository's history.
package released

import (
	"context"
	"encoding/base64"
	"flag"
	"fmt"
	"io"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/callsign-mq/callsign"
	_ "github.com/callsign-mq/callsign/internal/ops/cli" // see testproc
	"github.com/callsign-mq/callsign/internal/testing/disktest"
	"github.com/callsign-mq/callsign/internal/testing/testkit"
	"github.com/callsign-mq/callsign/internal/testing/testproc"
)

const firstRelease = "37ba751"

var enabled = flag.Bool("released", false, "build the first release, and test against it")

func TestMain(m *testing.M) { testproc.Main(m) }

// A release is the programs that have been built from the first release's source.
type release struct{ source, callsign, program string }

func shell(t *testing.T, dir, script string, args ...string) {
	t.Helper()
	cmd := exec.Command("sh", append([]string{"-ec", script, "sh"}, args...)...)
	cmd.Dir = dir
	if out, err := cmd.CombinedOutput(); err != nil {
		t.Fatalf("%s: %v\n%s", script, err, out)
	}
}

func TestFirstRelease(t *testing.T) {
	if !*enabled {
		t.Skip("needs -released")
	}
	source := t.TempDir()
	old := release{source, filepath.Join(source, "callsign"), filepath.Join(source, "old-program")}
	shell(t, "../..", `git archive $1 | tar -x -C "$2"; cp -r e2e/released/testdata/program "$2"; cd "$2"
		go build -buildvcs=false ./cmd/callsign; go build -buildvcs=false -o old-program ./program`, firstRelease, source)

	t.Run("its examples compile", old.testExamples)
	t.Run("it is a client", old.testAsClient)
	t.Run("it serves today's client", old.testAsServer)
	for how, stop := range map[string]func(*testproc.Server){"stopped": (*testproc.Server).Stop, "killed": func(s *testproc.Server) { s.Kill() }} {
		t.Run("data folder, "+how, func(t *testing.T) { old.testFolder(t, stop) })
		t.Run("cluster, "+how, func(t *testing.T) { old.testCluster(t, stop) })
		t.Run("client's files, "+how, func(t *testing.T) { old.testClientFiles(t, how == "killed") })
	}
}

func (old release) testExamples(t *testing.T) {
	shell(t, "../..", `today=$PWD; cp -r "$1/examples/desk" "$1/examples/worker" "$1/example_test.go" go.sum "$2"; cd "$2"
		sed 's/^module .*/module user/' "$today/go.mod" > go.mod
		go mod edit -require github.com/callsign-mq/callsign@v0.0.0 -replace "github.com/callsign-mq/callsign=$today"
		go vet -tests=false ./...`, old.source, t.TempDir())
}

// A user runs commands of one program against one server.
type user struct {
	t       *testing.T
	program string
	server  *testproc.Server
}

func (u user) run(input, command string, args ...string) string {
	u.t.Helper()
	c := u.server.Client(command, args...)
	c.Program, c.Stdin = u.program, strings.NewReader(input)
	return c.Output(u.t)
}

var durables = [][]string{
	{"--name", "desk", "--durable", "fills"},
	{"--durable", "work", "--type", "shared"},
	{"--durable", "prices", "--type", "last-value", "--key", "n"},
}

// store leaves each durable with the messages 3 to 10, and the last-value one with all.
func (u user) store() {
	for _, durable := range durables {
		u.run("", "sub", append(durable, "--count", "0")...)
	}
	u.run(testkit.Lines(1, 10), "pub", "--name", "feeder", "--first-seq", "1")
	for _, durable := range durables[:2] {
		u.run("", "sub", append(durable, "--count", "2")...)
	}
}

// check repeats the last messages, which must not be stored again, and adds one.
func (u user) check() {
	u.t.Helper()
	u.run(testkit.Lines(9, 11), "pub", "--name", "feeder", "--first-seq", "9")
	for i, first := range []int{3, 3, 1} {
		if got := u.run("", "sub", append(durables[i], "--count", fmt.Sprint(12-first))...); got != testkit.Lines(first, 11) {
			u.t.Errorf("%v got\n%s", durables[i], got)
		}
	}
}

func (old release) testAsClient(t *testing.T) {
	u := user{t, old.callsign, testproc.StartServer(t, "")}
	u.store()
	u.check()
	if listed := u.run("", "durables"); !strings.Contains(listed, "desk.fills") {
		t.Errorf("it lists\n%s", listed)
	}
}

// testAsServer has the client do what makes it send later frames of its own accord.
func (old release) testAsServer(t *testing.T) {
	const count = 20
	tokens := func(context.Context) (string, error) {
		claims := fmt.Appendf(nil, `{"exp":%d}`, time.Now().Unix()+1)
		return "e30." + base64.RawURLEncoding.EncodeToString(claims) + ".", nil
	}
	ctx, cancel := context.WithTimeout(t.Context(), testproc.Patience)
	defer cancel()
	s := old.start(t, "")
	s.Await("it was ready", s.Ready)
	c, err := callsign.Connect(ctx, s.URL("channel"), callsign.Name("worker"), callsign.Token(tokens))
	testkit.Must(t, err)
	sub, err := c.Subscribe(ctx, callsign.Durable("jobs"), callsign.Type(callsign.Shared))
	testkit.Must(t, err)
	job := []byte(testkit.Padded(200 << 10))
	testkit.Must(t, c.Publish(ctx, job))
	taken := 0
	for _, err := range sub.Messages(ctx) {
		testkit.Must(t, err)
		if taken++; taken == count {
			break
		}
		time.Sleep(100 * time.Millisecond) // long enough, in all, for a newer token
		testkit.Must(t, c.PublishAsync(ctx, job))
	}
	testkit.Must(t, c.Close(ctx))
}

func (old release) start(t *testing.T, config string) *testproc.Server {
	s := testproc.NewServer(t, config)
	s.Program = old.callsign
	s.Launch()
	return s
}

func (old release) testFolder(t *testing.T, stop func(*testproc.Server)) {
	s, backup := old.start(t, ""), filepath.Join(t.TempDir(), "backup.tar")
	s.Await("it was ready", s.Ready)
	user{t, old.callsign, s}.store()
	user{t, old.callsign, s}.run("", "backup", backup)
	stop(s)

	s.Program = ""
	s.Start()
	user{t, "", s}.check()
	stop(s)

	before := disktest.ReadFiles(t, vfs.Default, s.Data)
	s.Program = old.callsign
	s.Launch()
	if refusal := s.Wait(); refusal.Code == 0 || !strings.Contains(refusal.Stderr, "newer release") {
		t.Errorf("on the upgraded folder, the first release ended with %+v", refusal)
	}
	if !maps.Equal(before, disktest.ReadFiles(t, vfs.Default, s.Data)) {
		t.Error("the first release changed the upgraded folder")
	}

	restored := testproc.NewServer(t, "")
	testproc.Command{Args: []string{"restore", "--data", restored.Data, backup}}.Output(t)
	restored.Start()
	user{t, "", restored}.check()
}

func (old release) testCluster(t *testing.T, stop func(*testproc.Server)) {
	peers := []string{testproc.FreeAddr(t), testproc.FreeAddr(t), testproc.FreeAddr(t)}
	var nodes []*testproc.Server
	for i, address := range peers {
		nodes = append(nodes, old.start(t, fmt.Sprintf("cluster: {node: n%d, listen: %q, peers: [%s], secret: a secret that is long enough}",
			i, address, strings.Join(peers, ", "))))
	}
	awaitAll := func() {
		for _, n := range nodes {
			n.Await("it was ready", n.Ready)
		}
	}
	awaitAll()
	user{t, old.callsign, nodes[0]}.store()
	for _, n := range nodes {
		stop(n)
	}
	for _, n := range nodes {
		n.Program = ""
		n.Launch()
	}
	awaitAll()
	user{t, "", nodes[1]}.check()
}

func (old release) testClientFiles(t *testing.T, kill bool) {
	s, folder := testproc.StartServer(t, ""), t.TempDir()
	user{t, "", s}.run(testkit.Lines(1, 3), "pub")
	input, typed := testproc.Pipe(t)
	p := testproc.Command{Program: old.program, Args: []string{s.URL("channel"), folder}, Stdin: input}.Start(t)
	p.AwaitStdout("read")
	s.Stop()
	testkit.Value(io.WriteString(typed, "\n"))
	p.AwaitStdout("queued")
	if kill {
		p.Signal(os.Kill)
	}
	testkit.Must(t, typed.Close())
	p.Wait()

	s.Start()
	today := filepath.Join(t.TempDir(), "program")
	shell(t, ".", `go build -buildvcs=false -o "$1" ./testdata/program`, today)
	want := testkit.Lines(3, 3) + `{"from":"outbox"}` + "\nread\n"
	if got := (testproc.Command{Program: today, Args: []string{s.URL("channel"), folder}}).Output(t); got != want {
		t.Errorf("today's program printed\n%swant\n%s", got, want)
	}
}
