package cli

import (
	"context"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/callsign-mq/callsign/internal/base/api"
	"github.com/callsign-mq/callsign/internal/ops/admin"
)

// durableFlags belong to the commands that work on one durable.
type durableFlags struct {
	*adminFlags
	id   uint64
	all  bool
	to   string
	list messageListFlags
}

type (
	durableAction func(r remote, d admin.Durable, rest []string) error
	commandMaker  func(*cobra.Command, func(remote, []string) error) *cobra.Command
)

func newDurableCommands(shared *adminFlags) []*cobra.Command {
	f := &durableFlags{adminFlags: shared}
	peek := f.about(f.channelCommand, "peek DURABLE", "List the messages that a durable holds, and change nothing",
		"desk.fills --limit 5", f.lister(admin.BacklogOf, messageTable, "No messages in that durable"))
	retries := f.about(f.channelCommand, "retries DURABLE", "List the messages that wait for a retry",
		"jobs", f.lister(admin.RetriesOf, retryTable, "No messages of that durable wait for a retry"))
	dead := f.about(f.channelCommand, "dead DURABLE", "List a durable's dead letters, and why each was parked",
		"jobs", f.lister(admin.DeadLettersOf, deadLetterTable, "No dead letters in that durable"))
	for _, cmd := range []*cobra.Command{peek, retries, dead} {
		f.list.add(cmd, "the oldest")
	}
	stuck := f.about(f.channelCommand, "stuck DURABLE", "List the keys that a failed or slow message holds up", "jobs", f.listStuckKeys)
	stuck.Flags().IntVar(&f.list.query.Limit, "limit", tableRows, "list the `N` with the most messages behind them")
	rewind := f.about(f.destructiveCommand, "rewind DURABLE --to POINT", "Have a durable deliver its messages again, from a point in the log", "jobs --to 10m", f.rewind)
	rewind.Flags().StringVar(&f.to, "to", "", "the `point`: start, a time, a duration ago, or just after a bookmark")
	requeue := f.about(f.channelCommand, "requeue DURABLE [POSITION...]", "Have dead letters delivered again", "jobs 1042 1077", f.requeue)
	discard := f.about(f.destructiveCommand, "discard DURABLE [POSITION...]", "Delete dead letters", "jobs --all", f.discard)
	for _, cmd := range []*cobra.Command{requeue, discard} {
		cmd.Args = arguments(1, math.MaxInt)
		cmd.Flags().BoolVar(&f.all, "all", false, "every dead letter, in place of positions")
	}
	retry := f.about(f.channelCommand, "retry DURABLE [POSITION...]", "Have messages that wait for a retry delivered now", "jobs 1077", f.retry)
	retry.Flags().BoolVar(&f.all, "all", false, "every message that waits, in place of positions")
	park := f.about(f.channelCommand, "park DURABLE POSITION...", "Make dead letters of messages, so that their keys move on", "jobs 1077", f.park)
	retry.Args, park.Args = arguments(1, math.MaxInt), arguments(2, math.MaxInt)
	return []*cobra.Command{
		peek, retries, stuck, retry, park, dead, requeue, discard, rewind,
		f.about(f.channelCommand, "show DURABLE", "Show a durable with its members", "desk.fills", showDurable),
		f.about(f.destructiveCommand, "purge DURABLE", "Discard a durable's backlog, and keep the durable", "desk.fills", purgeDurable),
		f.about(f.destructiveCommand, "delete DURABLE", "Delete a durable with all that it holds; a static one is emptied", "desk.fills --yes", deleteDurable),
	}
}

// about makes a command whose first argument is a durable's full name.
func (f *durableFlags) about(maker commandMaker, use, short, example string, act durableAction) *cobra.Command {
	verb, _, _ := strings.Cut(use, " ")
	cmd := maker(&cobra.Command{
		Use: use, Short: short, Example: "  callsign durables " + verb + " " + example, Args: arguments(1, 1),
		ValidArgsFunction: firstArgument(f.completion(func(ctx context.Context, api *admin.Client, typed string) []string {
			page, _ := api.Durables(ctx, admin.Query{Search: typed})
			return namesOf(page.Items, func(d admin.Durable) string { return d.Name })
		})),
	}, func(r remote, args []string) error {
		d, err := f.find(r, args[0])
		if err != nil {
			return err
		}
		return act(r, d, args[1:])
	})
	cmd.Flags().Uint64Var(&f.id, "id", 0, "the durable's `ID`, if several have that name")
	return cmd
}

func (f *durableFlags) find(r remote, name string) (admin.Durable, error) {
	if name == "" {
		return admin.Durable{}, usagef("the durable's name is empty")
	}
	page, err := r.api.Durables(r.Context(), admin.Query{Name: name, Limit: admin.MaxLimit})
	if err != nil {
		return admin.Durable{}, err
	}
	var choices []string
	for _, d := range page.Items {
		if d.ID == f.id || f.id == 0 && len(page.Items) == 1 {
			return d, nil
		}
		choice := fmt.Sprintf("--id %d for the %s %s one", d.ID, durableKind(d), d.Type)
		if d.Client != "" {
			choice += fmt.Sprintf(" of client %q", d.Client)
		}
		choices = append(choices, choice)
	}
	if len(choices) == 0 {
		return admin.Durable{}, fmt.Errorf("channel %q has no durable %q; a client's own is named CLIENT.DURABLE, as callsign durables lists it", r.api.Channel, name)
	}
	return admin.Durable{}, fmt.Errorf("say which durable %q is meant: %s", name, strings.Join(choices, ", or "))
}

func (f *durableFlags) lister(of func(id uint64) admin.MessageList, table func([]admin.Message) *table, none string) durableAction {
	return func(r remote, d admin.Durable, _ []string) error { return f.list.print(r, of(d.ID), table, none) }
}

func (f *durableFlags) listStuckKeys(r remote, d admin.Durable, _ []string) error {
	fetch := func(ctx context.Context, q admin.Query) (admin.Page[admin.StuckKey], error) {
		return r.api.StuckKeys(ctx, d.ID, q)
	}
	return listing[admin.StuckKey]{f.list.query, fetch, stuckKeyTable, "No stuck keys in that durable"}.print(r)
}

// rewind destroys nothing, so a script needs no --yes.
func (f *durableFlags) rewind(r remote, d admin.Durable, _ []string) error {
	point, err := parsePoint(f.to, newConsole(r.Command))
	if err != nil {
		return err
	}
	if onTerminal(r.InOrStdin()) {
		if err := r.confirm("have durable %q on channel %q deliver again all that it selects from %s on", d.Name, r.api.Channel, point.To); err != nil {
			return err
		}
	}
	affected, err := r.api.Rewind(r.Context(), d.ID, point)
	return reportAffected(r, "Rewound the durable by %s.", affected, err)
}

func parsePoint(text string, notes *console) (admin.Point, error) {
	text = strings.TrimSpace(text)
	if text == "" {
		return admin.Point{}, usagef("give --to with start, a time, a duration ago such as 10m, or a bookmark")
	}
	point, err := parsePointFlag("to", text, notes)
	if point.Kind == api.FromTime { // the server knows neither our zone nor our clock
		text = point.Time.UTC().Format(time.RFC3339Nano)
	}
	return admin.Point{To: text}, err
}

// purgeDurable spares what arrives while it asks.
func purgeDurable(r remote, listed admin.Durable, _ []string) error {
	d, err := r.api.Durable(r.Context(), listed.ID)
	if err != nil {
		return err
	}
	through := admin.Through(0)
	if d.LastPosition != nil { // an older server gives none, and ignores bounds
		through = admin.Through(*d.LastPosition)
	}
	affected, err := r.confirmed(plan{
		what:   fmt.Sprintf("discard the backlog of durable %q on channel %q, now %s", d.Name, r.api.Channel, countOf(int64(d.Backlog), "message")),
		bounds: []admin.Bound{through, admin.AtMost(d.Backlog)},
		change: func(within ...admin.Bound) (admin.Affected, error) { return r.api.Purge(r.Context(), d.ID, within...) },
	})
	return reportAffected(r, "Purged %s.", affected, err)
}

func deleteDurable(r remote, d admin.Durable, _ []string) error {
	verb, done := "delete", "Deleted the durable and %s."
	if d.Static && !d.Retired {
		verb, done = "empty the static", "Discarded %s. The durable stays, because it is in the configuration."
	}
	affected, err := r.confirmed(plan{
		what: fmt.Sprintf("%s durable %q on channel %q, which holds %s and has %s", verb, d.Name, r.api.Channel,
			countOf(int64(d.Backlog+d.Dead), "message"), countOf(int64(len(d.Members)), "subscriber")),
		bounds: []admin.Bound{admin.AtMost(d.Backlog + d.Dead)},
		change: func(within ...admin.Bound) (admin.Affected, error) {
			return r.api.DeleteDurable(r.Context(), d.ID, within...)
		},
	})
	return reportAffected(r, done, affected, err)
}

// A positionList is a command that lists positions, and what it finds at each.
type positionList struct{ command, entry string }

var (
	deadLetters    = positionList{"dead", "dead letter"}
	waitingRetries = positionList{"retries", "message that waits for a retry"}
	backlogEntries = positionList{"peek", "message of the backlog"}
)

func (f *durableFlags) retry(r remote, d admin.Durable, positions []string) error {
	which, err := f.letters(positions, waitingRetries)
	if err != nil {
		return err
	}
	affected, err := r.api.Retry(r.Context(), d.ID, which)
	return waitingRetries.report(r, "Ended the wait of %s.", which, affected, err)
}

func (f *durableFlags) park(r remote, d admin.Durable, positions []string) error {
	which, err := f.letters(positions, backlogEntries)
	if err != nil {
		return err
	}
	affected, err := r.api.Park(r.Context(), d.ID, which)
	return backlogEntries.report(r, "Parked %s.", which, affected, err)
}

func (f *durableFlags) letters(positions []string, list positionList) (admin.Letters, error) {
	letters := admin.Letters{All: f.all}
	if f.all == (len(positions) > 0) {
		return letters, usagef("give either --all, or positions as callsign durables %s lists them", list.command)
	}
	for _, text := range positions {
		p, err := strconv.ParseUint(text, 10, 64)
		if err != nil {
			return letters, usagef("%q is not a position", text)
		}
		letters.Positions = append(letters.Positions, p)
	}
	letters.Positions = slices.Compact(slices.Sorted(slices.Values(letters.Positions)))
	return letters, nil
}

func (f *durableFlags) requeue(r remote, d admin.Durable, positions []string) error {
	letters, err := f.letters(positions, deadLetters)
	if err != nil {
		return err
	}
	affected, err := r.api.Requeue(r.Context(), d.ID, letters)
	return deadLetters.report(r, "Requeued %s.", letters, affected, err)
}

func (f *durableFlags) discard(r remote, d admin.Durable, positions []string) error {
	letters, err := f.letters(positions, deadLetters)
	if err != nil {
		return err
	}
	count := len(letters.Positions)
	var bounds []admin.Bound
	if f.all {
		count, bounds = d.Dead, []admin.Bound{admin.Through(d.LastDeadPosition), admin.AtMost(d.Dead)}
	}
	affected, err := r.confirmed(plan{
		what:   fmt.Sprintf("delete %s of durable %q on channel %q", countOf(int64(count), "dead letter"), d.Name, r.api.Channel),
		bounds: bounds,
		change: func(within ...admin.Bound) (admin.Affected, error) {
			return r.api.Discard(r.Context(), d.ID, letters, within...)
		},
	})
	return deadLetters.report(r, "Discarded %s.", letters, affected, err)
}

// report is reportAffected, but fails if a position that was asked for was not found.
func (list positionList) report(r remote, done string, asked admin.Letters, affected admin.Affected, err error) error {
	if err := reportAffected(r, done, affected, err); err != nil {
		return err
	}
	if missed := len(asked.Positions) - affected.Messages; missed > 0 {
		return fmt.Errorf("%s had no %s; callsign durables %s lists them", countOf(int64(missed), "position"), list.entry, list.command)
	}
	return nil
}

func reportAffected(r remote, done string, affected admin.Affected, err error) error {
	switch {
	case err != nil:
		return err
	case r.json:
		return printJSON(r.OutOrStdout(), affected)
	}
	fmt.Fprintf(r.ErrOrStderr(), done+"\n", countOf(int64(affected.Messages), "message"))
	return nil
}
