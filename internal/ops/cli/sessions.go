package cli

import (
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/callsign-mq/callsign/internal/ops/admin"
)

func newSessionsCommand(f *adminFlags) *cobra.Command {
	q := new(admin.Query)
	cmd := f.channelCommand(&cobra.Command{
		Use:     "sessions",
		Short:   "List MQTT sessions with their filters",
		Example: "  callsign clients sessions\n  callsign clients sessions --search sensors/ --connected",
		Args:    arguments(0, 0),
	}, func(r remote, _ []string) error {
		return listing[admin.Session]{*q, r.api.Sessions, sessionTable, "No MQTT sessions"}.print(r)
	})
	addListFlags(cmd, q, "their name or a filter")
	cmd.Flags().BoolVar(&q.Connected, "connected", false, "list only those that are connected")
	return cmd
}

func sessionTable(sessions []admin.Session) *table {
	t := newTable("NAME", "STATE", "WILL", "FILTERS")
	for _, s := range sessions {
		filters := shortened(strings.Join(namesOf(s.Filters, func(f admin.Filter) string { return shown(f.Filter) }), ", "))
		if s.FilterCount > 1 {
			filters += fmt.Sprintf(" (%s)", number(s.FilterCount))
		}
		t.add(shown(s.Name), sessionState(s), willTopic(s), filters)
	}
	return t
}

func sessionState(s admin.Session) string {
	switch {
	case s.Connected:
		return "connected"
	case s.ExpirySeconds == nil:
		return "offline, never expires"
	}
	return "offline, expires in " + span(time.Duration((*s.ExpirySeconds-s.AwaySeconds)*float64(time.Second)))
}

func willTopic(s admin.Session) string {
	if s.Will == nil {
		return ""
	}
	return shortened(shown(s.Will.Topic))
}

// describeSession adds to facts what there is of a name's MQTT session, and returns its filters.
func describeSession(r remote, name string, facts *table) (filters *table, err error) {
	page, err := r.api.Sessions(r.Context(), admin.Query{Name: name})
	filters = newTable("FILTER", ">QOS", "MATCHER")
	for _, s := range page.Items {
		facts.add("MQTT session", sessionState(s))
		facts.add("Will", willTopic(s))
		facts.add("Filters", number(s.FilterCount))
		for _, f := range s.Filters {
			filters.add(shown(f.Filter), number(f.QoS), shortened(shownJSON(f.Matcher)))
		}
	}
	return filters, err
}
