package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"os/signal"
	"strings"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/callsign-mq/callsign"
	"github.com/callsign-mq/callsign/internal/base/api"
	"github.com/callsign-mq/callsign/internal/base/topic"
	"github.com/callsign-mq/callsign/internal/core/channel"
	"github.com/callsign-mq/callsign/internal/core/match"
)

func init() { register(newSubCommand) }

type subFlags struct {
	clientFlags
	durable, durableType, key, match, from, where string
	topics                                        []string
	count                                         int64
	idle, conflate                                time.Duration
	bookmarks, envelope, raw                      bool
}

func newSubCommand() *cobra.Command {
	var f subFlags
	cmd := &cobra.Command{
		Use:   "sub",
		Short: "Print messages",
		Long: `Print each message on a line, and acknowledge it once it has been written out.

With --durable, the server keeps the subscription and its messages between runs.
With --from alone, the log is replayed. With neither, printing starts with the next message.
The command runs until --count or --idle is reached, or until it is interrupted.`,
		Example: `  callsign sub --match '{"_dest":"fills"}'
  callsign sub --name desk --durable fills --match '{"_dest":"fills"}' --count 0
  callsign sub --name desk --durable fills --idle 2s
  callsign sub --durable jobs --type shared
  callsign sub --durable prices --type last-value --key sym
  callsign sub --durable orders --type last-value --key id --where '{"state":"open"}'
  callsign sub --topic 'sensors/+/temp' --envelope
  callsign sub --from 10m --bookmarks`,
		Args: noArguments,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if !cmd.Flags().Changed("count") {
				f.count = math.MaxInt64
			}
			if cmd.Flags().Changed("idle") && f.idle <= 0 {
				return usagef("--idle must be more than zero, such as 2s")
			}
			return f.run(cmd)
		},
	}
	f.addLogonFlags(cmd)
	flags := cmd.Flags()
	flags.StringVar(&f.durable, "durable", "", "the `name` of the durable, which is created if need be")
	flags.StringVar(&f.durableType, "type", "", typeUsage)
	flags.StringVar(&f.key, "key", "", "the `field` by which a last-value durable tells its values apart, or a shared one keeps order")
	flags.StringVar(&f.match, "match", "", "print only the messages that this `JSON` matcher selects")
	flags.StringVar(&f.from, "from", "", "replay, or start a new durable, from a `point`: start, now, a time, a duration ago, or after a bookmark")
	flags.StringArrayVar(&f.topics, "topic", nil, "print only the messages whose topic matches this `filter`, such as sensors/+/temp or sensors/#; repeat it for more")
	flags.StringVar(&f.where, "where", "", "view the keys of a last-value durable whose values pass this `JSON` matcher, and print those that leave")
	addDurationFlag(cmd, &f.conflate, "conflate", 0, "print at most one change of a last-value durable's key in this interval, and always the last")
	flags.BoolVar(&f.envelope, "envelope", false, "print each message in the envelope form, with its topic, headers and sender")
	flags.BoolVar(&f.raw, "raw", false, "print the bodies' bytes, with nothing between them")
	flags.Int64Var(&f.count, "count", 0, "exit after `N` messages; 0 only creates the durable")
	addDurationFlag(cmd, &f.idle, "idle", 0, "exit after a silence this long, such as 2s")
	flags.BoolVar(&f.bookmarks, "bookmarks", false, "print each message's bookmark and a tab before it")
	return cmd
}

const typeUsage = "the durable's `type`: standard, shared or last-value (default: as the channel is configured)"

func durableType(text string) callsign.DurableType {
	return callsign.DurableType(strings.ToLower(text))
}

func (f *subFlags) check() error {
	switch {
	case f.count < 0:
		return usagef("--count must be 0 or more")
	case f.durable == "" && (f.durableType != "" || f.key != ""):
		return usagef("--type and --key need --durable")
	case f.durable == "" && (f.where != "" || f.conflate != 0):
		return usagef("--where and --conflate need a last-value --durable; --match selects from all messages")
	case f.raw && (f.envelope || f.bookmarks):
		return usagef("--raw prints nothing but the bodies, so it takes neither --envelope nor --bookmarks")
	}
	return nil
}

// matcher returns --match and --topic as one.
func (f *subFlags) matcher() (string, error) {
	if len(f.topics) == 0 {
		return f.match, nil
	}
	for _, filter := range f.topics {
		if err := topic.CheckFilter(filter); err != nil {
			return "", usagef("--topic %q: %w", filter, err)
		}
	}
	given, refusal := match.Parse(f.match)
	if refusal != nil {
		return "", refusal
	}
	return match.All(match.Topic(f.topics...), given).String(), nil
}

func (f *subFlags) options(notes *console) ([]callsign.SubscribeOption, error) {
	matcher, err := f.matcher()
	if err := cmp.Or(f.check(), err); err != nil {
		return nil, err
	}
	options := []callsign.SubscribeOption{
		callsign.Acks(callsign.AckClient), callsign.OneAtATime(),
		callsign.Match(matcher), callsign.Where(f.where), callsign.Conflate(f.conflate),
		callsign.Durable(f.durable), callsign.Type(durableType(f.durableType)), callsign.Key(f.key),
	}
	if f.count <= math.MaxInt32 {
		options = append(options, callsign.Expect(int(f.count)))
	}
	if f.durable != "" && f.from == "" {
		return options, nil
	}
	from, err := parsePointFlag("from", cmp.Or(f.from, "now"), notes)
	return append(options, startOption(from)), err
}

func startOption(from channel.From) callsign.SubscribeOption {
	switch from.Kind {
	case api.FromStart:
		return callsign.FromStart()
	case api.FromBookmark:
		return callsign.FromBookmark(from.Bookmark)
	case api.FromTime:
		return callsign.FromTime(from.Time)
	}
	return callsign.FromNow()
}

func (f *subFlags) run(cmd *cobra.Command) error {
	notes := newConsole(cmd)
	options, err := f.options(notes)
	if err != nil {
		return err
	}
	// A closed pipe must fail the write and not kill us, with acknowledgements unsent.
	signal.Ignore(syscall.SIGPIPE)
	ctx := cmd.Context()
	p := &printer{out: cmd.OutOrStdout(), notes: notes, count: f.count, idle: f.idle, bookmarks: f.bookmarks, envelope: f.envelope, raw: f.raw}
	client, err := f.connect(ctx, p.notes, p.onConnection)
	if err != nil {
		return err
	}
	sub, err := f.subscribe(ctx, client, options)
	if err == nil {
		err = p.run(ctx, sub)
	}
	closeErr := client.Close(ctx)
	// Only a durable remembers what has been acknowledged.
	if err == nil && closeErr != nil && f.durable != "" {
		return fmt.Errorf("the last messages printed may come again: %w", closeErr)
	}
	return err
}

func (f *subFlags) subscribe(ctx context.Context, client *callsign.Client, options []callsign.SubscribeOption) (*callsign.Subscription, error) {
	sub, err := client.Subscribe(ctx, options...)
	if errors.Is(err, context.Canceled) {
		return nil, errInterrupted
	} else if errors.Is(err, callsign.ErrNameRequired) {
		return nil, errNeedsName(f.durable)
	}
	return sub, err
}

func errNeedsName(durable string) error {
	return usagef("the standard durable %q belongs to a client's name; give --name, the same on every run, or --type for another kind of durable", durable)
}
