package channel

import (
	"time"

	"github.com/callsign-mq/callsign/internal/base/api"
	"github.com/callsign-mq/callsign/internal/base/fault"
	"github.com/callsign-mq/callsign/internal/core/match"
)

// MaxConflation is the longest interval that a view may conflate over.
const MaxConflation = time.Hour

func (call Call) isView() bool { return call.Where != "" || call.Conflate != 0 }

// parseMatchers parses a call's matcher and its where.
func (call Call) parseMatchers() parsedMatcher {
	parsed := parseMatcher(call.Matcher)
	if parsed.err != nil || call.Where == "" {
		return parsed
	}
	where := parseMatcher(call.Where)
	parsed.where = where.Matcher
	if where.err != nil {
		parsed.err = fault.New(where.err.Code, "in the where: %s", where.err.Reason)
	}
	return parsed
}

// asView returns a view's call with the type that it implies, and any other call as it is.
func (call Call) asView() (Call, *fault.Error) {
	switch {
	case !call.isView():
		return call, nil
	case call.Durable == "" || call.Type != "" && call.Type != api.LastValue:
		return call, fault.New(fault.BadRequest, "a where and conflation are for a last-value durable; name one, or select messages with a matcher")
	case call.Conflate < 0 || call.Conflate > MaxConflation:
		return call, fault.New(fault.Limit, "conflation takes an interval of up to %v, not %v", MaxConflation, call.Conflate)
	}
	call.Type = api.LastValue
	return call, nil
}

// wholeMatcher returns the matcher of a call that would create d and select the given keys. It
// returns nothing for a static durable, or if the two cannot be taken apart again.
func (d *durable) wholeMatcher(keys *match.Matcher) string {
	whole := match.All(d.matcher, keys)
	if own, _ := whole.Split(d.keyField); d.static || own.String() != d.matcher.String() {
		return ""
	}
	return whole.String()
}
