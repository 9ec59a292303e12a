//go:build !linux

package txlog

import "github.com/cockroachdb/pebble/v2/vfs"

// Other systems get no advice on their cache and their processors.

func dropFromCache(vfs.File, int64, int64) {}

func yieldProcessor() {}
