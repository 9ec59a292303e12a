package message

import (
	"fmt"
	"unicode"
)

// AppendPrintable adds one line of JSON to buf, in a form that cannot drive a
// terminal. Characters that could do so can only be inside strings, where their
// escapes keep the meaning.
func AppendPrintable(buf []byte, line string) []byte {
	for _, r := range line {
		switch {
		case ' ' <= r && r <= '~':
			buf = append(buf, byte(r))
		case r == '\t':
			buf = append(buf, ' ')
		case unicode.In(r, unicode.Cc, unicode.Zl, unicode.Zp, unicode.Bidi_Control):
			buf = fmt.Appendf(buf, `\u%04x`, r)
		default:
			buf = append(buf, string(r)...)
		}
	}
	return buf
}
