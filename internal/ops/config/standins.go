package config

import (
	"regexp"
	"strings"
)

// YAML would take the braces of a variable inside [ ] or { } for a mapping, and the brackets
// of [::1]:8585 for a list. They pass through the parser as code points that Unicode
// reserves for such internal use.
const (
	openBrace, closeBrace     = "\uFDD0", "\uFDD1"
	openBracket, closeBracket = "\uFDD2", "\uFDD3"
)

var (
	variable        = regexp.MustCompile(`\$\{(\w+|` + inBraces + `)\}`)
	ipv6Address     = regexp.MustCompile(`\[([[:xdigit:]]*:[[:xdigit:]]*:[[:xdigit:]:.]*(?:%\w+)?)\](:[\d$])`)
	restoreStandIns = strings.NewReplacer(openBrace, "{", closeBrace, "}", openBracket, "[", closeBracket, "]").Replace
)

func insertStandIns(data []byte) []byte {
	data = variable.ReplaceAll(data, []byte("$$"+openBrace+"${1}"+closeBrace))
	return ipv6Address.ReplaceAll(data, []byte(openBracket+"${1}"+closeBracket+"${2}"))
}
