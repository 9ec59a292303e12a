package cli

import (
	"bytes"
	"errors"
	"fmt"
	"runtime"
	"syscall"
	"unicode"
)

// appendLine adds a message to buf as one line. In valid JSON a line break can
// only be white space, so a space in its place keeps the meaning.
func appendLine(buf, body []byte) []byte {
	if bytes.IndexByte(body, '\n') < 0 && bytes.IndexByte(body, '\r') < 0 {
		return append(append(buf, body...), '\n')
	}
	for i, b := range body {
		switch {
		case b == '\n' && i > 0 && body[i-1] == '\r':
		case b == '\n' || b == '\r':
			buf = append(buf, ' ')
		default:
			buf = append(buf, b)
		}
	}
	return append(buf, '\n')
}

// appendTerminalLine is appendLine for a terminal, which a publisher must not be
// able to drive. Characters that could do so can only be inside JSON strings,
// where their escapes keep the meaning.
func appendTerminalLine(buf, body []byte) []byte {
	line := appendLine(nil, body)
	for _, r := range string(line[:len(line)-1]) {
		switch {
		case r == '\t':
			buf = append(buf, ' ')
		case unicode.In(r, unicode.Cc, unicode.Zl, unicode.Zp, unicode.Bidi_Control):
			buf = fmt.Appendf(buf, `\u%04x`, r)
		default:
			buf = append(buf, string(r)...)
		}
	}
	return append(buf, '\n')
}

// readerGone reports whether a write failed because its pipe has been closed.
func readerGone(err error) bool {
	const brokenPipe, noData = syscall.Errno(109), syscall.Errno(232) // Windows's two words for it
	return errors.Is(err, syscall.EPIPE) || runtime.GOOS == "windows" && (errors.Is(err, brokenPipe) || errors.Is(err, noData))
}
