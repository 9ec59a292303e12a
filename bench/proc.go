//go:build linux

package main

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"net"
	"os"
	"os/exec"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/prometheus/procfs"
)

// What a trial has to clean up.
var (
	tempDir string
	procsMu sync.Mutex
	procs   []*proc
)

// A proc is a server that the trial started, in a process group of its own.
type proc struct {
	cmd     *exec.Cmd
	log     string
	profile string // the file for its CPU profile, if it can write one
	killed  atomic.Bool
	done    chan struct{}
}

// spawn starts a server. If it ends by itself, the trial fails.
func spawn(env []string, command ...string) *proc { return spawnWithStderr(nil, env, command...) }

// spawnWithStderr is spawn with a standard error of the caller's, unless that is nil.
func spawnWithStderr(stderr *os.File, env []string, command ...string) *proc {
	log := must(os.CreateTemp(tempDir, "log-"))
	defer log.Close()
	cmd := exec.Command(command[0], command[1:]...)
	cmd.Env, cmd.Stdout, cmd.Stderr = append(os.Environ(), env...), log, cmp.Or(stderr, log)
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGKILL}
	check(cmd.Start())
	p := &proc{cmd: cmd, log: log.Name(), done: make(chan struct{})}
	procsMu.Lock()
	procs = append(procs, p)
	procsMu.Unlock()
	go func() {
		err := cmd.Wait()
		close(p.done)
		if !p.killed.Load() {
			out := p.output()
			fail("%s exited (%v):\n%s", cmd, err, out[max(0, len(out)-2000):])
		}
	}()
	return p
}

// output returns what the server has printed.
func (p *proc) output() []byte {
	out, _ := os.ReadFile(p.log) // gone only once the trial is over
	return out
}

// kill is kill -9. It returns once the process is gone.
func (p *proc) kill() {
	if !p.killed.Swap(true) {
		_ = syscall.Kill(-p.cmd.Process.Pid, syscall.SIGKILL) // it may have ended
	}
	<-p.done
}

func (p *proc) stat() procfs.Proc { return must(procfs.NewProc(p.cmd.Process.Pid)) }

// memory returns the resident bytes.
func (p *proc) memory() float64 { return float64(must(p.stat().NewStatus()).VmRSS) }

// peakMemory returns the most resident bytes so far.
func (p *proc) peakMemory() float64 { return float64(must(p.stat().NewStatus()).VmHWM) }

// cpu returns the CPU seconds used.
func (p *proc) cpu() float64 { return must(p.stat().Stat()).CPUTime() }

// cleanUp keeps the lock, so only its first caller goes on, and the errors that
// come of stopping the servers are not reported.
func cleanUp() {
	procsMu.Lock()
	for _, p := range procs {
		p.kill()
	}
	os.RemoveAll(tempDir)
}

var portsTaken = map[int]bool{}

// freePort picks below the ports of outgoing connections, which could otherwise
// take it before the server listens.
func freePort() int {
	for {
		port := 10_000 + rand.IntN(22_000)
		if l, err := net.Listen("tcp", loopback(port)); err == nil && l.Close() == nil && !portsTaken[port] {
			portsTaken[port] = true
			return port
		}
	}
}

func loopback(port int) string { return fmt.Sprint("127.0.0.1:", port) }

func awaitPort(port int) {
	await(func() bool {
		c, err := net.Dial("tcp", loopback(port))
		return err == nil && c.Close() == nil
	})
}

func ownCPU(who int) float64 {
	var u syscall.Rusage
	_ = syscall.Getrusage(who, &u) // fails only on bad arguments
	return time.Duration(u.Utime.Nano() + u.Stime.Nano()).Seconds()
}

// otherCPU returns the machine's busy and stolen CPU seconds, less those of this
// process and its ended children. Its growth during a trial measures noise.
func otherCPU() float64 {
	fs, err := procfs.NewDefaultFS()
	if err != nil {
		return 0
	}
	stat, _ := fs.Stat()
	c := stat.CPUTotal
	return c.User + c.Nice + c.System + c.IRQ + c.SoftIRQ + c.Steal - ownCPU(syscall.RUSAGE_SELF) - ownCPU(syscall.RUSAGE_CHILDREN)
}
