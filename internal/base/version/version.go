// Package version says which version of Callsign is running.
package version

import "runtime/debug"

const module = "github.com/callsign-mq/callsign"

// release is set by release builds, with -ldflags -X.
var release string

// String returns the release's version, or else what the Go toolchain recorded,
// also when the server is embedded in another program.
func String() string {
	if release != "" {
		return release
	}
	if info, ok := debug.ReadBuildInfo(); ok {
		for _, m := range append(info.Deps, &info.Main) {
			if m.Path == module && m.Version != "" {
				return m.Version
			}
		}
	}
	return "(devel)"
}
