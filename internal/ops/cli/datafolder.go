package cli

import (
	"cmp"
	"errors"
	"fmt"
	"io"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/spf13/cobra"

	"github.com/callsign-mq/callsign/internal/ops/config"
	"github.com/callsign-mq/callsign/internal/storage/datadir"
	"github.com/callsign-mq/callsign/internal/storage/disk"
)

// folderFlags name a data folder as serve's flags do.
type folderFlags struct{ data, config string }

func (f *folderFlags) add(cmd *cobra.Command) {
	cmd.Flags().StringVar(&f.data, "data", "", "the data `folder` (default: the configuration's, or "+config.DefaultData+")")
	cmd.Flags().StringVar(&f.config, "config", "", "the server's YAML configuration `file`, which names the folder")
}

func (f *folderFlags) path() (string, error) {
	if f.data != "" || f.config == "" {
		return cmp.Or(f.data, config.DefaultData), nil
	}
	c, err := config.Load(f.config)
	if err != nil {
		return "", err
	}
	return c.Data, nil
}

// eachChannel locks a data folder and visits its channels, until an interrupt.
// A channel that fails does not hold up the others.
func eachChannel(cmd *cobra.Command, path string, visit func(dir *datadir.Dir, channel string) error) error {
	dir, err := datadir.OpenExisting(vfs.Default, path)
	if errors.Is(err, datadir.ErrInUse) {
		return fmt.Errorf("%w; stop the server first", err)
	}
	if err != nil {
		return err
	}
	defer dir.Close()
	channels, err := dir.Channels()
	for _, channel := range channels {
		if cmd.Context().Err() != nil {
			return errors.Join(err, errInterrupted)
		}
		err = errors.Join(err, visit(dir, channel))
	}
	return err
}

// damageJSON is a disk.DamageError for scripts.
type damageJSON struct {
	File   string `json:"file"`
	Offset *int64 `json:"offset,omitempty"`
	Reason string `json:"reason"`
}

func damageForJSON(damage []*disk.DamageError) []damageJSON {
	list := make([]damageJSON, len(damage))
	for i, d := range damage {
		list[i] = (damageJSON{File: d.File, Reason: d.Reason})
		if d.Offset != disk.NoOffset {
			list[i].Offset = &d.Offset
		}
	}
	return list
}

func printDamage(w io.Writer, damage []*disk.DamageError) {
	for _, d := range damage {
		fmt.Fprintf(w, "  %v\n", d)
	}
}
