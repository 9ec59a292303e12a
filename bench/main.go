//go:build linux

// Command bench measures Callsign beside other messaging systems on this machine.
// Each trial starts one server on loopback in a temporary folder (TMPDIR picks the
// disk), does one work, verifies the messages and cleans up. See docs/performance.md.
package main

import (
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"path"
	"slices"
	"strings"
)

// options are the command line. A trial's process gets them too.
type options struct {
	Suite, Works, Systems string
	Rounds                int
	Scale                 float64
	Callsign              string
	Profiles              string
	JSON, Page            string
	List                  bool
}

func main() {
	if playRole(os.Args[1:]) {
		return
	}
	if err := run(os.Args[1:], os.Stdout, os.Stderr); err != nil && !errors.Is(err, flag.ErrHelp) {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

// playRole runs this program as one of its own child processes, if args say so.
func playRole(args []string) bool {
	roles := map[string]func([]string){
		"as-trial": asTrial, "as-callsign": asCallsign, "as-nats": asNATS, "as-replayer": asReplayer, "as-bystander": asBystander,
	}
	if len(args) == 0 || roles[args[0]] == nil {
		return false
	}
	roles[args[0]](args[1:])
	return true
}

func run(args []string, stdout, stderr io.Writer) error {
	var o options
	flags := flag.NewFlagSet("bench", flag.ContinueOnError)
	flags.SetOutput(stderr)
	flags.StringVar(&o.Suite, "suite", "peers", "the suite to run: peers, waiting, cluster, mqtt, pools, latency, features, views, fleet or bystander")
	flags.StringVar(&o.Works, "works", "", "run these works, of any suite: names or `patterns`, comma-separated")
	flags.StringVar(&o.Systems, "systems", "", "run only these `systems`, comma-separated: callsign, redis, nats, rabbitmq, mosquitto, rabbitmq-quorum")
	flags.IntVar(&o.Rounds, "rounds", 0, "how often to run each work (default: 3, but once for the slowest and for peers that decide no target)")
	flags.Float64Var(&o.Scale, "scale", 1, "multiply counts and durations by this")
	flags.StringVar(&o.Callsign, "callsign", "", "measure this callsign `program` (default: the one compiled in)")
	flags.StringVar(&o.Profiles, "profiles", "", "write CPU profiles of the Callsign server and the load to this `folder`")
	flags.StringVar(&o.JSON, "json", "", "write every measurement to this `file`")
	flags.StringVar(&o.Page, "page", "", "measure nothing, but fill this Markdown `file` and its chart from the JSON files that follow")
	flags.BoolVar(&o.List, "list", false, "list the works and exit")
	if err := flags.Parse(args); err != nil {
		return err
	}
	switch {
	case o.Page != "":
		return writePage(o.Page, flags.Args())
	case flags.NArg() > 0:
		return fmt.Errorf("unexpected argument %q", flags.Arg(0))
	case o.Scale <= 0 || o.Rounds < 0:
		return errors.New("-scale and -rounds must be positive")
	case o.List:
		printWorks(stdout)
		return nil
	}
	works, err := o.chosenWorks()
	if err != nil {
		return err
	}
	rep, failure := measure(o, works, stderr)
	rep.Command = strings.Join(append([]string{"go run -C bench ."}, args...), " ")
	rep.print(stdout)
	if o.JSON != "" {
		data, err := json.MarshalIndent(rep, "", " ")
		failure = errors.Join(failure, err, os.WriteFile(o.JSON, append(data, '\n'), 0o644))
	}
	return failure
}

// chosenWorks returns the works to run, each with only the chosen systems.
func (o options) chosenWorks() (works []work, err error) {
	patterns, chosen := strings.Split(o.Works, ","), strings.Split(o.Systems, ",")
	for _, name := range chosen {
		if _, known := systems[name]; !known && o.Systems != "" {
			return nil, fmt.Errorf("there is no system %q", name)
		}
	}
	for _, pattern := range patterns {
		found := false
		for _, w := range allWorks() {
			if named, _ := path.Match(pattern, w.name); named || o.Works == "" && w.suite == o.Suite {
				w.entrants = slices.DeleteFunc(slices.Clone(w.entrants), func(e entrant) bool {
					return o.Systems != "" && !slices.Contains(chosen, e.system)
				})
				works, found = append(works, w), true
			}
		}
		if !found && o.Works == "" {
			return nil, fmt.Errorf("there is no suite %q; see -list", o.Suite)
		} else if !found {
			return nil, fmt.Errorf("there is no work %q; see -list", pattern)
		}
	}
	return works, nil
}
