package cli

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/dustin/go-humanize"
	"github.com/schollz/progressbar/v3"
	"github.com/spf13/cobra"

	"github.com/callsign-mq/callsign/internal/cluster"
	"github.com/callsign-mq/callsign/internal/storage/datadir"
	"github.com/callsign-mq/callsign/internal/storage/disk"
)

func init() { register(newBackupCommand) }

func newBackupCommand() *cobra.Command {
	f := adminFlags{patience: time.Minute} // the server first waits for any compaction
	var data string
	var force bool
	cmd := f.command(&cobra.Command{
		Use:   "backup FILE",
		Short: "Copy a running server's data, or a stopped one's, into one file",
		Long: `Copy a server's data into one file, or with - to standard output. The server runs on
meanwhile, and the backup has all that it had acknowledged at the start. A node of a
cluster gives every channel, also those that other nodes hold; one that is not ready
refuses, and the next URL is tried. The file is checked as it arrives, and gets its name
only once it is whole and synced. "callsign restore" reads it.`,
		Example: `  callsign backup monday.tar
  callsign backup - | zstd > monday.tar.zst
  callsign backup --data /var/lib/callsign monday.tar`,
		Args:              arguments(1, 1),
		ValidArgsFunction: cobra.FixedCompletions(nil, cobra.ShellCompDirectiveDefault),
	}, func(r remote, args []string) error {
		take := func(w io.Writer) error { return copyBackup(r, data, w) }
		if args[0] != "-" {
			return writeWhole(args[0], force, take)
		}
		if onTerminal(r.OutOrStdout()) {
			return usagef("a backup is not for a terminal; name a file, or pipe it on")
		}
		return take(r.OutOrStdout())
	})
	cmd.Flags().StringVar(&data, "data", "", "back up this data `folder`, whose server is stopped")
	cmd.Flags().BoolVar(&force, "force", false, "replace FILE if it exists")
	cmd.MarkFlagsMutuallyExclusive("data", "url")
	return cmd
}

// writeWhole makes a file that is complete and synced, or else leaves things as they were.
func writeWhole(path string, replace bool, write func(io.Writer) error) error {
	if info, err := os.Stat(path); err == nil && !info.Mode().IsRegular() {
		return fmt.Errorf("%q is not a plain file; name one, or give - for standard output", path)
	} else if err == nil && !replace {
		return fmt.Errorf("%q exists; give --force to replace it", path)
	}
	file, err := os.CreateTemp(filepath.Dir(path), filepath.Base(path)+".partial-*")
	if err != nil {
		return err
	}
	defer os.Remove(file.Name())
	err = write(file)
	if err == nil {
		err = file.Sync()
	}
	err = errors.Join(err, file.Close())
	if err == nil {
		err = os.Rename(file.Name(), path)
	}
	if err != nil {
		return err
	}
	return disk.SyncDir(vfs.Default, filepath.Dir(path))
}

// openBackup starts a backup of the running server or, given one, of a data folder.
func openBackup(r remote, data string) (backup io.ReadCloser, size int64, err error) {
	if data == "" {
		return r.api.Backup(r.Context())
	}
	dir, err := datadir.OpenExisting(vfs.Default, data)
	if errors.Is(err, datadir.ErrInUse) {
		return nil, 0, fmt.Errorf("%w; to back up a running server, give --url in place of --data", err)
	} else if err != nil {
		return nil, 0, err
	}
	snapshots, err := dir.SnapshotAll(dir.SnapshotClosed)
	if err != nil {
		return nil, 0, errors.Join(err, dir.Close())
	}
	if cluster.CheckAlone(data) != nil {
		newConsole(r.Command).notef("the folder is one node's: it has only the channels that this node holds, as far as they had come")
	}
	size = (&datadir.Backup{Snapshots: snapshots}).Bytes()
	out, in := io.Pipe()
	go func() { // until the reader has had the end, or is closed
		err := datadir.WriteBackup(in, snapshots...)
		snapshots.Close()
		in.CloseWithError(errors.Join(err, dir.Close()))
	}()
	return out, size, nil
}

func copyBackup(r remote, data string, w io.Writer) error {
	source, size, err := openBackup(r, data)
	if err != nil {
		return err
	}
	defer source.Close()
	bar := progressbar.NewOptions64(size+1, progressbar.OptionSetWriter(r.ErrOrStderr()), progressbar.OptionSetVisibility(onTerminal(r.ErrOrStderr())),
		progressbar.OptionShowBytes(true), progressbar.OptionUseIECUnits(true), progressbar.OptionThrottle(progressInterval))
	copied := &meteredWriter{w: w, progress: func(bytes int64) { _ = bar.Set64(min(bytes, size)) }} // the size is an estimate
	channels, err := datadir.CheckBackup(io.TeeReader(interruptible{r.Context(), source}, copied))
	if onTerminal(r.ErrOrStderr()) {
		_ = bar.Clear()
	}
	switch {
	case copied.err != nil:
		return copied.err
	case err != nil && data == "" && !errors.Is(err, datadir.ErrAbandoned):
		return fmt.Errorf("%w; the server's log may say why", err)
	case err == nil:
		newConsole(r.Command).notef("backed up %s in %s", countOf(int64(len(channels)), "channel"), humanize.IBytes(uint64(copied.bytes)))
	}
	return err
}

// A meteredWriter keeps its error apart from those of the backup that it is given.
type meteredWriter struct {
	w        io.Writer
	progress func(bytes int64)
	bytes    int64
	err      error
}

func (m *meteredWriter) Write(p []byte) (n int, err error) {
	n, m.err = m.w.Write(p)
	m.bytes += int64(n)
	m.progress(m.bytes)
	return n, m.err
}
