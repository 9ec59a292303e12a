package config

import (
	"fmt"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/goccy/go-yaml/token"
)

// findInvisible reports the first character outside comments that cannot be seen, or that
// only looks like a space. They come along with pasted text, and would be part of a name
// or a secret.
func findInvisible(file string, tokens token.Tokens) error {
	for _, t := range tokens {
		if t.Type == token.CommentType {
			continue
		}
		var before rune
		for _, r := range restoreStandIns(t.Origin) {
			if isInvisible(r, before) {
				what := "an invisible character"
				if unicode.IsSpace(r) {
					what = "a no-break space or the like, which YAML does not take for a space"
				}
				return Problem{File: file, Line: lineOf(t), Message: fmt.Sprintf(
					`this has %s (%U); remove it or, if it is meant, write %s inside double quotes`, what, r, escaped(r))}
			}
			before = r
		}
	}
	return nil
}

func isInvisible(r, before rune) bool {
	switch {
	case strings.ContainsRune(" \t\r\n", r):
		return false
	case unicode.In(r, unicode.Join_Control, unicode.Variation_Selector):
		return before < utf8.RuneSelf // otherwise it is part of an emoji, or of a word in Persian or Hindi
	}
	return unicode.In(r, unicode.Cc, unicode.Cf, unicode.Z, unicode.Other_Default_Ignorable_Code_Point)
}

func escaped(r rune) string {
	if r > 0xFFFF {
		return fmt.Sprintf(`\U%08X`, r)
	}
	return fmt.Sprintf(`\u%04X`, r)
}
