//go:build linux

package main

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/prometheus/procfs"
)

// A report is everything that one command measured.
type report struct {
	Command string   `json:"command"`
	Date    string   `json:"date"`
	Machine string   `json:"machine"`
	Notes   []string `json:"notes,omitempty"` // what is missing, and why
	Results []result `json:"results"`
}

// A result is one trial's measurement.
type result struct {
	Work   string `json:"work"`
	System string `json:"system"`
	Round  int    `json:"round"`
	measurement
}

// measure runs the works. Within a round the systems take turns, and a different
// one goes first each time, so that the machine's drift favours none.
func measure(o options, works []work, progress io.Writer) (rep report, failure error) {
	rep.Date, rep.Machine = time.Now().Format(time.DateOnly), describeMachine()
	rounds := 0
	for _, w := range works {
		rounds = max(rounds, cmp.Or(o.Rounds, w.roundsOf("callsign")))
	}
	for round := range rounds {
		for _, w := range works {
			for i := range w.entrants {
				system, began := w.entrants[(i+round)%len(w.entrants)].system, time.Now()
				if round >= cmp.Or(o.Rounds, w.roundsOf(system)) {
					continue
				}
				m, err := runTrial(order{o, w.name, system})
				if err == nil {
					rep.Results = append(rep.Results, result{w.name, system, round + 1, m})
					fmt.Fprintf(progress, "round %d  %-22s %-9s %s  (%.1f s)\n", round+1, w.name, system, m.summary(w), time.Since(began).Seconds())
					if timed, ok := m.Figures["seconds"]; ok && o.Scale >= 1 && timed < w.job.Limit.Seconds() {
						rep.Notes = append(rep.Notes, fmt.Sprintf("%s was timed for only %.1f s on %s", w.name, timed, system))
					}
					continue
				}
				if !errors.As(err, new(skipped)) {
					err = fmt.Errorf("%s failed on %s: %w", w.name, system, err)
					failure = errors.New("some trials failed")
				}
				if !slices.Contains(rep.Notes, err.Error()) {
					rep.Notes = append(rep.Notes, err.Error())
					fmt.Fprintln(progress, err)
				}
			}
		}
	}
	return rep, failure
}

// skipped says why this machine cannot run a trial.
type skipped string

func (s skipped) Error() string { return string(s) }

const exitSkipped = 3

// skip ends a trial that this machine cannot run.
func skip(reason string) {
	cleanUp()
	fmt.Fprintln(os.Stderr, reason)
	os.Exit(exitSkipped)
}

func runTrial(o order) (m measurement, err error) {
	if s := systems[o.System]; s.program != "" {
		if _, err := exec.LookPath(s.program); err != nil {
			return m, skipped(fmt.Sprintf("%s is left out: %s is not installed", s.title, s.program))
		}
	}
	self, err := os.Executable()
	if err != nil {
		return m, err
	}
	text, err := json.Marshal(o)
	if err != nil {
		return m, err
	}
	var stderr bytes.Buffer
	cmd := exec.Command(self, "as-trial", string(text))
	cmd.Stderr, cmd.SysProcAttr = &stderr, &syscall.SysProcAttr{Pdeathsig: syscall.SIGTERM}
	out, err := cmd.Output()
	switch reason := strings.TrimSpace(stderr.String()); {
	case cmd.ProcessState.ExitCode() == exitSkipped:
		return m, skipped(reason)
	case err != nil:
		return m, errors.New(cmp.Or(reason, err.Error()))
	}
	return m, json.Unmarshal(out, &m)
}

// summary is a line of progress.
func (m measurement) summary(w work) string {
	var parts []string
	for _, f := range w.figures {
		parts = append(parts, f.unit.format(m.Figures[f.key]))
	}
	text := fmt.Sprintf("%-10s", strings.Join(parts, ", "))
	if cores, ok := m.Figures["server_cores"]; ok {
		text += fmt.Sprintf("  cores: server %.2f, load %.2f, other %.2f", cores, m.Figures["load_cores"], m.OtherCores)
	}
	if server, ok := m.Figures["rate"+serverCPU]; ok {
		text += "  CPU: " + formatCPU(server, m.Figures["rate"+loadCPU])
	}
	return text
}

func describeMachine() string {
	text := fmt.Sprintf("%d cores", runtime.NumCPU())
	if fs, err := procfs.NewDefaultFS(); err == nil {
		if cpus, _ := fs.CPUInfo(); len(cpus) > 0 {
			text += " of " + cpus[0].ModelName
		}
		if memory, _ := fs.Meminfo(); memory.MemTotalBytes != nil {
			text += ", " + humanize.IBytes(*memory.MemTotalBytes)
		}
	}
	return fmt.Sprintf("%s, %s/%s, %s", text, runtime.GOOS, runtime.GOARCH, runtime.Version())
}
