package cli

import (
	"io"
	"os"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/spf13/cobra"

	"github.com/callsign-mq/callsign/internal/storage/datadir"
)

func init() { register(newRestoreCommand) }

func newRestoreCommand() *cobra.Command {
	var folder folderFlags
	var checkOnly bool
	cmd := &cobra.Command{
		Use:   "restore FILE",
		Short: "Make a data folder from a backup",
		Long: `Make a data folder from the output of "callsign backup". FILE is - for standard
input. The folder must be absent or empty. A backup that is cut short or changed is
refused. Each channel starts a new epoch, so a bookmark from after the backup is
refused too, and never skips a new message.`,
		Example: `  callsign restore --data /var/lib/callsign monday.tar
  zstd -dc monday.tar.zst | callsign restore --config callsign.yaml -
  callsign restore --check monday.tar`,
		Args: func(_ *cobra.Command, args []string) error {
			if len(args) != 1 {
				return usagef("name one backup file, or - for standard input")
			}
			return nil
		},
		RunE: func(cmd *cobra.Command, args []string) error {
			input := cmd.InOrStdin()
			if args[0] != "-" {
				file, err := os.Open(args[0])
				if err != nil {
					return err
				}
				defer file.Close()
				input = file
			}
			return restoreFrom(cmd, interruptible{cmd.Context(), input}, folder, checkOnly)
		},
	}
	folder.add(cmd)
	cmd.Flags().BoolVar(&checkOnly, "check", false, "only check that the backup is whole")
	return cmd
}

func restoreFrom(cmd *cobra.Command, input io.Reader, folder folderFlags, checkOnly bool) error {
	if checkOnly {
		channels, err := datadir.CheckBackup(input)
		if err == nil {
			newConsole(cmd).notef("the backup is whole; it has the channels %q", channels)
		}
		return err
	}
	path, err := folder.path()
	if err != nil {
		return err
	}
	channels, err := datadir.Restore(vfs.Default, path, input)
	if err == nil {
		newConsole(cmd).notef("restored the channels %q into %q", channels, path)
	}
	return err
}
