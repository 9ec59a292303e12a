package cli

import (
	"errors"
	"math"
	"strconv"
	"time"
	_ "time/tzdata" // for TZ on a system without zone files

	"github.com/spf13/cobra"

	"github.com/callsign-mq/callsign/internal/base/notation"
	"github.com/callsign-mq/callsign/internal/core/channel"
	"github.com/callsign-mq/callsign/internal/edge"
	"github.com/callsign-mq/callsign/internal/ops/config"
)

// A durationValue is a flag that takes what the configuration takes.
type durationValue time.Duration

func addDurationFlag(cmd *cobra.Command, d *time.Duration, name string, usual time.Duration, usage string) {
	*d = usual
	cmd.Flags().Var((*durationValue)(d), name, usage)
}

func (d *durationValue) Type() string { return "duration" }

func (d *durationValue) String() string {
	if *d == 0 {
		return "0" // which help does not show as a default
	}
	return time.Duration(*d).String()
}

func (d *durationValue) Set(text string) error {
	parsed, err := notation.ParseDuration(text)
	*d = durationValue(parsed)
	return err
}

// A sizeValue is a flag that takes what the configuration takes.
type sizeValue int

func (s *sizeValue) Type() string { return "size" }

func (s *sizeValue) String() string { return strconv.Itoa(int(*s)) }

func (s *sizeValue) Set(text string) error {
	size, err := config.ParseSize(text)
	if size > math.MaxInt32 {
		return errors.New("that is too large")
	}
	*s = sizeValue(size)
	return err
}

// parsePointFlag reads a point in history. A server takes one that lies ahead for now,
// which is seldom what was meant, so that draws a note.
func parsePointFlag(flag, text string, notes *console) (channel.From, error) {
	const clockSkew = time.Minute
	writer := notation.Local()
	point, err := edge.ParsePoint(text, writer)
	if err != nil {
		return point, usagef("--%s %q: %w", flag, text, err)
	}
	if point.Time.Sub(writer.Now) > clockSkew {
		notes.notef("--%s %q is %s, which lies ahead, so it counts as now", flag, text, point.Time.Local().Format(time.RFC3339))
	}
	return point, nil
}
