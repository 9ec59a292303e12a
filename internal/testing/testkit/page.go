package testkit

import (
	"os"
	"regexp"
	"strings"
	"testing"
)

// Page returns a page of the manual, with LF line ends however it was checked out.
func Page(t testing.TB, path string) string {
	t.Helper()
	page, err := os.ReadFile(path)
	Must(t, err)
	return strings.ReplaceAll(string(page), "\r\n", "\n")
}

// Blocks returns a page's examples in a language, of which there must be one.
func Blocks(t testing.TB, path, language string) (blocks []string) {
	t.Helper()
	for _, block := range regexp.MustCompile("(?s)```"+language+"\n(.*?)```").FindAllStringSubmatch(Page(t, path), -1) {
		blocks = append(blocks, block[1])
	}
	if len(blocks) == 0 {
		t.Fatalf("%s has no %s block", path, language)
	}
	return blocks
}

// A Step is a command that a page shows, with what it prints.
type Step struct{ Command, Output string }

// Steps returns the commands in a page's console blocks, of which there must be one.
func Steps(t testing.TB, path string) (steps []Step) {
	t.Helper()
	for _, text := range strings.Split("\n"+strings.Join(Blocks(t, path, "console"), ""), "\n$ ")[1:] {
		command, output, _ := strings.Cut(text, "\n")
		steps = append(steps, Step{command, strings.TrimSpace(output)})
	}
	if len(steps) == 0 {
		t.Fatalf("%s has no commands", path)
	}
	return steps
}
