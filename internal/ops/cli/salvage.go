package cli

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/spf13/cobra"

	"github.com/callsign-mq/callsign/internal/base/message"
	"github.com/callsign-mq/callsign/internal/storage/datadir"
)

func init() { register(newSalvageCommand) }

type salvageOptions struct{ dryRun, asJSON bool }

func newSalvageCommand() *cobra.Command {
	var folder folderFlags
	var options salvageOptions
	cmd := &cobra.Command{
		Use:   "salvage",
		Short: "Keep what is sound of a damaged data folder, and list what is lost",
		Long: `Mend each damaged channel in the data folder of a stopped server, so that it can
start again. What is lost is listed. The damaged files and the list are kept in the
folder "damaged". A mended channel starts a new epoch, and durables that were owed
lost messages are told of the gap. Sound channels are left alone.`,
		Example: `  callsign salvage --data /var/lib/callsign --dry-run
  callsign salvage --data /var/lib/callsign`,
		Args: noArguments,
		RunE: func(cmd *cobra.Command, _ []string) error {
			path, err := folder.path()
			if err != nil {
				return err
			}
			return salvageFolder(cmd, path, options)
		},
	}
	folder.add(cmd)
	cmd.Flags().BoolVar(&options.dryRun, "dry-run", false, "list what would be lost, and change nothing")
	cmd.Flags().BoolVar(&options.asJSON, "json", false, "print a line of JSON for each channel")
	return cmd
}

func salvageFolder(cmd *cobra.Command, path string, options salvageOptions) error {
	if options.dryRun {
		newConsole(cmd).notef("this is a dry run; no data will change")
	} else if damage, err := datadir.SalvageFormat(vfs.Default, path); err != nil {
		return err
	} else if damage != nil {
		newConsole(cmd).notef("%v; it held no data, and has been written anew", damage)
	}
	return eachChannel(cmd, path, func(dir *datadir.Dir, channel string) error {
		result, err := dir.Salvage(channel, options.dryRun)
		if err != nil {
			return err
		}
		var report bytes.Buffer
		printSalvaged(&report, channel, result)
		if result.Kept != "" {
			err = os.WriteFile(filepath.Join(result.Kept, "report.txt"), report.Bytes(), 0o600)
		}
		if options.asJSON {
			return errors.Join(err, json.NewEncoder(cmd.OutOrStdout()).Encode(salvagedForJSON(channel, result)))
		}
		_, printErr := report.WriteTo(cmd.OutOrStdout())
		return errors.Join(err, printErr)
	})
}

var stateFates = map[datadir.StateFate]string{
	datadir.StateRebuilt: "names, durables and maps are rebuilt from what is sound, with no loss of their own",
	datadir.StatePatchy: "lost: part of the checkpoint; some names, durables and map values may be missing or out of date, " +
		"so check the durables and expect repeats",
	datadir.StateLost: "lost: the checkpoint; names, durables and map values are gone, but for readable map values " +
		"and what the log still records",
}

func printSalvaged(w io.Writer, channel string, result datadir.Salvaged) {
	if result.Damage == nil {
		fmt.Fprintf(w, "channel %q: sound, left alone\n", channel)
		return
	}
	fmt.Fprintf(w, "channel %q: damaged; %s can be kept\n", channel, countOf(int64(result.Messages), "message"))
	printDamage(w, result.Damage)
	for _, loss := range result.Losses {
		fmt.Fprintf(w, "  lost: up to %s, at positions %d to %d", countOf(int64(loss.Len()), "message"), loss.From, loss.To-1)
		if loss.After != 0 {
			fmt.Fprintf(w, ", not before %s", microTime(loss.After).Format(time.RFC3339Nano))
		}
		if loss.Before != 0 {
			fmt.Fprintf(w, ", not after %s", microTime(loss.Before).Format(time.RFC3339Nano))
		}
		fmt.Fprintln(w)
	}
	if result.EndLost {
		fmt.Fprintln(w, "  perhaps lost: the end of the log; whatever was stored after both its last sound batch and the last checkpoint")
	} else if result.Losses == nil {
		fmt.Fprintln(w, "  no message is lost")
	}
	if result.RecordsLost {
		fmt.Fprintln(w, "  lost: some changes since the last checkpoint (sequence numbers, new durables, acknowledgements, map values)")
	}
	if fate := stateFates[result.State]; fate != "" {
		fmt.Fprintln(w, " ", fate)
	}
	if result.Kept != "" {
		fmt.Fprintf(w, "  mended; the damaged files and this report are in %q\n", result.Kept)
	}
}

// microTime converts Unix microseconds, in which 0 means no time.
func microTime(unixMicro int64) time.Time {
	if unixMicro == 0 {
		return time.Time{}
	}
	return time.UnixMicro(unixMicro).UTC()
}

type salvagedJSON struct {
	Channel     string            `json:"channel"`
	Messages    int               `json:"messages"`
	Damage      []damageJSON      `json:"damage"`
	Lost        []lossJSON        `json:"lost"`
	EndLost     bool              `json:"end_lost"`
	ChangesLost bool              `json:"changes_lost"`
	State       datadir.StateFate `json:"state"`
	Kept        string            `json:"kept,omitempty"`
}

type lossJSON struct {
	First     message.Position `json:"first"`
	Last      message.Position `json:"last"`
	NotBefore time.Time        `json:"not_before,omitzero"`
	NotAfter  time.Time        `json:"not_after,omitzero"`
}

func salvagedForJSON(channel string, r datadir.Salvaged) salvagedJSON {
	lost := make([]lossJSON, len(r.Losses))
	for i, loss := range r.Losses {
		lost[i] = lossJSON{loss.From, loss.To - 1, microTime(loss.After), microTime(loss.Before)}
	}
	return salvagedJSON{channel, r.Messages, damageForJSON(r.Damage), lost, r.EndLost, r.RecordsLost, r.State, r.Kept}
}
