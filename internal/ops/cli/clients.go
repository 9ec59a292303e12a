package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/callsign-mq/callsign/internal/ops/admin"
)

func init() { register(newClientsCommand) }

func newClientsCommand() *cobra.Command {
	f, q := new(adminFlags), new(admin.Query)
	cmd := f.channelCommand(&cobra.Command{
		Use:   "clients",
		Short: "List a channel's names, see why one was dropped, or act on one",
		Example: `  callsign clients
  callsign clients --channel orders --connected --search 10.0.4.
  callsign clients show Blotter-mia-desk7
  callsign clients takeovers`,
		Args: arguments(0, 0),
	}, func(r remote, _ []string) error {
		return listing[admin.Name]{*q, r.api.Names, nameTable, "No name is connected or has state"}.print(r)
	})
	addListFlags(cmd, q, "their name, user or address")
	cmd.Flags().BoolVar(&q.Connected, "connected", false, "list only those that are connected")

	history := f.channelCommand(&cobra.Command{
		Use:     "history",
		Short:   "List recent disconnects and refused logons, with their causes",
		Example: "  callsign clients history\n  callsign clients history --search 'timed out'",
		Args:    arguments(0, 0),
	}, func(r remote, _ []string) error {
		return listing[admin.Disconnect]{*q, r.api.Disconnects, disconnectTable, "No disconnects are remembered"}.print(r)
	})
	addListFlags(history, q, "their name, user, address or cause")

	takeovers := f.channelCommand(&cobra.Command{
		Use:     "takeovers",
		Short:   "List names that were taken over, and flag those that processes fight over",
		Example: "  callsign clients takeovers --channel orders",
		Args:    arguments(0, 0),
	}, func(r remote, _ []string) error {
		return listing[admin.Takeovers]{*q, r.api.Takeovers, takeoverTable, "No takeovers are remembered"}.print(r)
	})
	addListFlags(takeovers, q, "their name or hosts")

	cmd.AddCommand(history, takeovers, newRefusalsCommand(f), newSessionsCommand(f))
	cmd.AddCommand(newNameCommands(f)...)
	return cmd
}

func newNameCommands(f *adminFlags) []*cobra.Command {
	names := firstArgument(f.completion(func(ctx context.Context, api *admin.Client, typed string) []string {
		page, _ := api.Names(ctx, admin.Query{Search: typed})
		return namesOf(page.Items, func(n admin.Name) string { return n.Name })
	}))
	return []*cobra.Command{
		f.channelCommand(&cobra.Command{
			Use:     "show NAME",
			Short:   "Show a name with its connections, durables and recent disconnects",
			Example: "  callsign clients show Blotter-mia-desk7",
			Args:    arguments(1, 1), ValidArgsFunction: names,
		}, showName),
		f.destructiveCommand(&cobra.Command{
			Use:     "disconnect NAME",
			Short:   "End a client's connection; only an MQTT client reconnects by itself",
			Example: "  callsign clients disconnect Blotter-mia-desk7",
			Args:    arguments(1, 1), ValidArgsFunction: names,
		}, disconnectName),
		f.destructiveCommand(&cobra.Command{
			Use:     "delete NAME",
			Short:   "Delete a name's highest sequence number and its standard durables",
			Example: "  callsign clients delete Blotter-mia-desk7 --yes",
			Args:    arguments(1, 1), ValidArgsFunction: names,
		}, deleteName),
		f.destructiveCommand(&cobra.Command{
			Use:     "give NAME USER",
			Short:   "Hand a name, with all its state, to another user",
			Example: "  callsign clients give Blotter-mia-desk7 andy",
			Args:    arguments(2, 2), ValidArgsFunction: names,
		}, giveName),
	}
}

func nameTable(names []admin.Name) *table {
	t := newTable("NAME", "USER", "ADDRESS", "PROTOCOL", ">CONNECTED", ">LAST SEQ", ">DUPLICATES", ">DURABLES", "LAST DISCONNECT")
	for _, n := range names {
		var address, protocol, connected, left string
		if len(n.Connections) > 0 {
			c := n.Connections[0]
			address, protocol, connected = c.Address, c.Protocol, span(time.Since(c.Since))
		}
		if more := len(n.Connections) - 1; more > 0 {
			address += fmt.Sprintf(" +%d", more)
		}
		if len(n.Disconnects) > 0 {
			left = fmt.Sprintf("%s, %s ago", n.Disconnects[0].Cause, span(time.Since(n.Disconnects[0].Time)))
		}
		t.add(shown(n.Name), shown(n.User), address, protocol, connected, strconv.FormatUint(n.LastSeq, 10), number(n.Duplicates), number(n.Durables), left)
	}
	return t
}

func disconnectTable(disconnects []admin.Disconnect) *table {
	t := newTable("DISCONNECTED", "NAME", "USER", "ADDRESS", "PROTOCOL", "CAUSE")
	for _, d := range disconnects {
		t.add(clockTime(d.Time), shown(d.Name), shown(d.User), d.Address, d.Protocol, shown(d.Cause+": "+d.Reason))
	}
	return t
}

func takeoverTable(takeovers []admin.Takeovers) *table {
	t := newTable("NAME", "FIGHT", ">TAKEOVERS", "LAST", "FROM", "BY", "HOSTS")
	for _, o := range takeovers {
		last, fight := o.Recent[0], ""
		if o.Fight {
			fight = "yes"
		}
		t.add(shown(o.Name), fight, number(o.Count), clockTime(last.Time), last.Address, last.Successor, strings.Join(o.Hosts, ", "))
	}
	return t
}

var errNoName = errors.New("there is no name")

func findName(r remote, name string) (admin.Name, error) {
	if name == "" {
		return admin.Name{}, usagef("the name is empty")
	}
	page, err := r.api.Names(r.Context(), admin.Query{Name: name})
	if err != nil {
		return admin.Name{}, err
	}
	if len(page.Items) == 0 {
		return admin.Name{}, fmt.Errorf("%w %q on channel %q; look for it with callsign clients --search", errNoName, name, r.api.Channel)
	}
	return page.Items[0], nil
}

func showName(r remote, args []string) error {
	n, err := findName(r, args[0])
	if errors.Is(err, errNoName) {
		// Its disconnects may be all that is left, as on a channel without persistence.
		if past, _ := r.api.Disconnects(r.Context(), admin.Query{Name: args[0], Limit: 10}); len(past.Items) > 0 {
			n, err = admin.Name{Name: args[0], Connections: []admin.Connection{}, Disconnects: past.Items}, nil
		}
	}
	if err != nil {
		return err
	}
	if r.json {
		return printJSON(r.OutOrStdout(), n)
	}
	durables, err := r.api.Durables(r.Context(), admin.Query{Client: n.Name, Sort: admin.ByBytes, Limit: tableRows})
	if err != nil {
		return err
	}
	facts := newFacts()
	facts.add("Name", shown(n.Name))
	facts.add("User", shown(n.User))
	facts.add("Last seq", strconv.FormatUint(n.LastSeq, 10))
	facts.add("Duplicates", number(n.Duplicates))
	facts.add("Durables", number(n.Durables))
	connections := newTable("CONNECTED", "ADDRESS", "PROTOCOL", ">SUBSCRIPTIONS")
	for _, c := range n.Connections {
		connections.add(clockTime(c.Since), c.Address, c.Protocol, number(c.Subscriptions))
	}
	filters, err := describeSession(r, n.Name, facts)
	if err != nil {
		return err
	}
	return printSections(r.OutOrStdout(), facts, connections, filters, durableTable(durables.Items), disconnectTable(n.Disconnects))
}

func disconnectName(r remote, args []string) error {
	return changeName(r, args[0], "Disconnected %q.", func(n admin.Name) plan {
		then := "it will not reconnect by itself"
		if slices.ContainsFunc(n.Connections, func(c admin.Connection) bool { return c.Protocol == "mqtt" }) {
			then = "as an MQTT client it may well reconnect"
		}
		return plan{
			what: fmt.Sprintf("disconnect %q from channel %q, and %s", n.Name, r.api.Channel, then),
			change: func(...admin.Bound) (admin.Affected, error) {
				return admin.Affected{}, r.api.Disconnect(r.Context(), n.Name)
			},
		}
	})
}

func deleteName(r remote, args []string) error {
	return changeName(r, args[0], "Deleted the name %q.", func(n admin.Name) plan {
		p := plan{change: func(within ...admin.Bound) (admin.Affected, error) {
			return admin.Affected{}, r.api.DeleteName(r.Context(), n.Name, within...)
		}}
		held := "every message held"
		if n.Messages != nil { // an older server does not count them
			held, p.bounds = countOf(int64(*n.Messages), "message"), []admin.Bound{admin.AtMost(*n.Messages)}
		}
		p.what = fmt.Sprintf("disconnect %q from channel %q, forget its highest sequence number (%d), and delete its %s with %s",
			n.Name, r.api.Channel, n.LastSeq, countOf(int64(n.Durables), "durable"), held)
		return p
	})
}

func giveName(r remote, args []string) error {
	return changeName(r, args[0], "Handed %q over.", func(n admin.Name) plan {
		return plan{
			what: fmt.Sprintf("disconnect %q from channel %q and hand it, with its %s, to user %q",
				n.Name, r.api.Channel, countOf(int64(n.Durables), "durable"), args[1]),
			change: func(...admin.Bound) (admin.Affected, error) {
				return admin.Affected{}, r.api.GiveName(r.Context(), n.Name, args[1])
			},
		}
	})
}

func changeName(r remote, name, done string, planFor func(admin.Name) plan) error {
	n, err := findName(r, name)
	if err == nil {
		_, err = r.confirmed(planFor(n))
	}
	if err != nil {
		return err
	}
	if r.json {
		return printJSON(r.OutOrStdout(), admin.NameChange{Name: name})
	}
	fmt.Fprintf(r.ErrOrStderr(), done+"\n", name)
	return nil
}
