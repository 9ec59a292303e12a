package cli

import (
	"fmt"
	"math"
	"slices"

	"github.com/spf13/cobra"

	"github.com/callsign-mq/callsign/internal/ops/admin"
)

func init() { register(newDelayedCommand) }

func newDelayedCommand() *cobra.Command {
	f, list, all := new(adminFlags), new(messageListFlags), new(bool)
	cmd := f.channelCommand(&cobra.Command{
		Use:   "delayed",
		Short: "List the messages that wait for their time, or cancel them",
		Long:  "List the messages that wait for their time, the first due first. callsign status counts them.",
		Example: `  callsign delayed
  callsign delayed --channel orders --limit 0 --envelope
  callsign delayed cancel --all`,
		Args: arguments(0, 0),
	}, func(r remote, _ []string) error {
		return list.print(r, admin.DelayedMessages, delayedTable, "No delayed messages")
	})
	list.add(cmd, "the next")
	cancel := f.destructiveCommand(&cobra.Command{
		Use:     "cancel [ID...]",
		Short:   "Delete delayed messages before they are due",
		Example: "  callsign delayed cancel --all --yes",
		Args:    arguments(0, math.MaxInt),
	}, func(r remote, ids []string) error {
		return cancelDelayed(r, admin.Cancellation{All: *all, IDs: slices.Compact(slices.Sorted(slices.Values(ids)))})
	})
	cancel.Flags().BoolVar(all, "all", false, "every delayed message, in place of ids")
	cmd.AddCommand(cancel)
	return cmd
}

func cancelDelayed(r remote, which admin.Cancellation) error {
	count := len(which.IDs)
	if which.All == (count > 0) {
		return usagef("give either --all, or ids as callsign delayed lists them")
	}
	var bounds []admin.Bound
	if which.All {
		summary, err := r.api.Summary(r.Context())
		if err != nil {
			return err
		}
		count, bounds = summary.Delayed, []admin.Bound{admin.Through(summary.LastDelayed)}
	}
	affected, err := r.confirmed(plan{
		what:   fmt.Sprintf("delete %s on channel %q", countOf(int64(count), "delayed message"), r.api.Channel),
		bounds: bounds,
		change: func(within ...admin.Bound) (admin.Affected, error) {
			return r.api.CancelDelayed(r.Context(), which, within...)
		},
	})
	if err := reportAffected(r, "Cancelled %s.", affected, err); err != nil {
		return err
	}
	if missed := len(which.IDs) - affected.Messages; missed > 0 {
		return fmt.Errorf("%s had no delayed message; it may have become due", countOf(int64(missed), "id"))
	}
	return nil
}
