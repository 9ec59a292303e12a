package channel

import (
	"time"

	"github.com/callsign-mq/callsign/internal/base/fault"
)

// A Refusal says that a client lacked the right to something, or could not prove who it is.
type Refusal struct {
	Time     time.Time
	Name     string
	User     string
	Protocol string
	Address  string
	Cause    *fault.Error
}

// reportRefusals tells the driver of the refusals of access that an event carries.
func (c *Channel) reportRefusals(s *Session, e Event) {
	switch e := e.(type) {
	case Published:
		c.reportRefusal(s, e.Err)
	case Committed:
		c.reportRefusal(s, e.Err)
	case Result:
		c.reportRefusal(s, e.Err)
	case Subscribed:
		c.reportRefusal(s, e.Err)
	case Left:
		c.reportRefusal(s, e.Err)
	case Ended:
		c.reportRefusal(s, e.Err)
	case Closed:
		c.reportRefusal(s, e.Err)
	case FiltersAdded:
		for _, result := range e.Results {
			c.reportRefusal(s, result.Err)
		}
	}
}

func (c *Channel) reportRefusal(s *Session, cause *fault.Error) {
	if cause != nil && c.env.Refused != nil && DeniesAccess(cause) {
		c.env.Refused(Refusal{c.now, s.logon.Name, s.logon.User, s.logon.Protocol.Name, s.logon.Address, cause})
	}
}

// DeniesAccess reports whether an error is about who a client is or what it may do.
func DeniesAccess(err *fault.Error) bool {
	return err.Code == fault.Forbidden || err.Code == fault.Unauthenticated || err.Code == fault.NameOwned
}
