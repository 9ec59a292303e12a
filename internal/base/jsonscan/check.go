package jsonscan

import (
	"math/bits"
	"strings"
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
	if byteAt(text, 0) == '{' {
		return checkList(text, 0, maxDepth, '}')
	}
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
	// What most messages are made of is checked here, without a call: short names, plain
	// strings and whole numbers, with no space between them.
	for {
		verdict := Valid
		if closing == '}' {
			if byteAt(text, i) != '"' {
				return i, Malformed
			}
			end := i
			if i+9 <= len(text) {
				end = i + 1 + bits.TrailingZeros64(notPlain(word(text[i+1:i+9])))/8
			}
			if end > i && byteAt(text, end) == '"' && byteAt(text, end+1) == ':' {
				i = end + 2
			} else if i, verdict = checkName(text, i); verdict != Valid {
				return i, verdict
			}
		}
		switch first := byteAt(text, i); {
		case first == '"':
			i = skipPlain(text, i+1)
			if byteAt(text, i) == '"' {
				i++
			} else {
				i, verdict = checkString(text, i-1)
			}
		case first-'1' < 9:
			end := i + 1
			for end < len(text) && text[end]-'0' <= 9 {
				end++
			}
			if next := byteAt(text, end); next == ',' || next == closing {
				i = end
			} else {
				i, verdict = checkFraction(text, end)
			}
		default:
			i, verdict = checkValue(text, SkipSpace(text, i), maxDepth-1)
		}
		if verdict != Valid {
			return i, verdict
		}
		if byteAt(text, i) <= ' ' {
			i = SkipSpace(text, i)
		}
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

// checkName checks a member's name and its colon.
func checkName(text string, i int) (int, Verdict) {
	i, verdict := checkString(text, i)
	if verdict != Valid {
		return i, verdict
	}
	i = SkipSpace(text, i)
	if byteAt(text, i) != ':' {
		return i, Malformed
	}
	return i + 1, Valid
}

func checkWord(text string, i int, want string) (int, Verdict) {
	for n := range len(want) {
		if byteAt(text, i+n) != want[n] {
			return i + n, Malformed
		}
	}
	return i + len(want), Valid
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
	if verdict != Valid {
		return i, verdict
	}
	return checkFraction(text, i)
}

// checkFraction checks what may follow the whole part of a number.
func checkFraction(text string, i int) (int, Verdict) {
	verdict := Valid
	if byteAt(text, i) == '.' {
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

// checkString does not look at text[i], which may also be the last byte that has been checked.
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
		if found := notPlain(word(text[i : i+8])); found != 0 {
			return i + bits.TrailingZeros64(found)/8
		}
		i += 8
		for start := i; i+32 <= len(text); {
			if s := text[i : i+32]; notPlain(word(s[:8]))|notPlain(word(s[8:16]))|notPlain(word(s[16:24]))|notPlain(word(s[24:])) != 0 {
				break
			}
			i += 32
			if i-start == longRun {
				i = skipPlainBlocks(text, i)
			}
		}
	}
	if start := len(text) - 8; i > start && i < len(text) && start >= 0 {
		// The last word overlaps what has been read, which is shifted out. Zeros come in, and stop it.
		return i + bits.TrailingZeros64(notPlain(word(text[start:])>>(8*(i-start)&63)))/8
	}
	for i < len(text) && ' ' <= text[i] && text[i] < utf8.RuneSelf && text[i] != '"' && text[i] != '\\' {
		i++
	}
	return i
}

// After a longRun of plain bytes, it pays to test a block at a time.
const longRun, blockBytes = 96, 512

// skipPlainBlocks is skipPlain for whole blocks, with the vector instructions of IndexByte.
func skipPlainBlocks(text string, i int) int {
	for ; i+blockBytes <= len(text); i += blockBytes {
		block := text[i : i+blockBytes]
		if strings.IndexByte(block, '"') >= 0 || strings.IndexByte(block, '\\') >= 0 {
			break
		}
		var found uint64
		for n := 0; n <= blockBytes-32; n += 32 {
			s := block[n : n+32]
			found |= notPrintable(word(s[:8])) | notPrintable(word(s[8:16])) | notPrintable(word(s[16:24])) | notPrintable(word(s[24:32]))
		}
		if found&topBits != 0 {
			break
		}
	}
	return i
}

const (
	each    = 0x0101010101010101
	topBits = 0x80 * each
)

// notPrintable sets some of topBits if a byte is a control character or not ASCII.
func notPrintable(w uint64) uint64 {
	return w | (w - ' '*each)
}

// notPlain tests eight bytes at once. The lowest bit set in its result lies in the
// first byte at which skipPlain stops.
func notPlain(w uint64) uint64 {
	// Flipping bit 1 puts the quote next above the control characters, so one
	// subtraction takes them all below zero, and the other does so for the backslash.
	// A byte that is not ASCII keeps its top bit through at least one of the two.
	return (((w ^ 2*each) - 0x21*each) | ((w ^ '\\'*each) - each)) & topBits
}

// word compiles to one load, which binary.LittleEndian does not for a string.
func word(s string) uint64 {
	return uint64(s[0]) | uint64(s[1])<<8 | uint64(s[2])<<16 | uint64(s[3])<<24 |
		uint64(s[4])<<32 | uint64(s[5])<<40 | uint64(s[6])<<48 | uint64(s[7])<<56
}

// byteAt returns zero past the end of text.
func byteAt(text string, i int) byte {
	if uint(i) < uint(len(text)) {
		return text[i]
	}
	return 0
}
