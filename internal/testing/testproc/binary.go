// Package testproc builds the callsign program and runs it as real processes,
// for tests that kill, pause and restart it. Every process ends with its test.
//
// A package that uses it calls Main from its TestMain. It should also import
// internal/ops/cli, so that go test's cache sees the code that goes into the program.
package testproc

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"sync"
	"testing"
	"time"
)

// Patience bounds every wait. Only a broken program makes a test reach it.
const Patience = time.Minute

var buildDir string

// Main runs a package's tests, and then removes the program that they built.
func Main(m *testing.M) {
	var err error
	if buildDir, err = os.MkdirTemp("", "callsign-test-"); err != nil {
		panic(err)
	}
	defer os.RemoveAll(buildDir)
	m.Run()
}

var build = sync.OnceValues(func() (string, error) {
	path := filepath.Join(buildDir, "callsign")
	if runtime.GOOS == "windows" {
		path += ".exe"
	}
	cmd := exec.Command("go", "build", "-buildvcs=false", "-o", path, "github.com/callsign-mq/callsign/cmd/callsign")
	if out, err := cmd.CombinedOutput(); err != nil {
		return "", fmt.Errorf("build callsign: %w\n%s", err, out)
	}
	return path, nil
})

// Binary returns the path of the program, which the first call builds.
func Binary(t testing.TB) string {
	t.Helper()
	if buildDir == "" {
		t.Fatal("call testproc.Main from TestMain")
	}
	path, err := build()
	if err != nil {
		t.Fatal(err)
	}
	return path
}

// Eventually waits until done reports true, and fails the test after Patience.
func Eventually(t testing.TB, what string, done func() bool) {
	t.Helper()
	for deadline := time.Now().Add(Patience); !done(); time.Sleep(2 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting for %s", what)
		}
	}
}
