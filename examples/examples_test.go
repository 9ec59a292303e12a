// Package examples_test runs the example programs as real processes, and kills them.
package examples_test

import (
	"bytes"
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strconv"
	"syscall"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/callsign-mq/callsign"
	"github.com/callsign-mq/callsign/internal/testing/testproc"
	"github.com/callsign-mq/callsign/server"
)

const orders = 600

// A floor is a server and a folder with the built programs and their files.
type floor struct {
	*testing.T
	ctx      context.Context
	dir, url string
}

func openFloor(t *testing.T) *floor {
	ctx, cancel := context.WithTimeout(context.Background(), 3*testproc.Patience)
	t.Cleanup(cancel)
	f := &floor{T: t, ctx: ctx, dir: t.TempDir(), url: server.StartTest(t).URL("channel")}
	if out, err := exec.CommandContext(ctx, "go", "build", "-buildvcs=false", "-o", f.dir, "./desk", "./worker").CombinedOutput(); err != nil {
		t.Fatalf("build the examples: %v\n%s", err, out)
	}
	return f
}

func (f *floor) must(err error) {
	f.Helper()
	if err != nil {
		f.Fatal(err)
	}
}

func (f *floor) read(name string) []byte {
	text, _ := os.ReadFile(filepath.Join(f.dir, name)) // empty until it exists
	return text
}

// start runs a program until it logs a text.
func (f *floor) start(ready, program string, args ...string) *exec.Cmd {
	log, err := os.CreateTemp(f.dir, "log")
	f.must(err)
	defer log.Close()
	cmd := exec.CommandContext(f.ctx, filepath.Join(f.dir, program), append(args, "-url", f.url)...)
	cmd.Dir, cmd.Stderr = f.dir, log
	f.must(cmd.Start())
	logged := func() []byte { return f.read(filepath.Base(log.Name())) }
	f.Cleanup(func() {
		kill(cmd)
		f.Logf("%s: %s", program, logged())
	})
	testproc.Eventually(f, program+" to start", func() bool { return bytes.Contains(logged(), []byte(ready)) })
	return cmd
}

func kill(cmd *exec.Cmd) {
	_ = cmd.Process.Kill()
	_ = cmd.Wait()
}

func (f *floor) desk(orders int) *exec.Cmd {
	return f.start("starts at", "desk", "-orders", strconv.Itoa(orders))
}

func (f *floor) worker(slot int) *exec.Cmd {
	return f.start("is ready", "worker", "-slot", strconv.Itoa(slot), "-effort", "2ms")
}

func (f *floor) awaitFills(n int) {
	testproc.Eventually(f, "more fills", func() bool { return bytes.Count(f.read("blotter.jsonl"), []byte("\n")) >= n })
}

// checkBlotter returns the workers that filled the orders, which must all be there once.
func (f *floor) checkBlotter() map[string]bool {
	workers, filled := map[string]bool{}, map[int64]bool{}
	for line := range bytes.Lines(f.read("blotter.jsonl")) {
		n := gjson.GetBytes(line, "order").Int()
		if !gjson.ValidBytes(line) || filled[n] || n < 1 || n > orders {
			f.Fatalf("the blotter has a wrong or repeated line: %s", line)
		}
		filled[n], workers[gjson.GetBytes(line, "worker").String()] = true, true
	}
	if len(filled) != orders {
		f.Fatalf("the blotter has %d of %d fills", len(filled), orders)
	}
	return workers
}

func TestADeskThatKeepsCrashingEntersEachOrderOnce(t *testing.T) {
	f := openFloor(t)
	f.worker(1)
	for run := 1; run <= 5; run++ {
		desk := f.desk(orders)
		f.awaitFills(run * run * 4)
		kill(desk)
	}
	f.must(os.WriteFile(filepath.Join(f.dir, "blotter.jsonl"), append(f.read("blotter.jsonl"), `{"order":`...), 0o600))
	f.must(f.desk(orders).Wait())
	f.checkBlotter()

	auditor, err := callsign.Connect(f.ctx, f.url)
	f.must(err)
	defer auditor.Close(f.ctx)
	f.must(auditor.Publish(f.ctx, []byte(`{"_dest":"orders","order":`+strconv.Itoa(orders+1)+`}`)))
	log, err := auditor.Subscribe(f.ctx, callsign.FromStart(), callsign.Match(`{"_dest":"orders"}`))
	f.must(err)
	want := int64(1)
	for m, err := range log.Messages(f.ctx) {
		f.must(err)
		if gjson.GetBytes(m.Body, "order").Int() != want {
			t.Fatalf("got %s in place of order %d", m.Body, want)
		}
		want++
		if want > orders+1 {
			break
		}
	}
}

func TestAGridFillsEveryOrderWhileItsWorkersComeAndGo(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("there is no SIGTERM")
	}
	f := openFloor(t)
	killed, stopped := f.worker(1), f.worker(2)
	desk := f.desk(orders)
	f.awaitFills(60)
	kill(killed)
	f.must(stopped.Process.Signal(syscall.SIGTERM))
	f.must(stopped.Wait())
	f.worker(1)
	f.worker(3)
	f.must(desk.Wait())
	if workers := f.checkBlotter(); len(workers) < 2 {
		t.Fatalf("the work was not shared: %v", workers)
	}
}
