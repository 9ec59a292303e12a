package testproc

import (
	"bytes"
	"errors"
	"io"
	"os"
	"os/exec"
	"strings"
	"sync"
	"testing"
	"time"
)

// A Command is one run of the program.
type Command struct {
	Args    []string
	Program string   // its path; empty for the one that is built from this source
	Env     []string // added to the test's own
	// Nil gives empty input, and output that is kept for the Process to return.
	Stdin          io.Reader
	Stdout, Stderr io.Writer
}

// A Result is how a process ended.
type Result struct {
	Code           int // -1 if a signal ended it
	Stdout, Stderr string
}

// A Process is the program while it runs. Call its methods from the test's goroutine.
type Process struct {
	t              testing.TB
	cmd            *exec.Cmd
	stdout, stderr output
	exited         chan struct{}
}

// Start starts the program in an empty folder.
func (c Command) Start(t testing.TB) *Process {
	t.Helper()
	if c.Program == "" {
		c.Program = Binary(t)
	}
	p := &Process{t: t, cmd: exec.Command(c.Program, c.Args...), exited: make(chan struct{})}
	p.cmd.Dir, p.cmd.Env = t.TempDir(), append(os.Environ(), c.Env...)
	p.cmd.Stdin, p.cmd.Stdout, p.cmd.Stderr = c.Stdin, c.Stdout, c.Stderr
	if c.Stdout == nil {
		p.cmd.Stdout = &p.stdout
	}
	if c.Stderr == nil {
		p.cmd.Stderr = &p.stderr
	}
	if err := p.cmd.Start(); err != nil {
		t.Fatal(err)
	}
	go func() {
		defer close(p.exited)
		_ = p.cmd.Wait() // ProcessState has the outcome.
	}()
	t.Cleanup(func() {
		p.Kill()
		if t.Failed() {
			t.Logf("standard error of %s:\n%s", p, p.Stderr())
		}
	})
	return p
}

// Run runs the program to its end.
func (c Command) Run(t testing.TB) Result {
	t.Helper()
	return c.Start(t).Wait()
}

// Output runs the program, which must succeed, and returns its standard output.
func (c Command) Output(t testing.TB) string {
	t.Helper()
	return c.Start(t).Output()
}

// Pipe returns the two ends of an operating-system pipe, which close with the
// test. As a Command's Stdin, the first lets the test feed a running process.
func Pipe(t testing.TB) (r, w *os.File) {
	t.Helper()
	r, w, err := os.Pipe()
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		r.Close()
		w.Close()
	})
	return r, w
}

// String returns the command line.
func (p *Process) String() string { return "callsign " + strings.Join(p.cmd.Args[1:], " ") }

// PID returns the process's id.
func (p *Process) PID() int { return p.cmd.Process.Pid }

// Stdout returns the standard output so far.
func (p *Process) Stdout() string { return p.stdout.String() }

// Printed returns the length of the standard output so far.
func (p *Process) Printed() int {
	p.stdout.mu.Lock()
	defer p.stdout.mu.Unlock()
	return p.stdout.buf.Len()
}

// Stderr returns the standard error so far.
func (p *Process) Stderr() string { return p.stderr.String() }

// Running reports whether the process has not yet ended.
func (p *Process) Running() bool {
	select {
	case <-p.exited:
		return false
	default:
		return true
	}
}

// Await waits until done reports true. It fails the test if the process ends first.
func (p *Process) Await(what string, done func() bool) {
	p.t.Helper()
	Eventually(p.t, what, func() bool {
		running := p.Running()
		if done() {
			return true
		}
		if !running {
			p.t.Fatalf("%s ended (%s) before %s", p, p.cmd.ProcessState, what)
		}
		return false
	})
}

// AwaitStdout waits until the standard output contains text.
func (p *Process) AwaitStdout(text string) {
	p.t.Helper()
	p.Await("it printed "+text, func() bool { return strings.Contains(p.Stdout(), text) })
}

// AwaitStderr waits until the standard error contains text.
func (p *Process) AwaitStderr(text string) {
	p.t.Helper()
	p.Await("it reported "+text, func() bool { return strings.Contains(p.Stderr(), text) })
}

// Signal sends a signal and does not wait for its effect.
func (p *Process) Signal(sig os.Signal) {
	p.t.Helper()
	if err := p.cmd.Process.Signal(sig); err != nil {
		p.t.Fatalf("signal %s: %v", p, err)
	}
}

// Kill ends the process as kill -9 does, and waits until it is gone.
func (p *Process) Kill() {
	if p.Running() {
		if err := p.cmd.Process.Kill(); err != nil && !errors.Is(err, os.ErrProcessDone) {
			p.t.Errorf("kill %s: %v", p, err)
		}
	}
	<-p.exited
}

// Wait waits for the process to end by itself.
func (p *Process) Wait() Result {
	p.t.Helper()
	select {
	case <-p.exited:
	case <-time.After(Patience):
		p.t.Fatalf("%s did not end", p)
	}
	return Result{p.cmd.ProcessState.ExitCode(), p.Stdout(), p.Stderr()}
}

// Output waits for the process, which must succeed, and returns its standard output.
func (p *Process) Output() string {
	p.t.Helper()
	result := p.Wait()
	if result.Code != 0 {
		p.t.Fatalf("%s: %s", p, p.cmd.ProcessState)
	}
	return result.Stdout
}

// output is a buffer that a test may read while the process writes to it.
type output struct {
	mu  sync.Mutex
	buf bytes.Buffer
}

func (o *output) Write(p []byte) (int, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.buf.Write(p)
}

func (o *output) String() string {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.buf.String()
}
