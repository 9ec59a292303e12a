package cli

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"github.com/callsign-mq/callsign"
	"github.com/callsign-mq/callsign/internal/base/limit"
	"github.com/callsign-mq/callsign/internal/base/topic"
)

// inputLull is how long the input may pause before pub asks after its messages,
// so that a refusal is reported without waiting for another line.
const inputLull = 20 * time.Millisecond

func init() { register(newPubCommand) }

func newPubCommand() *cobra.Command {
	var flags clientFlags
	var input envelopeFlags
	var firstSeq uint64
	var asJSON bool
	cmd := &cobra.Command{
		Use:   "pub [MESSAGE...]",
		Short: "Publish messages",
		Long: `Publish the arguments, or else standard input: JSON Lines, indented JSON or an array.
Each message is a JSON object, unless --raw or --envelope is given. The command succeeds
once all are on the server's disk, and rides out a restart of the server without storing
any twice.

It stops at the first message that is refused: all before it are stored, and none
after it. With --name and --first-seq, running it again stores only what is missing.`,
		Example: `  callsign pub '{"_dest":"fills","qty":100}'
  callsign pub --name loader --first-seq 1 --json < fills.jsonl
  callsign pub --topic photos/7 --content-type image/png --header camera=north --raw < photo.png
  callsign pub --delay 10m '{"_dest":"reminders","order":17}'
  callsign sub --from start --idle 1s --envelope | callsign pub --envelope --url ws://other:8585/channel`,
		RunE: func(cmd *cobra.Command, args []string) error {
			switch given := cmd.Flags().Changed("first-seq"); {
			case given && firstSeq == 0:
				return usagef("--first-seq must be 1 or more")
			case given && flags.name == "":
				return usagef("--first-seq needs --name, by which the server knows what an earlier run has stored")
			case slices.Equal(args, []string{"-"}):
				return usagef("- would be the message itself; to read standard input, give no argument")
			}
			notes := newConsole(cmd)
			if err := input.parse(notes); err != nil {
				return err
			}
			if name := input.envelope.Topic; name != "" && !topic.ValidName(name) {
				notes.notef("no topic filter can match %q: %v", name, topic.CheckName(name))
			}
			client, err := flags.connect(cmd.Context(), notes, nil)
			if err != nil {
				return err
			}
			r := &pubRun{ctx: cmd.Context(), client: client, input: &input, nextSeq: cmp.Or(firstSeq, client.NextSeq())}
			switch {
			case len(args) > 0:
				err = r.publishArguments(args)
			case input.raw:
				err = r.publishWhole(cmd.InOrStdin(), notes)
			default:
				err = r.publishStream(cmd.InOrStdin(), notes)
			}
			stats := client.Stats()
			if asJSON {
				err = cmp.Or(err, printPubSummary(cmd.OutOrStdout(), stats))
			} else if err == nil {
				notes.notef("%s", describeOutcome(stats, ""))
			}
			return err
		},
	}
	flags.addLogonFlags(cmd)
	input.add(cmd)
	cmd.Flags().Uint64Var(&firstSeq, "first-seq", 0, "number the messages from `N`; those that the name has stored already are duplicates")
	cmd.Flags().BoolVar(&asJSON, "json", false, "print the counts as JSON")
	return cmd
}

func printPubSummary(w io.Writer, stats callsign.Stats) error {
	return json.NewEncoder(w).Encode(struct {
		Stored     uint64 `json:"stored"`
		Duplicates uint64 `json:"duplicates"`
		LastSeq    uint64 `json:"last_seq"`
	}{stats.Stored, stats.Duplicates, stats.LastSeq})
}

func describeOutcome(stats callsign.Stats, when string) string {
	text := countOf(int64(stats.Stored), "message") + " stored" + when
	if stats.Duplicates > 0 {
		text += ", " + countOf(int64(stats.Duplicates), "duplicate") + " skipped"
	}
	if stats.Waiting > 0 {
		text += ", and " + humanize.Comma(int64(stats.Waiting)) + " more that may or may not be stored"
	}
	return text
}

// A pubRun is one run of pub. It traces a refusal back to its line.
type pubRun struct {
	ctx     context.Context
	client  *callsign.Client
	input   *envelopeFlags
	nextSeq uint64
	unit    string  // "line", "argument" or "message"
	places  []place // where the count of lines departs from that of messages
}

// A place says that the message numbered seq was on a line, and that those up to
// the next place were on the lines that follow.
type place struct {
	seq  uint64
	line int
}

func (p place) lineOf(seq uint64) int { return p.line + int(seq-p.seq) }

func (r *pubRun) publishArguments(args []string) (err error) {
	r.unit = "argument"
	for i := 0; i < len(args) && err == nil; i++ {
		err = r.publish([]byte(args[i]), i+1)
	}
	return r.finish(err)
}

func (r *pubRun) publishWhole(input io.Reader, notes *console) error {
	r.unit = "message"
	if onTerminal(input) {
		notes.notef("type the body, and end with Ctrl-D")
	}
	body, err := io.ReadAll(io.LimitReader(startReadAhead(input, r.client.Done(), r.awaitInput), limit.MessageBytes+1))
	switch {
	case err != nil:
	case len(body) > limit.MessageBytes:
		err = fmt.Errorf("the input is longer than a message's limit of %d bytes", limit.MessageBytes)
	default:
		err = r.publish(body, 1)
	}
	return r.finish(err)
}

func (r *pubRun) publishStream(input io.Reader, notes *console) error {
	r.unit = "line"
	if onTerminal(input) {
		notes.notef("type one JSON object per line, and end with Ctrl-D")
	}
	source := startReadAhead(input, r.client.Done(), r.awaitInput)
	if !onTerminal(input) {
		defer notes.showProgress(sizeOf(input), func() (int64, int64) {
			stats := r.client.Stats()
			return int64(stats.Stored + stats.Duplicates), source.taken.Load()
		})()
	}
	for messages := newMessageReader(source, r.input.maxMessageBytes()); ; {
		body, err := messages.next()
		if err == nil {
			err = r.publish(body, messages.start)
		} else if errors.As(err, new(badInput)) && errors.Is(err, callsign.ErrBadMessage) && r.input.given && !r.input.form {
			err = needsRaw(err)
		}
		if err == io.EOF { //nolint:errorlint // A broken connection's error may wrap one.
			return r.finish(nil)
		} else if err != nil {
			return r.finish(err)
		}
	}
}

// sizeOf returns the size of a regular file, and otherwise zero.
func sizeOf(input io.Reader) int64 {
	if file, ok := input.(*os.File); ok {
		if info, err := file.Stat(); err == nil && info.Mode().IsRegular() {
			return info.Size()
		}
	}
	return 0
}

func (r *pubRun) awaitInput(chunks <-chan chunk) (chunk, error) {
	for lull := time.After(inputLull); ; {
		select {
		case c := <-chunks:
			return c, nil
		case <-r.ctx.Done():
			return chunk{}, errInterrupted
		case <-r.client.Done():
			return chunk{}, r.client.Err()
		case <-lull:
			if err := r.client.Flush(r.ctx); err != nil {
				return chunk{}, err
			}
		}
	}
}

func (r *pubRun) publish(text []byte, line int) error {
	if n := len(r.places); n == 0 || r.places[n-1].lineOf(r.nextSeq) != line {
		if n == cap(r.places) { // forget the places of what is stored
			r.places = slices.Delete(r.places, 0, r.placeOf(r.client.Stats().LastSeq))
			r.places = slices.Grow(r.places, len(r.places))
		}
		r.places = append(r.places, place{r.nextSeq, line})
	}
	err := r.handOver(text)
	switch {
	case err == nil:
		r.nextSeq++
	case errors.As(err, new(*callsign.RefusedError)):
	case errors.Is(err, callsign.ErrBadMessage) || errors.Is(err, callsign.ErrLimit) || errors.Is(err, callsign.ErrBadRequest):
		return badInput{fmt.Errorf("%s %d: %w", r.unit, line, err)}
	}
	return err
}

func (r *pubRun) handOver(text []byte) error {
	if r.input.plain() {
		return r.client.PublishAsyncSeq(r.ctx, r.nextSeq, text)
	}
	e, body, err := r.input.message(text)
	if err != nil {
		return err
	}
	return r.client.SendAsyncSeq(r.ctx, r.nextSeq, e, body)
}

// placeOf returns the index of the place that covers seq, or else zero.
func (r *pubRun) placeOf(seq uint64) int {
	after, _ := slices.BinarySearchFunc(r.places, seq+1, func(p place, seq uint64) int { return cmp.Compare(p.seq, seq) })
	return max(after-1, 0)
}

// finish waits for the outcome of all that was sent, and returns the first failure
// in the order of the input, with how far the load had got.
func (r *pubRun) finish(stopped error) error {
	closeErr := r.client.Close(r.ctx)
	err, when := cmp.Or(stopped, closeErr), ""
	if lost, ok := errors.AsType[*callsign.LostError](errors.Join(stopped, closeErr)); ok {
		err, when = lost, " before them"
	} else if refused, ok := errors.AsType[*callsign.RefusedError](errors.Join(stopped, closeErr)); ok {
		line := r.places[r.placeOf(refused.Seq)].lineOf(refused.Seq)
		err, when = fmt.Errorf("%s %d: %w", r.unit, line, refused.Err), " before it"
	} else if err != nil && r.ctx.Err() != nil {
		err = errInterrupted
	} else if errors.As(err, new(badInput)) {
		when = " before it"
	}
	if err != nil {
		return fmt.Errorf("%w; %s", err, describeOutcome(r.client.Stats(), when))
	}
	return nil
}
