package cli

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"github.com/callsign-mq/callsign/internal/base/api"
	"github.com/callsign-mq/callsign/internal/ops/admin"
)

func init() { register(newDurablesCommand) }

func newDurablesCommand() *cobra.Command {
	f, q := new(adminFlags), new(admin.Query)
	cmd := f.channelCommand(&cobra.Command{
		Use:   "durables",
		Short: "List a channel's durables, look into one, or act on one",
		Long: `List a channel's durables, the largest first. SIZE covers the backlog and the dead
letters. A message is stored once, however many durables hold it.`,
		Example: `  callsign durables
  callsign durables --channel orders --sort age
  callsign durables peek desk.fills --limit 5
  callsign durables purge desk.fills`,
		Args: arguments(0, 0),
	}, func(r remote, _ []string) error { return listDurables(r, *q) })
	addListFlags(cmd, q, "their name or matcher")
	orders := namesOf(admin.Orders, func(o admin.Order) string { return string(o) })
	cmd.Flags().StringVar((*string)(&q.Sort), "sort", string(admin.ByBytes), "the `order`: "+strings.Join(orders, ", "))
	_ = cmd.RegisterFlagCompletionFunc("sort", cobra.FixedCompletions(orders, cobra.ShellCompDirectiveNoFileComp))
	cmd.AddCommand(newDurableCommands(f)...)
	return cmd
}

func listDurables(r remote, q admin.Query) error {
	order := q.Sort
	if !slices.Contains(admin.Orders, order) {
		return usagef("--sort must be one of %q", admin.Orders)
	}
	fetch := r.api.Durables
	if q.Limit == 0 && (r.json || r.Flags().Changed("limit")) {
		// Backlogs change between pages, so only the order of names lists each once.
		q.Sort = admin.ByName
		fetch = func(ctx context.Context, q admin.Query) (all admin.Page[admin.Durable], err error) {
			all.Items, _, err = fetchPages(ctx, r.api.Durables, q, 0)
			slices.SortFunc(all.Items, order.Compare)
			return all, err
		}
	}
	return listing[admin.Durable]{q, fetch, durableTable, "No durables"}.print(r)
}

func durableTable(durables []admin.Durable) *table {
	t := newTable(">ID", "DURABLE", "TYPE", "KIND", ">BACKLOG", ">SIZE", ">OLDEST", ">DEAD", ">MEMBERS", ">RETRYING", ">STUCK", "MATCHER")
	for _, d := range durables {
		t.add(strconv.FormatUint(d.ID, 10), shown(d.Name), d.Type, durableKind(d), number(d.Backlog), humanize.IBytes(d.Bytes()),
			oldest(d.Load), number(d.Dead), number(len(d.Members)), number(d.Retrying), number(d.StuckKeys), shortened(selection(d)))
	}
	return t
}

func selection(d admin.Durable) string {
	if d.Session {
		return "its MQTT session's filters"
	}
	return shownJSON(d.Matcher)
}

func durableKind(d admin.Durable) string {
	switch {
	case d.Retired:
		return "retired"
	case d.Static:
		return "static"
	}
	return "dynamic"
}

func shortened(text string) string {
	const most = 80
	if runes := []rune(text); len(runes) > most {
		return string(runes[:most-1]) + "…"
	}
	return text
}

func deadLetterSize(d admin.Durable) string {
	if d.Dead == 0 {
		return "0"
	}
	return fmt.Sprintf("%s, about %s", number(d.Dead), humanize.IBytes(d.DeadBytes))
}

func showDurable(r remote, d admin.Durable, _ []string) error {
	if r.json {
		return printJSON(r.OutOrStdout(), d)
	}
	facts := newFacts()
	facts.add("Durable", shown(d.Name))
	facts.add("ID", strconv.FormatUint(d.ID, 10))
	facts.add("Type", d.Type+", "+durableKind(d))
	facts.add("Client", shown(d.Client))
	facts.add("Matcher", selection(d))
	facts.add("Key", shown(d.Key))
	facts.add("Backlog", fmt.Sprintf("%s, about %s", countOf(int64(d.Backlog), "message"), humanize.IBytes(d.BacklogBytes)))
	facts.add("Oldest", oldest(d.Load))
	if d.Type == string(api.Shared) {
		facts.add("Retrying", number(d.Retrying))
	}
	if d.Type == string(api.Shared) && d.Key != "" {
		facts.add("Keys", fmt.Sprintf("%s in use, %s stuck", number(d.Keys), number(d.StuckKeys)))
		facts.add("Without the key", countOf(int64(d.Keyless), "message")+" since the server started, in no order")
	}
	facts.add("Dead letters", deadLetterSize(d))
	facts.add("Dropped", number(d.Dropped))
	members := newTable("MEMBER", "ADDRESS", ">UNACKNOWLEDGED")
	for _, m := range d.Members {
		members.add(shown(m.Name), m.Address, number(m.Holding))
	}
	if !d.Session {
		return printSections(r.OutOrStdout(), facts, members)
	}
	filters, err := describeSession(r, d.Client, facts)
	if err != nil {
		return err
	}
	return printSections(r.OutOrStdout(), facts, filters, members)
}
