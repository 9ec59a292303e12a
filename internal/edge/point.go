package edge

import (
	"errors"
	"regexp"
	"strings"

	"github.com/callsign-mq/callsign/internal/base/api"
	"github.com/callsign-mq/callsign/internal/base/message"
	"github.com/callsign-mq/callsign/internal/base/notation"
	"github.com/callsign-mq/callsign/internal/core/channel"
)

// ParsePoint reads a point in a channel's history, for the command line and for HTTP.
func ParsePoint(text string, writer notation.Writer) (channel.From, error) {
	switch strings.ToLower(strings.TrimSpace(text)) {
	case "now":
		return channel.From{Kind: api.FromNow}, nil
	case "start":
		return channel.From{Kind: api.FromStart}, nil
	}
	if bookmark, err := message.ParseBookmark(text); err == nil {
		return channel.From{Kind: api.FromBookmark, Bookmark: bookmark}, nil
	}
	t, err := notation.ParsePast(text, writer)
	if errors.Is(err, notation.ErrNotATime) {
		err = errors.New("expected start, now, a bookmark, a duration ago such as 10m, or a time such as 2030-01-31T09:00:00Z")
	}
	return channel.From{Kind: api.FromTime, Time: t}, err
}

var lostPlus = regexp.MustCompile(`^(\S+[Tt]\S+) (\d\d:\d\d)$`)

// RestorePlus mends a time from a URL, where the plus of an offset that was not encoded
// arrives as a space.
func RestorePlus(text string) string { return lostPlus.ReplaceAllString(text, "$1+$2") }
