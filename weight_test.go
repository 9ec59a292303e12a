package callsign_test

import (
	"go/version"
	"os/exec"
	"slices"
	"strings"
	"testing"
)

// listModules returns, sorted and once each, a field of the modules that a package is built from.
func listModules(t *testing.T, pkg, template string) []string {
	t.Helper()
	out, err := exec.CommandContext(t.Context(), "go", "list", "-deps", "-f", "{{with .Module}}"+template+"{{end}}", pkg).Output()
	if err != nil {
		t.Fatalf("go list: %v", err)
	}
	return slices.Compact(slices.Sorted(strings.FieldsSeq(string(out))))
}

func TestTheClientLinksOnlyTheLibrariesThatItUses(t *testing.T) {
	used := []string{
		"github.com/cenkalti/backoff/v5",
		"github.com/gobwas/ws", "github.com/gobwas/httphead",
		"github.com/edsrzf/mmap-go", "github.com/gofrs/flock", "golang.org/x/sys",
		"github.com/zeebo/xxh3", "github.com/klauspost/cpuid/v2",
		"golang.org/x/text",
	}
	for _, module := range listModules(t, ".", "{{if not .Main}}{{.Path}}{{end}}") {
		if !slices.Contains(used, module) {
			t.Errorf("every program that imports the client would link %s", module)
		}
	}
}

// Importing a module raises the importer's go line to that module's.
func TestTheModuleAsksForNoNewerGoThanItsLibraries(t *testing.T) {
	ours := listModules(t, ".", "{{if .Main}}go{{.GoVersion}}{{end}}")[0]
	needed := slices.MaxFunc(listModules(t, "./cmd/callsign", "{{if not .Main}}go{{.GoVersion}}{{end}}"), version.Compare)
	if version.Compare(ours, needed) > 0 {
		t.Errorf("go.mod asks for %s, but the libraries need only %s", ours, needed)
	}
}
