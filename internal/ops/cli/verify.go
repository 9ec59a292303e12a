package cli

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"github.com/callsign-mq/callsign/internal/base/fault"
	"github.com/callsign-mq/callsign/internal/storage/datadir"
)

func init() { register(newVerifyCommand) }

func newVerifyCommand() *cobra.Command {
	var folder folderFlags
	var asJSON bool
	cmd := &cobra.Command{
		Use:   "verify",
		Short: "Check every file of a stopped server's data folder",
		Long: `Check every checksum in the data folder of a stopped server, and that a server
could load each channel. Damage is listed with its file and offset, and makes the
command fail. It changes no data.`,
		Example: `  callsign verify --data /var/lib/callsign
  callsign verify --config callsign.yaml --json`,
		Args: noArguments,
		RunE: func(cmd *cobra.Command, _ []string) error {
			path, err := folder.path()
			if err != nil {
				return err
			}
			return verifyFolder(cmd, path, asJSON)
		},
	}
	folder.add(cmd)
	cmd.Flags().BoolVar(&asJSON, "json", false, "print a line of JSON for each channel")
	return cmd
}

func verifyFolder(cmd *cobra.Command, path string, asJSON bool) error {
	const remedy = "restore a backup, or run 'callsign salvage' to keep what is sound"
	var damaged int64
	err := eachChannel(cmd, path, func(dir *datadir.Dir, channel string) error {
		found, err := dir.Verify(channel)
		if err != nil {
			return err
		}
		if found.Damage != nil {
			damaged++
		}
		if !asJSON {
			printFindings(cmd.OutOrStdout(), channel, found)
			return nil
		}
		return json.NewEncoder(cmd.OutOrStdout()).Encode(struct {
			Channel   string       `json:"channel"`
			Messages  int          `json:"messages"`
			Bytes     int64        `json:"bytes"`
			TornBytes int64        `json:"torn_bytes"`
			Damage    []damageJSON `json:"damage"`
		}{channel, found.Messages, found.Bytes, found.TornBytes, damageForJSON(found.Damage)})
	})
	switch {
	case errors.Is(err, fault.Damaged):
		return fmt.Errorf("%w; %s", err, remedy)
	case damaged > 0:
		return errors.Join(err, fmt.Errorf("found damage in %s; %s", countOf(damaged, "channel"), remedy))
	}
	return err
}

func printFindings(w io.Writer, channel string, found datadir.Findings) {
	verdict := "sound"
	if found.Damage != nil {
		verdict = "DAMAGED"
	}
	fmt.Fprintf(w, "channel %q: %s, with %s readable in %s\n", channel, verdict,
		countOf(int64(found.Messages), "message"), humanize.IBytes(uint64(found.Bytes)))
	printDamage(w, found.Damage)
	if found.TornBytes > 0 {
		fmt.Fprintf(w, "  an unfinished write of %s ends the log; the next start will set it aside\n", humanize.IBytes(uint64(found.TornBytes)))
	}
}
