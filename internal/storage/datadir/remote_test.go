package datadir

import (
	"bytes"
	"errors"
	"io"
	"strings"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"
)

func TestABackupHasOtherNodesChannelsOrSaysWhyNot(t *testing.T) {
	d, whole := open(t, folderWith(t, map[string]int{"a": 3}).InMemory(t)), backupOf(t, map[string]int{"b": 7})
	restore := func(sent []byte, failure error) (vfs.FS, error) {
		snapshots, err := d.SnapshotAll(d.SnapshotClosed)
		must(t, err)
		backup := Backup{snapshots, []Remote{{Channel: "b", Open: func() (io.ReadCloser, error) {
			return io.NopCloser(bytes.NewReader(sent)), failure
		}}}}
		defer backup.Close()
		var stream bytes.Buffer
		written, fs := backup.Write(&stream), vfs.NewMem()
		if _, err = Restore(fs, root, &stream); (err == nil) != (written == nil) {
			t.Fatalf("writing gave %v, but restoring %v", written, err)
		}
		return fs, err
	}
	fs, err := restore(whole, nil)
	must(t, err)
	if got := survey(t, fs); got != "a: 3, new epoch; b: 7, new epoch" {
		t.Errorf("the backup has %q", got)
	}
	for why, sent := range map[string][]byte{
		"cut short":       bytes.Split(whole, []byte(`{"n":5}`))[0],
		"checksum":        bytes.Replace(whole, []byte(`{"n":5}`), []byte(`{"n":6}`), 1),
		"sent channel":    backupOf(t, map[string]int{"c": 3}),
		"sent no channel": backupOf(t, nil),
		"out of reach":    nil,
	} {
		var failure error
		if sent == nil {
			failure = errors.New(why)
		}
		if _, err := restore(sent, failure); !errors.Is(err, ErrAbandoned) || !strings.Contains(err.Error(), why) || !strings.Contains(err.Error(), `channel "b"`) {
			t.Errorf("%s: got %v", why, err)
		}
	}
}
