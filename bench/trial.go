//go:build linux

package main

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"runtime/debug"
	"runtime/pprof"
	"slices"
	"syscall"
	"time"

	"github.com/callsign-mq/callsign/internal/ops/load"
)

// A trial is one system doing one work. It has a process to itself, so it inherits
// no heap from another, and any error may end it at once through fail.
type trial struct {
	options
	entrant
	work string
	job  load.Job
	sys  system
	// stderr, if set, is the standard error of the Callsign servers.
	stderr *os.File
	measurement
}

// A measurement is what a trial prints.
type measurement struct {
	Version string             `json:"version"`
	Figures map[string]float64 `json:"figures"`
	// OtherCores is the CPU that other processes used meanwhile.
	OtherCores float64 `json:"other_cores"`
}

// An order tells a trial's process what to do.
type order struct {
	Options      options
	Work, System string
}

// ctx is the trial's. It never ends, because the process does.
var ctx = context.Background()

const trialTimeout = 2 * time.Minute

func asTrial(args []string) {
	var o order
	check(json.Unmarshal([]byte(args[0]), &o))
	w, _ := findWork(o.Work)
	t := &trial{options: o.Options, work: w.name, job: w.job}
	for _, e := range w.entrants {
		if e.system == o.System {
			t.entrant = e
		}
	}
	t.Figures, t.job.Watch = map[string]float64{}, t.watch
	t.job.Count, t.job.Limit = t.scaled(cmp.Or(t.count, t.job.Count)), time.Duration(float64(t.job.Limit)*t.Scale)
	debug.SetGCPercent(400) // the load shares its cores with the server

	tempDir = must(os.MkdirTemp("", "callsign-bench-"))
	signals := make(chan os.Signal, 1)
	signal.Notify(signals, os.Interrupt, syscall.SIGTERM)
	go func() { fail("%v", <-signals) }()
	time.AfterFunc(time.Duration(float64(trialTimeout)*max(1, t.Scale)), func() { fail("timed out") })

	began, before := time.Now(), otherCPU()
	w.run(t)
	t.Version = t.sys.version()
	cleanUp()
	t.OtherCores = max(0, otherCPU()-before) / time.Since(began).Seconds()
	if err := json.NewEncoder(os.Stdout).Encode(t.measurement); err != nil {
		os.Exit(1)
	}
}

func (t *trial) scaled(n int) int { return max(1, int(float64(n)*t.Scale)) }

func (t *trial) start() system {
	t.sys = systems[t.system].start(t)
	return t.sys
}

// note keeps a result's figures.
func (t *trial) note(r load.Result) {
	t.Figures["count"], t.Figures["seconds"] = float64(r.Handled), r.Elapsed.Seconds()
	t.noteRate("rate", r.PerSecond())
	if len(r.Latencies) > 0 {
		for key, q := range map[string]float64{"p50": 0.5, "p99": 0.99, "p99.9": 0.999} {
			t.Figures[key] = r.Latency(q).Seconds()
		}
	}
}

// A rate's key with these endings has the CPU seconds for each thing that the rate counts.
const serverCPU, loadCPU = "_server_cpu", "_load_cpu"

// noteRate keeps the rate of the latest timed part, with its cost.
func (t *trial) noteRate(key string, rate float64) {
	t.Figures[key] = rate
	if cores, ok := t.Figures["server_cores"]; ok && rate > 0 {
		t.Figures[key+serverCPU], t.Figures[key+loadCPU] = cores/rate, t.Figures["load_cores"]/rate
	}
}

// serversCPU returns the CPU seconds that the server has used, or all nodes of a cluster.
func (t *trial) serversCPU() (seconds float64) {
	if t.nodes <= 1 {
		return t.sys.server().cpu()
	}
	procsMu.Lock()
	nodes := slices.Clone(procs)
	procsMu.Unlock()
	for _, p := range nodes {
		if !p.killed.Load() {
			seconds += p.cpu()
		}
	}
	return seconds
}

// loadsCPU returns the CPU seconds of this process and of the tools that it has run.
func loadsCPU() float64 { return ownCPU(syscall.RUSAGE_SELF) + ownCPU(syscall.RUSAGE_CHILDREN) }

// watch notes the cores that the server and the load use in the timed part, and
// profiles them if asked.
func (t *trial) watch() (stop func()) {
	server := t.sys.server()
	if t.profile("load") != "" {
		check(pprof.StartCPUProfile(must(os.Create(t.profile("load")))))
		server.toggleProfile()
	}
	began, serverBefore, loadBefore := time.Now(), t.serversCPU(), loadsCPU()
	return func() {
		elapsed := time.Since(began).Seconds()
		t.Figures["server_cores"] = (t.serversCPU() - serverBefore) / elapsed
		t.Figures["load_cores"] = (loadsCPU() - loadBefore) / elapsed
		if t.profile("load") != "" {
			pprof.StopCPUProfile()
			server.toggleProfile()
		}
	}
}

// profile returns the path for one side's CPU profile, or "" if none is wanted.
func (t *trial) profile(side string) string {
	if t.Profiles == "" || t.system != "callsign" {
		return ""
	}
	check(os.MkdirAll(t.Profiles, 0o755))
	return must(filepath.Abs(filepath.Join(t.Profiles, t.work+"."+side+".pprof")))
}

// fail ends the trial, from any goroutine, and leaves nothing behind.
func fail(format string, args ...any) {
	cleanUp()
	fmt.Fprintf(os.Stderr, format+"\n", args...)
	os.Exit(1)
}

func check(err error) {
	if err != nil {
		fail("%v", err)
	}
}

func must[T any](v T, err error) T {
	check(err)
	return v
}

// await polls until ok is true. The trial's time-out bounds it.
func await(ok func() bool) {
	check(load.Await(ctx, func() (bool, error) { return ok(), nil }))
}

func checkCount(what string, got, want int) {
	if got != want {
		fail("%s: %d, want %d", what, got, want)
	}
}
