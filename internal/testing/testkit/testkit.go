// Package testkit has the small things that many packages' tests need. It imports
// nothing of Callsign's, so any of them can use it.
package testkit

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

// Must fails the test on an error.
func Must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// Equal fails the test unless got is want.
func Equal[T comparable](t testing.TB, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Fatalf("%s: got %+v, want %+v", what, got, want)
	}
}

// Value returns a call's result, and panics on its error.
func Value[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// Lines returns JSON Lines whose field n runs from first to last.
func Lines(first, last int) string {
	var text strings.Builder
	for n := first; n <= last; n++ {
		fmt.Fprintf(&text, `{"n":%d}`+"\n", n)
	}
	return text.String()
}

// Padded returns a message of exactly size bytes.
func Padded(size int) string { return `{"a":"` + strings.Repeat("x", size-len(`{"a":""}`)) + `"}` }

// Path returns where a file of the repository is, given its path from the top.
func Path(fromTop string) string {
	dir := Value(os.Getwd())
	for dir != filepath.Dir(dir) {
		if _, err := os.Stat(filepath.Join(dir, "CHANGELOG.md")); err == nil {
			break
		}
		dir = filepath.Dir(dir)
	}
	return filepath.Join(dir, fromTop)
}
