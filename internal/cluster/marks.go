package cluster

import (
	"encoding/json"
	"errors"
	"maps"
	"path/filepath"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/callsign-mq/callsign/internal/base/codec"
	"github.com/callsign-mq/callsign/internal/storage/disk"
)

const markEvery = time.Second

// marks show when a node's disk has gone back in time, as after a snapshot of its
// machine is restored. Its own mark is a number that rises while the cluster writes,
// and that it stores before it tells anyone. Every node stores the highest that it has
// seen of each other.
type marks struct {
	own  uint64
	seen map[string]uint64

	batches uint64    // the sum of all tips when own last rose
	tried   time.Time // to advance them
}

var marksNote = disk.Note{Magic: "CSGN-MARKS", Version: 1}

func (c Config) marksPath() string { return filepath.Join(c.streamDir(), "marks") }

// readMarks fails only if they are of a newer release. Any that cannot be read are zero,
// which the other nodes will take for a disk that has gone back.
func readMarks(config Config) (marks, error) {
	var m marks
	var seen []byte
	err := marksNote.Read(vfs.Default, config.marksPath(), func(c *codec.Coder) {
		codec.Uint(c, &m.own)
		codec.Bytes(c, &seen)
	})
	if errors.Is(err, disk.ErrNewerFormat) {
		return marks{}, err
	}
	if err != nil || json.Unmarshal(seen, &m.seen) != nil {
		m = marks{}
	}
	return m, nil
}

func (m marks) write(config Config) error {
	seen, err := json.Marshal(m.seen)
	if err != nil {
		return err
	}
	if err := disk.MakeDir(vfs.Default, config.streamDir()); err != nil {
		return err
	}
	return marksNote.Write(vfs.Default, config.marksPath(), func(c *codec.Coder) {
		codec.Uint(c, &m.own)
		codec.Bytes(c, &seen)
	})
}

// advanced returns the marks after some beats.
func (m marks) advanced(beats []*beat, self string) marks {
	seen := map[string]uint64{}
	maps.Copy(seen, m.seen)
	var batches uint64
	for _, b := range beats {
		if b.Node != self {
			seen[b.Node] = max(seen[b.Node], b.Mark)
		}
		for _, c := range b.Copies {
			batches += c.Tip.Index
		}
	}
	if batches != m.batches {
		m.own++
	}
	m.seen, m.batches = seen, batches
	return m
}

// knownLater returns a node that has seen a higher mark of this one, if there is any.
func (m marks) knownLater(r *roster) string {
	for _, b := range r.reachable() {
		if b.Seen[r.self] > m.own {
			return b.Node
		}
	}
	return ""
}
