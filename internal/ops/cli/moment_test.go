package cli

import (
	"strings"
	"testing"
	"time"
	_ "time/tzdata"
)

func berlinNoon(t *testing.T) time.Time {
	t.Helper()
	berlin, err := time.LoadLocation("Europe/Berlin")
	if err != nil {
		t.Fatal(err)
	}
	return time.Date(2026, time.December, 5, 12, 0, 0, 0, berlin)
}

func TestMomentsAsPeopleSpellThem(t *testing.T) {
	now := berlinNoon(t)
	for want, spellings := range map[string][]string{
		"2026-12-01T14:30:00Z": {
			"2026-12-01T14:30:00Z", "2026-12-01t14:30z", "2026-12-01 15:30", " 2026/12/1  15:30:00 ", "2026-12-01T09:30:00-05:00",
			"2026-12-01 16:30 +0200", "2026-12-01 14:30:00+00", "2026-12-01 14:30 utc", "1 Dec 2026 15:30", "december 1, 2026 3:30 pm",
			"Tue, 01 Dec 2026 14:30:00 GMT", "01-DEC-2026 3:30PM", "@1796135400",
		},
		"2026-12-01T14:30:00.25Z": {"2026-12-01T14:30:00.250Z"},
		"2026-06-30T22:00:00Z":    {"2026-07-01", "1 July 2026"},
		"2026-12-05T08:00:00Z":    {"09:00", "9am", "8:00 UTC", "3h", "-180m", "3H ago"},
		"2026-12-03T11:00:00Z":    {"2d", "48h"},
	} {
		for _, text := range spellings {
			if got, err := parseMoment(text, now); err != nil || got.UTC().Format(time.RFC3339Nano) != want {
				t.Errorf("%q: got %v, %v; want %s", text, got.UTC(), err, want)
			}
		}
	}
}

func TestUnclearMomentsAreRefusedWithTheRemedy(t *testing.T) {
	for text, want := range map[string]string{
		"01/02/2026":           "year first",
		"1.2.26 10:00":         "year first",
		"10":                   "10m",
		"2026-10-25 02:30":     "+02:00 or +01:00",
		"2026-03-29 02:30":     "skipped",
		"2026-12-01 14:30 CST": "offset",
		"2026-02-30":           "expected",
		"soon":                 "expected",
		"":                     "expected",
	} {
		if got, err := parseMoment(text, berlinNoon(t)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, %v; want an error with %q", text, got, err, want)
		}
	}
}
