// Package notation reads durations and times as people write them. The configuration,
// the command line and every protocol use these readers, so a spelling means the same
// in all of them. What could mean two things is refused, with the way to say either.
package notation

import (
	"errors"
	"math"
	"strings"
	"time"
)

// A unit is a multiple of one that time.ParseDuration knows.
type unit struct {
	symbol string
	factor time.Duration
}

var units = func() map[string]unit {
	bySpelling := map[string]unit{}
	for spellings, u := range map[string]unit{
		"ns": {"ns", 1}, "us µs μs": {"us", 1}, "ms": {"ms", 1},
		"s sec secs second seconds": {"s", 1},
		"m min mins minute minutes": {"m", 1},
		"h hr hrs hour hours":       {"h", 1},
		"d day days":                {"h", 24},
		"w week weeks":              {"h", 7 * 24},
	} {
		for spelling := range strings.FieldsSeq(spellings) {
			bySpelling[spelling] = u
		}
	}
	return bySpelling
}()

var (
	errNotADuration    = errors.New("expected a duration with its unit, such as 30s, 1h30m or 7d")
	errMinutesOrMonths = errors.New("the unit M could be minutes or months; write m for minutes, or a number of days such as 30d")
	errTooLong         = errors.New("a duration may be at most 292 years")
)

const numberBytes = "0123456789."

// ParseDuration reads a duration such as "500ms", "1d12h" or "10 minutes". A day is
// 24 hours. Only zero needs no unit, and none is negative.
func ParseDuration(text string) (time.Duration, error) {
	rest := strings.TrimPrefix(strings.TrimSpace(text), "+")
	switch rest {
	case "":
		return 0, errNotADuration
	case "0":
		return 0, nil
	}
	var total time.Duration
	for rest != "" {
		number := rest[:len(rest)-len(strings.TrimLeft(rest, numberBytes))]
		spelling := rest[len(number):]
		rest = ""
		if next := strings.IndexAny(spelling, numberBytes); next >= 0 {
			spelling, rest = spelling[:next], spelling[next:]
		}
		spelling = strings.TrimSpace(spelling)
		u, known := units[strings.ToLower(spelling)]
		part, err := time.ParseDuration(number + u.symbol)
		switch {
		case !known || err != nil:
			return 0, errNotADuration
		case spelling == "M" && rest == "":
			return 0, errMinutesOrMonths
		case part > (math.MaxInt64-total)/u.factor:
			return 0, errTooLong
		}
		total += part * u.factor
	}
	return total, nil
}

// ParseSeconds is ParseDuration for a place where a bare number counts seconds.
func ParseSeconds(text string) (time.Duration, error) {
	if strings.Trim(text, numberBytes+" ") == "" {
		text += "s"
	}
	return ParseDuration(text)
}
