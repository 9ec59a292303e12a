package edge

import (
	"cmp"

	"github.com/callsign-mq/callsign/internal/base/fault"
	"github.com/callsign-mq/callsign/internal/base/notation"
	"github.com/callsign-mq/callsign/internal/core/channel"
)

// ParseFrom reads a point in a channel's history, as HTTP calls take it in the named parameter.
func ParseFrom(parameter, text string) (channel.From, *fault.Error) {
	from, err := ParsePoint(RestorePlus(cmp.Or(text, "now")), notation.Remote())
	if err != nil {
		return channel.From{}, fault.New(fault.BadRequest, "%s is %.60q; %v", parameter, text, err)
	}
	return from, nil
}
