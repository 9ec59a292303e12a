package jsonscan

import (
	"encoding/binary"
	"math/bits"
	"unicode/utf8"
)

// A Verdict is what Check finds.
type Verdict uint8

// The verdicts.
const (
	Valid     Verdict = iota
	Malformed         // not JSON, or not UTF-8
	TooDeep
)

// Check reads the JSON value that text starts with, in which objects and arrays may
// be nested maxDepth deep. It returns the offset just past a valid value. Otherwise
// it returns the offset of the first byte at fault, or the length of text that ends too soon.
func Check(text string, maxDepth int) (offset int, verdict Verdict) {
	return checkValue(text, SkipSpace(text, 0), maxDepth)
}

// Each function below checks what starts at text[i], and returns as Check does.

func checkValue(text string, i, maxDepth int) (int, Verdict) {
	switch byteAt(text, i) {
	case '"':
		return checkString(text, i)
	case '{':
		return checkList(text, i, maxDepth, '}')
	case '[':
		return checkList(text, i, maxDepth, ']')
	case 't':
		return checkWord(text, i, "true")
	case 'f':
		return checkWord(text, i, "false")
	case 'n':
		return checkWord(text, i, "null")
	}
	return checkNumber(text, i)
}

// checkList checks an object or an array, whichever ends with closing.
func checkList(text string, i, maxDepth int, closing byte) (int, Verdict) {
	if maxDepth == 0 {
		return i, TooDeep
	}
	i = SkipSpace(text, i+1)
	if byteAt(text, i) == closing {
		return i + 1, Valid
	}
	for {
		var verdict Verdict
		if closing == '}' {
			if byteAt(text, i) != '"' {
				return i, Malformed
			}
			i, verdict = checkString(text, i)
			if verdict != Valid {
				return i, verdict
			}
			i = SkipSpace(text, i)
			if byteAt(text, i) != ':' {
				return i, Malformed
			}
			i = SkipSpace(text, i+1)
		}
		i, verdict = checkValue(text, i, maxDepth-1)
		if verdict != Valid {
			return i, verdict
		}
		i = SkipSpace(text, i)
		switch byteAt(text, i) {
		case ',':
			i = SkipSpace(text, i+1)
		case closing:
			return i + 1, Valid
		default:
			return i, Malformed
		}
	}
}

func checkWord(text string, i int, word string) (int, Verdict) {
	for n := range len(word) {
		if byteAt(text, i+n) != word[n] {
			return i + n, Malformed
		}
	}
	return i + len(word), Valid
}

func checkNumber(text string, i int) (int, Verdict) {
	if byteAt(text, i) == '-' {
		i++
	}
	verdict := Valid
	if byteAt(text, i) == '0' {
		i++
	} else {
		i, verdict = checkDigits(text, i)
	}
	if verdict == Valid && byteAt(text, i) == '.' {
		i, verdict = checkDigits(text, i+1)
	}
	if verdict == Valid && byteAt(text, i)|0x20 == 'e' {
		i++
		if sign := byteAt(text, i); sign == '+' || sign == '-' {
			i++
		}
		return checkDigits(text, i)
	}
	return i, verdict
}

func checkDigits(text string, i int) (int, Verdict) {
	start := i
	for i < len(text) && text[i]-'0' <= 9 {
		i++
	}
	if i == start {
		return i, Malformed
	}
	return i, Valid
}

func checkString(text string, i int) (int, Verdict) {
	for i++; ; {
		i = skipPlain(text, i)
		switch b := byteAt(text, i); {
		case b == '"':
			return i + 1, Valid
		case b < ' ':
			return i, Malformed
		case b == '\\':
			r, size := decodeEscape(text[i:])
			i += size
			if r < 0 {
				return i, Malformed
			}
		default:
			for byteAt(text, i) >= utf8.RuneSelf {
				_, size := utf8.DecodeRuneInString(text[i:])
				if size == 1 {
					return i, Malformed
				}
				i += size
			}
		}
	}
}

// skipPlain returns the offset of the first byte from i on that is a quote, a
// backslash, a control character or not ASCII, or else the length of text.
func skipPlain(text string, i int) int {
	for i+8 <= len(text) {
		if found := notPlain(text[i : i+8]); found != 0 {
			return i + bits.TrailingZeros64(found)/8
		}
		i += 8
		for ; i+32 <= len(text); i += 32 {
			if s := text[i : i+32]; notPlain(s[:8])|notPlain(s[8:16])|notPlain(s[16:24])|notPlain(s[24:]) != 0 {
				break
			}
		}
	}
	for i < len(text) && ' ' <= text[i] && text[i] < utf8.RuneSelf && text[i] != '"' && text[i] != '\\' {
		i++
	}
	return i
}

// notPlain tests eight bytes at once. The lowest bit set in its result lies in the
// first byte at which skipPlain stops.
func notPlain(eight string) uint64 {
	const each = 0x0101010101010101
	w := binary.LittleEndian.Uint64(Bytes(eight))
	// Flipping bit 1 puts the quote next above the control characters, so one
	// subtraction takes them all below zero, and the other does so for the backslash.
	// A byte that is not ASCII keeps its top bit through at least one of the two.
	return (((w ^ 2*each) - 0x21*each) | ((w ^ '\\'*each) - each)) & (0x80 * each)
}

// byteAt returns zero past the end of text.
func byteAt(text string, i int) byte {
	if uint(i) < uint(len(text)) {
		return text[i]
	}
	return 0
}
