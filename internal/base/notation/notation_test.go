package notation

import (
	"strings"
	"testing"
	"time"
	_ "time/tzdata"
)

func inBerlin(t testing.TB) Writer {
	t.Helper()
	berlin, err := time.LoadLocation("Europe/Berlin")
	if err != nil {
		t.Fatal(err)
	}
	return Writer{Now: time.Date(2026, time.December, 5, 12, 0, 0, 0, berlin)}
}

func TestDurationsAsPeopleSpellThem(t *testing.T) {
	for want, spellings := range map[time.Duration][]string{
		0:                       {"0", "0s", " 0 "},
		1500 * time.Millisecond: {"1.5s", "1500ms", "1s500ms", "+1.5 Seconds"},
		90 * time.Minute:        {"1h30m", "90 min", "1 hour 30 minutes", "1H30M0S"},
		36 * time.Hour:          {"1d12h", "1.5d", "1d 12H", "36h\r\n"},
		14 * 24 * time.Hour:     {"14d", "2w", "14\u00a0days"},
	} {
		for _, text := range spellings {
			if got, err := ParseDuration(text); err != nil || got != want {
				t.Errorf("%q: got %v, %v; want %v", text, got, err, want)
			}
		}
	}
	for _, text := range []string{"", "5", "d", "-1d", "1d-1h", "1h30", "1 0s", "1,5h", "1.2.3s", "6M", "1y", "1mo", "110000d", "65535d2000000h"} {
		if got, err := ParseDuration(text); err == nil {
			t.Errorf("%q: got %v", text, got)
		}
	}
}

func TestOnlyABareNumberCountsSeconds(t *testing.T) {
	const refused = -1
	for text, want := range map[string]time.Duration{"5": 5 * time.Second, "0.5": time.Second / 2, "5m": 5 * time.Minute, "1h30": refused, "6M": refused, "": refused} {
		if got, err := ParseSeconds(text); (err != nil) != (want == refused) || err == nil && got != want {
			t.Errorf("%q: got %v, %v", text, got, err)
		}
	}
}

var spelledTimes = map[string][]string{
	"2026-12-01T14:30:00Z": {
		"2026-12-01T14:30:00Z", "2026-12-01t14:30z", "2026-12-01 15:30", " 2026/12/1  15:30:00 ", "2026-12-01T09:30:00-05:00",
		"2026-12-01 16:30 +0200", "2026-12-01 14:30:00+00", "2026-12-01 14:30 utc", "2026-12-01 15:30 GMT+1", "1 Dec 2026 15:30", "december 1, 2026 3:30 pm",
		"Tue, 01 Dec 2026 14:30:00 GMT", "01-DEC-2026 3:30PM", "Tuesday, December 1, 2026 3:30\u202fPM", "@1796135400", "@1796135400000",
		"2026-12-01T09:30-05:00", "2026-12-01 09:30:00-05", "2026-12-01 9:30 -05:00", "2026-12-01 14:30 (UTC)", "2026-12-01 17:30 (+03:00)", "2026-12-01 15:30+01:00",
		// date, in several locales and zones
		"Tue Dec  1 14:30:00 UTC 2026", "Tue Dec  1 03:30:00 PM CET 2026", "Tue  1 Dec 15:30:00 CET 2026", "Tue 01 Dec 2026 02:30:00 PM UTC",
		"Tue Dec  1 17:30:00 +03 2026",
		// Go, git and JavaScript
		"2026-12-01 08:30:00 -0600 CST m=+0.000012", "2026-12-01 17:30:00 +0300 +03", "Tue Dec 1 20:00:00 2026 +0530",
		"Tue Dec 01 2026 15:30:00 GMT+0100 (Central European Standard Time)",
	},
	"2026-12-01T14:30:00.25Z": {
		"2026-12-01T14:30:00.250Z", "2026-12-01 15:30:00,250", "2026-12-01 14:30:00.25 +0000 UTC",
		"@1796135400.25", "@1796135400250", "@1796135400250000", "@1796135400250000000",
	},
	"2026-06-30T22:00:00Z": {"2026-07-01", "1 July 2026"},
	"2026-10-25T00:30:00Z": {"2026-10-25 02:30 CEST"},
	"2026-10-25T01:30:00Z": {"2026-10-25 02:30 CET"},
	"2026-12-05T08:00:00Z": {"09:00", "9am", "8:00 UTC", "3h", "-180m", "3H ago", "3 hours ago"},
	"2026-12-03T23:00:00Z": {"1d12h", "36h"},
}

func TestTimesAsPeopleSpellThem(t *testing.T) {
	for want, spellings := range spelledTimes {
		for _, text := range spellings {
			if got, err := ParsePast(text, inBerlin(t)); err != nil || got.UTC().Format(time.RFC3339Nano) != want {
				t.Errorf("%q: got %v, %v; want %s", text, got.UTC(), err, want)
			}
		}
	}
}

func TestUnclearTimesAreRefusedWithTheRemedy(t *testing.T) {
	for text, want := range map[string]string{
		"01/02/2026":                   "year first",
		"1.2.26 10:00":                 "year first",
		"10":                           "10m",
		"6M":                           "minutes or months",
		"@17961354000":                 "digits",
		"2026-10-25 02:30":             "+02:00 or +01:00",
		"2026-03-29 02:30":             "skipped",
		"2026-12-01 14:30 CST":         "CST is ambiguous",
		"2026-12-01 14:30 (Tokyo)":     "TOKYO is ambiguous",
		"2026-12-01 14:30 (New York)":  "expected",
		"1-Dec-2026 (Tokyo)":           "expected",
		"2026-07-01 14:30 CET":         "CET is ambiguous",
		"Mon Dec 1 14:30:00 UTC 2026":  "is a Tuesday",
		"2026-12-01 14:30 +0100 +0200": "expected",
		"9:30-10:30":                   "a span of time",
		"09:30-10":                     "a span of time",
		"9am-10:30":                    "a span of time",
		"2026-12-01 09:30-10:30":       "a span of time",
		"23:00-23:30":                  "a span of time",
		"2026-12-01 25:30":             "expected",
		"2026-02-30":                   "expected",
		"soon":                         "expected",
		"":                             "expected",
	} {
		if got, err := ParsePast(text, inBerlin(t)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, %v; want an error with %q", text, got, err, want)
		}
	}
}

func TestATimeOfDayThatHasPassedIsNotDue(t *testing.T) {
	for text, refused := range map[string]bool{"9:30": true, "12am": true, "12:01": false, "2026-12-05 9:30": false} {
		if got, err := ParseDue(text, inBerlin(t)); (err != nil) != refused {
			t.Errorf("%q: got %v, %v", text, got, err)
		}
	}
}

func TestAServerGuessesNoClientsZone(t *testing.T) {
	for _, text := range []string{"2026-12-01", "2026-12-01 14:30", "14:30", "2026-12-01 14:30 CET"} {
		if got, err := ParseTime(text, Remote()); err == nil || !strings.Contains(err.Error(), "offset") {
			t.Errorf("%q: got %v, %v", text, got, err)
		}
	}
}

// Whatever is taken for a time is read the same once Go has printed it.
func FuzzParsePast(f *testing.F) {
	for _, spellings := range spelledTimes {
		f.Add(spellings[len(spellings)-1])
	}
	writer := inBerlin(f)
	f.Fuzz(func(t *testing.T, text string) {
		got, err := ParsePast(text, writer)
		if year := got.UTC().Year(); err != nil || year < 1 || year > 9999 {
			return
		}
		if again, err := ParseTime(got.UTC().String(), writer); err != nil || !again.Equal(got) {
			t.Errorf("%q is %v, which is read as %v, %v", text, got, again, err)
		}
	})
}
