package cli

import (
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"time"
)

var (
	// Every date with a name for its month, or with its year first, can be read
	// in only one way. Case, commas and extra spaces are dropped before parsing.
	dateLayouts = []string{
		"2006-1-2", "2006/1/2", "2006.1.2",
		"2 Jan 2006", "2 January 2006", "2-Jan-2006", "Jan 2 2006", "January 2 2006", "Mon 2 Jan 2006",
	}
	clockLayouts = []string{"15:04:05", "15:04", "3:04:05 PM", "3:04:05PM", "3:04 PM", "3:04PM", "3 PM", "3PM"}
	zoneLayouts  = []string{"Z07:00", "Z0700", "Z07", " Z07:00", " Z0700", " Z07", " UTC", " GMT"}

	yearLast = regexp.MustCompile(`^\d{1,2}[-/.]\d{1,2}[-/.]\d{2,4}\b`)
	allDigit = regexp.MustCompile(`^\d+$`)
	inDays   = regexp.MustCompile(`^(\d{1,4})d$`)
)

// parseMoment reads a time, or a duration that counts back from now. A time
// without a zone is in now's location, and one without a date is today.
func parseMoment(text string, now time.Time) (time.Time, error) {
	text = strings.Join(strings.Fields(strings.ReplaceAll(text, ",", " ")), " ")
	if allDigit.MatchString(text) {
		return time.Time{}, fmt.Errorf("a bare number is ambiguous; write %sm for minutes ago, @%[1]s for Unix seconds, or a date as 2006-01-02", text)
	}
	if ago, ok := parseAgo(strings.ToLower(text)); ok {
		return now.Add(-ago), nil
	}
	if digits, ok := strings.CutPrefix(text, "@"); ok {
		if seconds, err := strconv.ParseUint(digits, 10, 48); err == nil {
			return time.Unix(int64(seconds), 0), nil
		}
	}
	if yearLast.MatchString(text) {
		return time.Time{}, errors.New("the order of day and month is ambiguous; write the year first, as in 2006-01-31")
	}
	text = strings.ToUpper(text)
	for _, dated := range []string{text, now.Format("2006-01-02 ") + text} {
		if wall, zoned, ok := parseDate(dated); zoned {
			return wall, nil
		} else if ok {
			return localize(wall, now.Location())
		}
	}
	return time.Time{}, errors.New(`expected start, now, a bookmark, a duration such as 10m, or a time such as "2006-01-31 15:04", ` +
		`whose zone, if it has one, is UTC or an offset such as +01:00`)
}

func parseAgo(text string) (time.Duration, bool) {
	text = strings.TrimSuffix(strings.TrimPrefix(text, "-"), " ago")
	if match := inDays.FindStringSubmatch(text); match != nil {
		hours, err := time.ParseDuration(match[1] + "h")
		return 24 * hours, err == nil
	}
	ago, err := time.ParseDuration(text)
	return ago, err == nil
}

// parseDate returns a time without a zone as if it were in UTC.
func parseDate(text string) (t time.Time, zoned, ok bool) {
	fits := func(layout string) bool {
		var err error
		t, err = time.Parse(layout, text)
		return err == nil
	}
	for _, date := range dateLayouts {
		if fits(date) {
			return t, false, true
		}
		for _, clock := range clockLayouts {
			for _, layout := range []string{date + " " + clock, date + "T" + clock} {
				if fits(layout) {
					return t, false, true
				}
				for _, zone := range zoneLayouts {
					if fits(layout + zone) {
						return t, true, true
					}
				}
			}
		}
	}
	return time.Time{}, false, false
}

// localize finds the one instant at which clocks in loc showed wall. When they
// are put back or forward, there are two or none.
func localize(wall time.Time, loc *time.Location) (time.Time, error) {
	const day = 24 * time.Hour
	var found time.Time
	for _, near := range []time.Duration{-day, day} {
		_, offset := wall.Add(near).In(loc).Zone()
		t := wall.Add(-time.Duration(offset) * time.Second).In(loc)
		if _, actual := t.Zone(); actual != offset {
			continue
		}
		if !found.IsZero() && !found.Equal(t) {
			return time.Time{}, fmt.Errorf("that time is ambiguous, as the clocks were put back; add the offset %s or %s",
				found.Format("-07:00"), t.Format("-07:00"))
		}
		found = t
	}
	if found.IsZero() {
		return found, errors.New("the clocks skipped that time; add an offset such as +01:00")
	}
	return found, nil
}
