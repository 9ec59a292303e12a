//go:build linux

package main

import (
	"bytes"
	"encoding/json"
	"encoding/xml"
	"flag"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

var everything = flag.Bool("everything", false, "also run the works that take seconds to start, such as clusters")

// The test's program is its own child processes too.
func TestMain(m *testing.M) {
	if !playRole(os.Args[1:]) {
		m.Run()
	}
}

func TestEveryWorkRunsAndHasItsFigures(t *testing.T) {
	for _, w := range allWorks() {
		if strings.HasSuffix(w.name, tenfold) || w.entrants[0].nodes > 1 && !*everything {
			continue
		}
		t.Run(w.name, func(t *testing.T) {
			file := filepath.Join(t.TempDir(), "report.json")
			args := []string{"-works", w.name, "-rounds", "1", "-scale", "0.002", "-json", file}
			if !*everything {
				args = append(args, "-systems", "callsign,redis,nats")
			}
			var out bytes.Buffer
			if err := run(args, &out, &out); err != nil {
				t.Fatalf("%v:\n%s", err, &out)
			}
			rep, err := readReport(file)
			for _, f := range w.figures {
				if rep.row(w.name, f).value("callsign") == "" || !strings.Contains(out.String(), f.title) {
					t.Errorf("no figure %q (%v) in:\n%s", f.key, err, &out)
				}
			}
		})
	}
}

func TestAMissingPeerIsReported(t *testing.T) {
	t.Setenv("PATH", t.TempDir())
	var out bytes.Buffer
	err := run([]string{"-works", "publish", "-systems", "redis"}, &out, io.Discard)
	if os.Getenv("REDIS_SERVER") == "" && (err != nil || !strings.Contains(out.String(), "Redis is left out")) {
		t.Errorf("got %v and:\n%s", err, &out)
	}
}

func TestUnknownChoicesAreRefused(t *testing.T) {
	for _, option := range []string{"-works", "-systems", "-suite"} {
		if err := run([]string{option, "nonesuch"}, io.Discard, io.Discard); err == nil || !strings.Contains(err.Error(), `"nonesuch"`) {
			t.Errorf("%s: got %v", option, err)
		}
	}
}

func TestPageComparesWithTheBestSyncingPeer(t *testing.T) {
	rep := report{Command: "bench"}
	add := func(work, system, key string, rounds ...float64) {
		for i, v := range rounds {
			rep.Results = append(rep.Results, result{work, system, i + 1, measurement{Figures: map[string]float64{key: v}}})
		}
	}
	add("work-queue", "callsign", "rate", 900, 1000, 2400)
	add("work-queue", "redis", "rate", 100, 100, 100)
	add("work-queue", "nats", "rate", 300, 200, 400)
	add("work-queue", "rabbitmq", "rate", 5000, 5000, 5000)
	add("live", "callsign", "rate", 3000)
	add("live", "callsign", "rate"+serverCPU, 0.123e-6)
	add("live", "callsign", "rate"+loadCPU, 25.4e-6)
	add("live", "rabbitmq", "rate", 1000)
	add("publish-one", "callsign", "p50", 0.003, 0.003, 0.003)
	add("publish-one", "redis", "p50", 0.002, 0.002, 0.002)
	add("publish-one", "nats", "p50", 0.009, 0.009, 0.009)

	dir := t.TempDir()
	page, file := filepath.Join(dir, "page.md"), filepath.Join(dir, "report.json")
	write := func(path string, data []byte, err error) {
		if err != nil || os.MkdirAll(filepath.Join(dir, "images"), 0o755) != nil || os.WriteFile(path, data, 0o644) != nil {
			t.Fatalf("cannot write %s: %v", path, err)
		}
	}
	data, err := json.Marshal(rep)
	write(file, data, err)
	write(page, []byte("<!-- begin peers -->\n<!-- end peers -->\n<!-- begin waiting -->\n<!-- end waiting -->\n"), nil)
	if err := run([]string{"-page", page, file}, io.Discard, io.Discard); err != nil {
		t.Fatal(err)
	}
	text, _ := os.ReadFile(page)
	for _, want := range []string{
		"| 1k/s | 100/s | 300/s | 5k/s | 5.0× NATS (3.0–6.0) |  |\n",
		"| 3k/s (0.12 + 25 µs) |  |  | 1k/s | 3.0× RabbitMQ | ≥ 1.5×: met |\n",
		"| 3 ms | 2 ms | 9 ms | 1.50× Redis (1.50–1.50) | ≤ 0.8×: **missed** |\n\n`bench`",
		"<!-- end peers -->",
	} {
		if !strings.Contains(string(text), want) {
			t.Errorf("no %q in:\n%s", want, text)
		}
	}
	var drawn struct {
		Text []string `xml:"text"`
	}
	svg, _ := os.ReadFile(filepath.Join(dir, chartFile))
	if err := xml.Unmarshal(svg, &drawn); err != nil || drawn.Text[len(drawn.Text)-1] != "0.67× Redis" {
		t.Errorf("the chart has %q (%v)", drawn.Text, err)
	}
}
