package notation

import (
	"errors"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
)

// A Writer is whoever wrote a time: what their clock shows, and in which zone.
type Writer struct {
	Now time.Time // in the writer's zone, if that is known
	// UnknownZone is the error for a time that leaves its zone out. It is nil if Now has the zone.
	UnknownZone error
}

var errNeedsZone = errors.New("the time needs its zone, as Z or an offset such as +01:00")

// Remote returns a client, whose zone a server cannot know.
func Remote() Writer { return Writer{time.Now().UTC(), errNeedsZone} }

// Local returns the user of this process.
func Local() Writer {
	writer := Writer{Now: time.Now()}
	// Go falls back to UTC in silence if it cannot find TZ, as with a POSIX rule such as JST-9.
	tz := strings.TrimPrefix(os.Getenv("TZ"), ":")
	if time.Local.String() == "UTC" && !slices.Contains([]string{"", "UTC", "UTC0"}, tz) {
		writer.UnknownZone = fmt.Errorf("TZ=%q is not the name of a zone, such as Asia/Tokyo; set one, or give the time an offset such as +09:00", tz)
	}
	return writer
}

// A zone is what a time says about its own.
type zone struct {
	name      string // such as CET
	offset    int    // in seconds
	hasOffset bool
}

var (
	offsetPattern = regexp.MustCompile(`^(?:UTC|GMT)?([-+])(0?\d|1[0-4])(?::?([0-5]\d))?$`)
	zonePattern   = regexp.MustCompile(`^[A-Z]{1,5}$`)
)

// add reports whether word is a name or an offset that agrees with what z has so far.
func (z *zone) add(word string) bool {
	if zonePattern.MatchString(word) && z.name == "" {
		z.name = word
		return true
	}
	parts := offsetPattern.FindStringSubmatch(word)
	if parts == nil {
		return false
	}
	hours, _ := strconv.Atoi(parts[2])
	minutes, _ := strconv.Atoi(parts[3]) // zero if there are none
	offset := hours*3600 + minutes*60
	if parts[1] == "-" {
		offset = -offset
	}
	if z.hasOffset {
		return offset == z.offset
	}
	z.offset, z.hasOffset = offset, true
	return true
}

func (z zone) isFixed() bool {
	return z.hasOffset || z.name == "Z" || z.name == "UTC" || z.name == "GMT"
}

func (z zone) location(writer Writer) (*time.Location, error) {
	switch {
	case z.isFixed():
		return time.FixedZone(z.name, z.offset), nil
	case writer.UnknownZone != nil && z.name != "":
		return nil, z.errAmbiguous()
	}
	return writer.Now.Location(), writer.UnknownZone
}

// Many abbreviations, such as CST and IST, stand for several zones. So only the writer's own is taken.
func (z zone) errAmbiguous() error {
	return fmt.Errorf("a zone's name such as %s is ambiguous; write UTC, or an offset such as +01:00", z.name)
}

// instant finds the one instant at which clocks in location showed wall. When they are
// put back or forward, there are two or none.
func (z zone) instant(wall time.Time, location *time.Location) (time.Time, error) {
	const day = 24 * time.Hour
	named := z.name != "" && !z.isFixed()
	var found []time.Time
	for _, near := range []time.Duration{-day, day} {
		_, offset := wall.Add(near).In(location).Zone()
		t := wall.Add(-time.Duration(offset) * time.Second).In(location)
		name, actual := t.Zone()
		if actual == offset && (!named || strings.EqualFold(name, z.name)) && !slices.ContainsFunc(found, t.Equal) {
			found = append(found, t)
		}
	}
	switch {
	case len(found) == 1:
		return found[0], nil
	case len(found) == 2:
		return time.Time{}, fmt.Errorf("that time is ambiguous, as the clocks were put back; add the offset %s or %s",
			found[0].Format("-07:00"), found[1].Format("-07:00"))
	case named:
		return time.Time{}, z.errAmbiguous()
	}
	return time.Time{}, errors.New("the clocks skipped that time; add an offset such as +01:00")
}
