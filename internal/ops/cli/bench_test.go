package cli_test

import (
	"bytes"
	"context"
	"encoding/json"
	"io"
	"slices"
	"strings"
	"testing"

	"github.com/callsign-mq/callsign"
	"github.com/callsign-mq/callsign/internal/ops/cli"
	"github.com/callsign-mq/callsign/internal/testing/testproc"
)

var quickBench = []string{"bench", "--duration", "10ms"}

func (o operator) seesNothingLeft() {
	o.Helper()
	o.sees(0, `^\[\]$`, "durables", "--json")
	o.sees(0, `^\[\]$`, "clients", "--json")
}

func TestBenchMeasuresAndCleansUp(t *testing.T) {
	o := newOperator(t)
	o.sees(0, `^publish to delivery 10 \S+ .* ms$`, quickBench...)
	o.seesNothingLeft()

	// Its own history does not count as use.
	var results []struct {
		Messages  int
		PerSecond float64 `json:"per_second"`
	}
	if err := json.Unmarshal([]byte(o.sees(0, "", append(quickBench, "--json", "--size", "4096")...)), &results); err != nil {
		t.Fatal(err)
	}
	if len(results) != 4 || results[0].PerSecond <= 0 || results[2].Messages != results[0].Messages {
		t.Errorf("got %+v", results)
	}
	o.seesNothingLeft()
}

func TestBenchLeavesAChannelInUseAlone(t *testing.T) {
	for has, use := range map[string]func(operator){
		"1 durable": func(o operator) { o.makeBacklog("desk", "fills") },
		"messages kept for replay": func(o operator) {
			o.sees(0, "", quickBench...)
			o.sees(0, "", "pub", `{"n":1}`)
		},
		"1 connection": func(o operator) {
			c, err := callsign.Connect(o.Context(), o.url)
			if err != nil {
				o.Fatal(err)
			}
			o.Cleanup(func() { _ = c.Close(context.Background()) })
		},
	} {
		t.Run(has, func(t *testing.T) {
			o := newOperator(t)
			use(o)
			before := o.stored()
			testproc.Eventually(t, "the refusal", func() bool { // the server may not have seen pub leave yet
				status, _, stderr := o.run(quickBench...)
				if status != 1 || o.stored() != before {
					t.Fatalf("status %d, and %d messages after %d: %s", status, o.stored(), before, stderr)
				}
				return strings.Contains(stderr, "which has "+has)
			})
			o.sees(0, "drain a backlog", append(quickBench, "--yes")...)
		})
	}
}

func (o operator) stored() int {
	type summary struct {
		Name   string
		Stored int
	}
	var status struct{ Channels []summary }
	if err := json.Unmarshal([]byte(o.sees(0, "", "status", "--json")), &status); err != nil {
		o.Fatal(err)
	}
	return status.Channels[slices.IndexFunc(status.Channels, func(s summary) bool { return s.Name == "channel" })].Stored
}

func TestInterruptedBenchCleansUp(t *testing.T) {
	o := newOperator(t)
	ctx, interrupt := context.WithCancel(t.Context())
	var stderr bytes.Buffer
	ended := make(chan int)
	go func() {
		ended <- cli.Run(ctx, []string{"bench", "--url", o.url, "--duration", "300ms"}, o.stdin, io.Discard, &stderr)
	}()
	testproc.Eventually(t, "a durable", func() bool { return strings.Contains(o.sees(0, "", "durables"), "callsign-bench-") })
	interrupt()
	if status := <-ended; status != 1 || !strings.Contains(stderr.String(), "interrupted") {
		t.Errorf("status %d: %s", status, &stderr)
	}
	o.seesNothingLeft()
}

func TestBenchRefusesWhatItCannotMeasure(t *testing.T) {
	o := newOperator(t)
	o.sees(1, "has no persistence", "bench", "--channel", "live")
	o.sees(2, "--size must be from", "bench", "--size", "1")
	o.sees(2, "must be more than zero", "bench", "--rate", "0")
}
