package notation

import (
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"time"
)

// The libraries that guess a time's layout take a zone that they do not know, such as
// JST, for UTC. So this reader cuts the text into a date, a time of day and a zone, and
// has time.Parse read the first two.

const maxTimeBytes = 128

var (
	// A date with its year first, or with a name for its month, can be read in only one way.
	dateLayouts  = []string{"2006-1-2", "2006/1/2", "2006.1.2", "2 Jan 2006", "Jan 2 2006", "2 January 2006", "January 2 2006", "2-Jan-2006"}
	clockLayouts = []string{"15:04:05", "15:04", "3:04:05PM", "3:04PM", "3PM"}

	clockPattern   = regexp.MustCompile(`(?:^|[ T])(\d\d?(?:(?::\d\d){1,2}(?:[.,]\d+)?(?: ?[AP]M\b)?| ?[AP]M\b))`)
	weekdayPattern = regexp.MustCompile(`^(MON|TUE|WED|THU|FRI|SAT|SUN)[A-Z]*,? `)
	// Go prints a reading of its monotonic clock after a time, and JavaScript the zone's name after its offset.
	remarkPattern = regexp.MustCompile(` M=[-+][\d.]+$|(:\d\d (?:GMT|UTC)?[-+]\d\d:?\d\d) \(.*\)$`)
	yearLast      = regexp.MustCompile(`^\d\d?[-/.]\d\d?[-/.]\d{2,4}\b`)
	// What follows the dash could be an offset. It is taken for one only as programs print it:
	// after seconds, or in a time that a T joins to its date.
	spanOfTime  = regexp.MustCompile(`(^| )\d\d?(:\d\d|(:\d\d)? ?[AP]M)-\d`)
	bareNumber  = regexp.MustCompile(`^\d+$`)
	unixPattern = regexp.MustCompile(`^@(?:(\d{1,10})(?:\.(\d{1,9}))?|(\d{10})((?:\d{3}){1,3}))$`)
)

// ErrNotATime is ParseTime's error for text that does not look like one.
var ErrNotATime = errors.New(`expected a time such as 2030-01-31T09:00:00Z or "31 Jan 2030 09:00 +01:00"`)

// ParseTime reads a time in RFC 3339, as date, Go, Python and JavaScript print one, or as
// @ and Unix time. One without a date is today, and one without a zone is in the writer's.
func ParseTime(text string, writer Writer) (time.Time, error) {
	if t, err := time.Parse(time.RFC3339, text); err == nil {
		return t, nil
	}
	if len(text) > maxTimeBytes {
		return time.Time{}, ErrNotATime
	}
	text = remarkPattern.ReplaceAllString(strings.Join(strings.Fields(strings.ToUpper(text)), " "), "$1")
	switch {
	case strings.HasPrefix(text, "@"):
		return parseUnix(text)
	case bareNumber.MatchString(text):
		return time.Time{}, fmt.Errorf("a bare number is ambiguous; write Unix time as @%s, or a date as 2030-01-31", text)
	case spanOfTime.MatchString(text):
		return time.Time{}, errors.New(`that looks like a span of time; give one time, with a space before any offset, as in "9:30 -05:00"`)
	}
	weekday := weekdayPattern.FindString(text)
	text = text[len(weekday):]
	if yearLast.MatchString(text) {
		return time.Time{}, errors.New("the order of day and month is ambiguous; write the year first, as in 2030-01-31")
	}
	date, clock, z := cutTime(text)
	day, dateOK := parseAny(dateLayouts, date)
	hour, clockOK := parseAny(clockLayouts, clock)
	if !dateOK && date != "" || !clockOK && clock != "" || date+clock == "" {
		return time.Time{}, ErrNotATime
	}
	location, err := z.location(writer)
	if err != nil {
		return time.Time{}, err
	}
	if date == "" {
		day = writer.Now.In(location)
	}
	if weekday != "" && !strings.EqualFold(weekday[:3], day.Format("Mon")) {
		return time.Time{}, fmt.Errorf("%s is a %s", day.Format(time.DateOnly), day.Weekday())
	}
	wall := time.Date(day.Year(), day.Month(), day.Day(), hour.Hour(), hour.Minute(), hour.Second(), hour.Nanosecond(), time.UTC)
	return z.instant(wall, location)
}

// cutTime takes for the date whatever is neither the time of day nor a zone after it.
func cutTime(text string) (date, clock string, z zone) {
	var after string
	if at := clockPattern.FindStringSubmatchIndex(text); at != nil {
		text, clock, after = text[:at[0]], strings.ReplaceAll(text[at[2]:at[3]], " ", ""), text[at[1]:]
	}
	words := strings.Fields(strings.ReplaceAll(text, ",", " "))
	for word := range strings.FieldsSeq(after) {
		if isZone := z.add(strings.Trim(word, "()")); !isZone {
			words = append(words, word)
		}
	}
	return strings.Join(words, " "), clock, z
}

func parseAny(layouts []string, text string) (time.Time, bool) {
	for _, layout := range layouts {
		if t, err := time.Parse(layout, text); err == nil {
			return t, true
		}
	}
	return time.Time{}, false
}

// parseUnix tells the unit by the number of digits, which is ten for every second from
// 2001 to 2286.
func parseUnix(text string) (time.Time, error) {
	parts := unixPattern.FindStringSubmatch(text)
	if parts == nil {
		return time.Time{}, errors.New("Unix time has up to 10 digits in seconds, or 13, 16 or 19 in milliseconds, microseconds or nanoseconds") //nolint:staticcheck // A name.
	}
	// The pattern admits only what fits.
	seconds, _ := strconv.ParseInt(parts[1]+parts[3], 10, 64)
	nanoseconds, _ := strconv.ParseInt((parts[2] + parts[4] + "000000000")[:9], 10, 64)
	return time.Unix(seconds, nanoseconds), nil
}

// ParseDue is ParseTime for what is to happen. It refuses a time of day that has passed,
// by which the writer may mean tomorrow's.
func ParseDue(text string, writer Writer) (time.Time, error) {
	t, err := ParseTime(text, writer)
	if err != nil || !t.Before(writer.Now) {
		return t, err
	}
	writer.Now = writer.Now.AddDate(0, 0, 1)
	if tomorrow, err := ParseTime(text, writer); err == nil && !tomorrow.Equal(t) {
		return time.Time{}, fmt.Errorf("that time has passed today; for tomorrow's, write %s", tomorrow.Format(time.RFC3339))
	}
	return t, nil
}

// ParsePast is ParseTime that also takes a duration, such as "10m" or "2 days ago", and
// counts it back from the writer's present.
func ParsePast(text string, writer Writer) (time.Time, error) {
	ago, err := ParseDuration(strings.TrimSuffix(strings.TrimSuffix(strings.TrimPrefix(strings.TrimSpace(text), "-"), " ago"), " AGO"))
	switch {
	case bareNumber.MatchString(strings.TrimSpace(text)):
		_, err = ParseTime(text, writer)
		return time.Time{}, fmt.Errorf("%w; a duration needs its unit, as in 10m", err)
	case err == nil:
		return writer.Now.Add(-ago), nil
	case errors.Is(err, errNotADuration):
		return ParseTime(text, writer)
	}
	return time.Time{}, err
}
