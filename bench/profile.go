//go:build linux

package main

import (
	"log"
	"os"
	"os/signal"
	"runtime/pprof"
	"syscall"
)

// A trial starts and stops the server's CPU profile with SIGUSR1. The file has a
// suffix while it is being written, which tells the trial when each has happened.
const (
	profileVariable = "BENCH_PROFILE"
	unfinished      = ".part"
)

// profileOnSignal is the server's side.
func profileOnSignal() {
	path := os.Getenv(profileVariable)
	if path == "" {
		return
	}
	signals := make(chan os.Signal, 1)
	signal.Notify(signals, syscall.SIGUSR1)
	go func() {
		for range signals {
			f, err := os.Create(path + unfinished)
			if err == nil {
				err = pprof.StartCPUProfile(f)
			}
			if err == nil {
				<-signals
				pprof.StopCPUProfile()
				err = os.Rename(f.Name(), path)
			}
			if err != nil {
				log.Fatal(err)
			}
		}
	}()
}

func (p *proc) toggleProfile() {
	if p.profile == "" {
		return
	}
	profiling := func() bool { _, err := os.Stat(p.profile + unfinished); return err == nil }
	before := profiling()
	check(p.cmd.Process.Signal(syscall.SIGUSR1))
	await(func() bool { return profiling() != before })
}
