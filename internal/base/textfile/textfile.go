// Package textfile reads the small text files that people hand to Callsign, however an
// editor or a shell has saved them.
package textfile

import (
	"fmt"
	"io"
	"os"
	"regexp"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// ByteOrderMark also stands inside text that was joined from several files.
const ByteOrderMark = "\uFEFF"

// Decode returns the text of r as UTF-8. It is UTF-16 if a byte order mark says so.
func Decode(r io.Reader) io.Reader {
	return transform.NewReader(r, unicode.BOMOverride(transform.Nop))
}

// Read returns a file's text as UTF-8. It refuses more than maxBytes.
func Read(path string, maxBytes int) (string, error) {
	file, err := os.Open(path)
	if err != nil {
		return "", err
	}
	defer file.Close()
	text, err := io.ReadAll(io.LimitReader(Decode(file), int64(maxBytes)+1))
	if err == nil && len(text) > maxBytes {
		return "", fmt.Errorf("the file %s has more than %d bytes", path, maxBytes)
	}
	return string(text), err
}

// TrimValue returns a password or another single value without the line ends, blank lines and the byte
// order mark that it picks up on its way through a file or a variable. Spaces are part of it.
func TrimValue(text string) string {
	return blankLines.ReplaceAllString(strings.TrimPrefix(text, ByteOrderMark), "")
}

var blankLines = regexp.MustCompile(`^\s*[\r\n]|[\r\n]\s*$`)
