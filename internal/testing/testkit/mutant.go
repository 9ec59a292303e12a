package testkit

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

// A Mutant takes a safeguard out of the source, at the first place that has the text.
type Mutant struct {
	File          string // from the top of the repository
	Text, Instead string
}

// Overlay returns a file for the go command's -overlay that applies the mutant. It fails
// the test if the source no longer has the text.
func (m Mutant) Overlay(t testing.TB) string {
	t.Helper()
	original := Path(m.File)
	source := string(Value(os.ReadFile(original)))
	if !strings.Contains(source, m.Text) {
		t.Fatalf("%s no longer has %q", m.File, m.Text)
	}
	mutant, overlay := filepath.Join(t.TempDir(), "mutant.go"), filepath.Join(t.TempDir(), "overlay.json")
	Must(t, os.WriteFile(mutant, []byte(strings.Replace(source, m.Text, m.Instead, 1)), 0o600))
	Must(t, os.WriteFile(overlay, Value(json.Marshal(struct{ Replace map[string]string }{map[string]string{original: mutant}})), 0o600))
	return overlay
}
