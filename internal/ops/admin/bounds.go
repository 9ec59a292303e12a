package admin

import (
	"bytes"
	"fmt"
	"math"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/callsign-mq/callsign/internal/base/fault"
	"github.com/callsign-mq/callsign/internal/base/message"
)

// A Bound keeps a change to what its caller has seen and agreed to.
type Bound string

// The parameters that carry bounds.
const (
	throughParameter = "through"
	atMostParameter  = "at_most"
)

// Through spares the messages after a position or, of delayed ones, after a number.
func Through(last uint64) Bound { return Bound(fmt.Sprintf("%s=%d", throughParameter, last)) }

// AtMost has a change refused with fault.Conflict if it would affect more messages.
func AtMost(messages int) Bound { return Bound(fmt.Sprintf("%s=%d", atMostParameter, messages)) }

func encodeBounds(all []Bound) string {
	if len(all) == 0 {
		return ""
	}
	return "?" + strings.Join(convert(all, func(b Bound) string { return string(b) }), "&")
}

// bounds are those of one call. One that it does not give is too high to matter.
type bounds struct {
	through uint64
	atMost  int
}

// bounds reads the query of a change. It refuses any parameter but the allowed ones, since
// a bound that is ignored would let the change destroy more.
func (c *call) bounds(allowed ...string) (bounds, error) {
	b := bounds{math.MaxInt64 - 1, math.MaxInt}
	values, err := url.ParseQuery(c.URL.RawQuery)
	if err != nil {
		return b, fault.New(fault.BadRequest, "cannot read the query: %v", err)
	}
	for name, texts := range values {
		n, err := strconv.ParseUint(texts[0], 10, 62)
		switch {
		case !slices.Contains(allowed, name):
			return b, fault.New(fault.BadRequest, "this call has no parameter %.40q", name)
		case err != nil || len(texts) > 1:
			return b, fault.New(fault.BadRequest, "%s must be one whole number, not %.40q", name, strings.Join(texts, ","))
		case name == throughParameter:
			b.through = n
		default:
			b.atMost = int(min(n, math.MaxInt))
		}
	}
	return b, nil
}

// boundsAlone is bounds for a call that takes no body, and so refuses bounds that were put there.
func (c *call) boundsAlone(allowed ...string) (bounds, error) {
	text, err := c.readBody()
	if err == nil && len(bytes.TrimSpace(text)) > 0 {
		_, err = parse[struct{}](text)
	}
	if err != nil {
		return bounds{}, err
	}
	return c.bounds(allowed...)
}

// end is the first position that is spared.
func (b bounds) end() message.Position { return message.Position(b.through + 1) }

// check refuses a change that would affect too many messages.
func (b bounds) check(messages int) *fault.Error {
	if messages <= b.atMost {
		return nil
	}
	return fault.New(fault.Conflict, "the number of messages has grown from the %d confirmed to %d; nothing was changed", b.atMost, messages)
}

// A laterCount counts the messages of a list that come after a position, up to most.
type laterCount func(after message.Position, most int) int

// checkList is check for a change to a whole list. It reads no more of the list than the excess.
func (b bounds) checkList(total int, later laterCount) *fault.Error {
	if total <= b.atMost {
		return nil
	}
	return b.check(total - later(message.Position(b.through), total-b.atMost))
}
