// Package testkit has the small things that many packages' tests need. It imports
// nothing of Callsign's, so any of them can use it.
package testkit

import (
	"fmt"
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
