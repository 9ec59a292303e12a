//go:build linux

package main

import (
	"bufio"
	"fmt"
	"io"
	"os"
	"os/exec"
	"syscall"
	"time"

	"github.com/callsign-mq/callsign"
)

// A bystander publishes one small message at a time, to the channel on which others cause
// heavy work. It has a process to itself, so that the load's pauses are not counted.

// bystanderTarget is the longest that one of its publishes should take.
const bystanderTarget = 50 * time.Millisecond

// asBystander prints a line once it is publishing. When its input ends, it prints the
// seconds that its slowest publish took.
func asBystander(args []string) {
	c := must(callsign.Connect(ctx, args[0], callsign.Name("bystander")))
	publish := func() { check(c.Publish(ctx, []byte(`{"bystander":true}`))) }
	publish()
	fmt.Println("ready")
	ended := make(chan struct{})
	go func() {
		must(io.Copy(io.Discard, os.Stdin))
		close(ended)
	}()
	for slowest := 0.0; ; {
		slowest = max(slowest, secondsOf(publish))
		select {
		case <-ended:
			fmt.Println(slowest)
			return
		case <-time.After(time.Millisecond):
		}
	}
}

// besideBystander notes a bystander's slowest publish during some work, and for the
// job's Limit after it, in which the server does what the work has left it to do.
func (t *trial) besideBystander(s *callsignSystem, work func()) {
	cmd := exec.Command(must(os.Executable()), "as-bystander", s.URL)
	cmd.Stderr, cmd.SysProcAttr = os.Stderr, &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	input, output := must(cmd.StdinPipe()), bufio.NewReader(must(cmd.StdoutPipe()))
	check(cmd.Start())
	must(output.ReadString('\n'))
	must(t.job.Time(func() error {
		work()
		time.Sleep(t.job.Limit)
		return nil
	}))
	check(input.Close())
	var slowest float64
	must(fmt.Fscan(output, &slowest))
	check(cmd.Wait())
	t.Figures["slowest"] = slowest
}

// bystander shows the worst of each work's rounds.
func (rep report) bystander() table {
	t := table{{"During", "A bystander's slowest publish", "Target"}}
	for _, w := range bystanderWorks() {
		slowest := 0.0
		for _, r := range rep.Results {
			if r.Work == w.name {
				slowest = max(slowest, r.Figures["slowest"])
			}
		}
		verdict := "met"
		if slowest > bystanderTarget.Seconds() {
			verdict = missed
		}
		if slowest > 0 {
			t = append(t, []string{w.figures[0].title, seconds.format(slowest), "≤ " + seconds.format(bystanderTarget.Seconds()) + ": " + verdict})
		}
	}
	return t
}
