package cli

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"github.com/callsign-mq/callsign"
	"github.com/callsign-mq/callsign/internal/base/limit"
	"github.com/callsign-mq/callsign/internal/core/channel"
	"github.com/callsign-mq/callsign/internal/ops/admin"
	"github.com/callsign-mq/callsign/internal/ops/load"
)

const (
	// benchMark starts the names, durables and topic of every run.
	benchMark = "callsign-bench-"
	// benchBytes bounds what one measurement publishes.
	benchBytes      = 256 << 20
	benchLeastSize  = 80 // leaves room for the number and the topic
	cleanUpPatience = 15 * time.Second
)

func init() { register(newBenchCommand) }

type benchFlags struct {
	adminFlags
	size, rate int
	duration   time.Duration
}

func newBenchCommand() *cobra.Command {
	var f benchFlags
	cmd := &cobra.Command{
		Use:   "bench",
		Short: "Measure a server",
		Long: `Measure a persistent channel from this machine: pipelined and single publishes,
the drain of a backlog, and the delay from publish to delivery at a fixed rate.
Every publish is synced, and every delivery is checked. With users, it needs one in
the group admin.

Give it a channel of its own: add "bench: {}" to the configuration's channels. On
one that has clients, durables or others' messages it asks first, since subscribers
would get the test messages, and those would push out retained history.

It deletes its durables and names at the end. Its messages, at most 1 GiB, stay
until the channel's retention drops them. Meanwhile it competes with every channel
for the server's cores and disk.`,
		Example: `  callsign bench
  callsign bench --url wss://mq.example.com:8585/bench --user ops --size 4096 --json`,
		Args: arguments(0, 0),
	}
	f.size = 128
	cmd.Flags().Var((*sizeValue)(&f.size), "size", "the `size` of a message, such as 128 or 4KiB")
	cmd.Flags().IntVar(&f.rate, "rate", 1000, "the `messages` a second at which to measure the delay")
	addDurationFlag(cmd, &f.duration, "duration", 2*time.Second, "the longest that each measurement publishes for")
	return f.destructiveCommand(cmd, f.run)
}

// A benchResult is one line of the output. Latencies are zero if the work has none.
type benchResult struct {
	Work      string  `json:"work"`
	Messages  int     `json:"messages"`
	PerSecond float64 `json:"per_second"`
	P50       float64 `json:"p50_seconds,omitempty"`
	P99       float64 `json:"p99_seconds,omitempty"`
	P999      float64 `json:"p99_9_seconds,omitempty"`
}

func (f *benchFlags) run(r remote, _ []string) error {
	switch {
	case f.size < benchLeastSize || f.size > limit.MessageBytes:
		return usagef("--size must be from %d to %d", benchLeastSize, limit.MessageBytes)
	case f.rate < 1 || f.duration <= 0:
		return usagef("--rate and --duration must be more than zero")
	}
	ctx, abandon := context.WithCancelCause(r.Context())
	defer abandon(nil)
	system := f.system(r.api, abandon)
	summary, err := r.api.Summary(ctx)
	if err != nil {
		return err
	}
	if summary.Persistence == string(channel.None) {
		return fmt.Errorf("channel %q has no persistence; choose another with --channel", summary.Name)
	}
	use, err := othersUse(ctx, system, summary)
	if err = errors.Join(err, cleanUpBench(ctx, system, r.api)); err != nil {
		return err
	}
	if use != "" {
		if err := r.confirm("publish test messages to channel %q, which has %s", summary.Name, use); err != nil {
			return fmt.Errorf("%w, or choose an unused channel with --channel", err)
		}
	}
	results, err := f.measure(ctx, system, r)
	if ctx.Err() != nil {
		return context.Cause(ctx)
	} else if err != nil {
		return err
	}
	if f.json {
		return printJSON(r.OutOrStdout(), results)
	}
	return printBench(r.OutOrStdout(), results, f.size)
}

// system returns the channel under names of this run's own. A lost connection
// would spoil the figures, so it abandons the run.
func (f *benchFlags) system(api *admin.Client, abandon func(error)) *load.Callsign {
	var urls []string
	for _, server := range api.Servers {
		urls = append(urls, "ws"+strings.TrimPrefix(server.JoinPath(api.Channel).String(), "http"))
	}
	run := benchMark + rand.Text()[:8]
	return &load.Callsign{
		URL: strings.Join(urls, ","), Prefix: run + "-", Match: `{"_dest":"` + run + `"}`,
		Options: []callsign.Option{
			callsign.User(api.User, api.Password), callsign.CAFile(f.ca),
			callsign.OnConnection(func(lost error) {
				if lost != nil {
					abandon(lost)
				}
			}),
		},
	}
}

// othersUse says what the channel has that test messages could disturb, if anything.
func othersUse(ctx context.Context, system *load.Callsign, summary admin.Summary) (string, error) {
	switch {
	case summary.Durables > 0:
		return countOf(int64(summary.Durables), "durable"), nil
	case summary.Connections > 0:
		return countOf(int64(summary.Connections), "connection"), nil
	case summary.Stored == 0:
		return "", nil
	}
	client, err := system.Connect(ctx, "check")
	if err != nil {
		return "", err
	}
	history, err := client.Subscribe(ctx, callsign.FromStart())
	if err != nil {
		return "", err
	}
	// The last message may have left the log, so a silence ends the history too.
	for more := true; more; {
		more = false
		reading, stop := context.WithTimeout(ctx, 2*time.Second)
		defer stop()
		for m, err := range history.Messages(reading) {
			switch {
			case err != nil && reading.Err() != nil:
			case err != nil:
				return "", err
			case !bytes.Contains(m.Body, []byte(`"_dest":"`+benchMark)):
				return "messages kept for replay", nil
			case uint64(m.Bookmark().Position) >= summary.Stored:
				return "", nil
			default:
				more = true
			}
		}
	}
	return "", context.Cause(ctx)
}

func (f *benchFlags) measure(ctx context.Context, system *load.Callsign, r remote) (results []benchResult, err error) {
	job := load.Job{Count: benchBytes / f.size, Limit: f.duration, Size: f.size, Fields: strings.Trim(system.Match, "{}")}
	notes := newConsole(r.Command)
	step := func(name string, work load.Work, job load.Job) (result load.Result) {
		if err != nil {
			return result
		}
		if onTerminal(r.ErrOrStderr()) {
			notes.notef("measuring %s", name)
		}
		result, err = work(ctx, system, job)
		err = errors.Join(err, cleanUpBench(ctx, system, r.api))
		if err == nil {
			line := benchResult{Work: name, Messages: result.Handled, PerSecond: result.PerSecond()}
			if len(result.Latencies) > 0 {
				line.P50, line.P99, line.P999 = result.Latency(0.5).Seconds(), result.Latency(0.99).Seconds(), result.Latency(0.999).Seconds()
			}
			results = append(results, line)
		}
		return result
	}
	backlog, paced := job, job
	backlog.Count = step("pipelined publish", load.Pipelined, job).Published
	step("one publish at a time", load.RoundTrips, job)
	step("drain a backlog", load.Drain, backlog)
	paced.Rate, paced.Count = f.rate, int(max(1, min(float64(job.Count), float64(f.rate)*f.duration.Seconds())))
	step("publish to delivery", load.Live, paced)
	return results, err
}

// cleanUpBench deletes the durables and names made so far, even after an interrupt.
func cleanUpBench(ctx context.Context, system *load.Callsign, api *admin.Client) error {
	ctx, stop := context.WithTimeout(context.WithoutCancel(ctx), cleanUpPatience)
	defer stop()
	// Whatever Close fails to do, deleting the names does, since their durables go with them.
	names, _ := system.Close(ctx)
	for _, name := range names {
		if err := api.DeleteName(ctx, name); err != nil && !errors.Is(err, callsign.ErrNotFound) {
			return fmt.Errorf("delete the names that start with %s: %w", system.Prefix, err)
		}
	}
	return nil
}

func printBench(w io.Writer, results []benchResult, size int) error {
	latency := func(seconds float64) string {
		if seconds == 0 {
			return ""
		}
		return fmt.Sprintf("%.2f ms", seconds*1000)
	}
	t := newTable("WORK", ">MESSAGES", ">MESSAGES/S", ">BYTES/S", ">P50", ">P99", ">P99.9")
	for _, r := range results {
		t.add(r.Work, number(r.Messages), perSecond(r.PerSecond), humanize.IBytes(uint64(r.PerSecond*float64(size))),
			latency(r.P50), latency(r.P99), latency(r.P999))
	}
	return t.print(w)
}
