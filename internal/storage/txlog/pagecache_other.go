//go:build !linux

package txlog

import "github.com/cockroachdb/pebble/v2/vfs"

// dropFromCache leaves the choice to the system.
func dropFromCache(vfs.File) {}
