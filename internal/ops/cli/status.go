package cli

import (
	"fmt"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"github.com/callsign-mq/callsign/internal/ops/admin"
)

func init() { register(newStatusCommand) }

func newStatusCommand() *cobra.Command {
	var f adminFlags
	cmd := f.command(&cobra.Command{
		Use:   "status",
		Short: "Show the server's channels, their rates and their backlogs",
		Long: `Show the server's channels, their rates and their backlogs. In a cluster, also show
the nodes, where each channel lives, how many batches each copy is behind, and what moves.`,
		Example: `  callsign status
  CALLSIGN_PASSWORD=... callsign status --url wss://mq.example.com:8585 --user ops
  callsign status --json | jq '.channels[] | {name, backlog}'`,
		Args: arguments(0, 0),
	}, printStatus)
	f.addJSONFlag(cmd)
	return cmd
}

func printStatus(r remote, _ []string) error {
	s, err := r.api.Status(r.Context())
	if err != nil {
		return err
	}
	out := r.OutOrStdout()
	if r.json {
		return printJSON(out, s)
	}
	fmt.Fprintf(out, "Callsign %s, up %s", s.Version, span(s.Time.Sub(s.Started)))
	if s.Disk.TotalBytes > 0 {
		fmt.Fprintf(out, ", %s of %s free", humanize.IBytes(s.Disk.FreeBytes), humanize.IBytes(s.Disk.TotalBytes))
	}
	fmt.Fprint(out, "\n\n")
	if err := printSections(out, channelTable(s.Channels), append([]*table{mqttTable(s.Channels)}, clusterTables(s)...)...); err != nil {
		return err
	}
	if warnings := append(clusterWarnings(s.Cluster), statusWarnings(s.Channels)...); len(warnings) > 0 {
		_, err = fmt.Fprintf(out, "\n%s\n", strings.Join(warnings, "\n"))
	}
	return err
}

func channelTable(channels []admin.Summary) *table {
	t := newTable("CHANNEL", "PERSISTENCE", ">CLIENTS", ">DURABLES", ">STORED", ">IN/S", ">OUT/S", ">BACKLOG", ">OLDEST", ">DELAYED", ">LOG")
	for _, c := range channels {
		if c.Problem != "" {
			t.add(c.Name, c.Persistence, "down")
			continue
		}
		t.add(c.Name, c.Persistence, number(c.Connections), number(c.Durables), number(c.Stored),
			perSecond(c.Rates.Published), perSecond(c.Rates.Delivered), number(c.Backlog), oldest(c.Load), number(c.Delayed), humanize.IBytes(uint64(c.LogBytes)))
	}
	return t
}

// mqttTable has only the channels on which MQTT is in use.
func mqttTable(channels []admin.Summary) *table {
	t := newTable("CHANNEL", ">MQTT SESSIONS", ">RETAINED")
	for _, c := range channels {
		if c.Sessions+c.Retained > 0 {
			t.add(c.Name, number(c.Sessions), number(c.Retained))
		}
	}
	return t
}

func oldest(l admin.Load) string {
	if l.Backlog == 0 {
		return ""
	}
	return span(time.Duration(l.OldestSeconds * float64(time.Second)))
}

func statusWarnings(channels []admin.Summary) (warnings []string) {
	for _, c := range channels {
		if c.Problem != "" {
			warnings = append(warnings, fmt.Sprintf("%s is down: %s", c.Name, shown(c.Problem)))
		}
		if c.Fights > 0 {
			warnings = append(warnings, fmt.Sprintf("Processes are fighting over %s: callsign clients takeovers --channel %s", countOf(int64(c.Fights), "name"), c.Name))
		}
		if c.Retrying > 0 {
			warnings = append(warnings, fmt.Sprintf("%s waiting for a retry: callsign durables --sort retrying --channel %s", countOf(int64(c.Retrying), "message"), c.Name))
		}
		if c.StuckKeys > 0 {
			warnings = append(warnings, fmt.Sprintf("%s stuck: callsign durables --sort stuck --channel %s", countOf(int64(c.StuckKeys), "key"), c.Name))
		}
		if c.Dead > 0 {
			warnings = append(warnings, fmt.Sprintf("%s parked: callsign durables --sort dead --channel %s", countOf(int64(c.Dead), "dead letter"), c.Name))
		}
	}
	return warnings
}
