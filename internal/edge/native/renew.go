package native

import (
	"context"

	"github.com/callsign-mq/callsign/internal/base/fault"
	"github.com/callsign-mq/callsign/internal/core/channel"
	"github.com/callsign-mq/callsign/internal/edge"
	"github.com/callsign-mq/callsign/internal/transport/wire"
)

// renew checks a newer token. Without a user, no password can pass for one.
func (c *connection) renew(f *wire.Renew) error {
	if c.users == nil {
		return nil
	}
	if len(f.Token) > wire.MaxLogonBytes {
		return fault.New(fault.Limit, "a token may have %d bytes", wire.MaxLogonBytes)
	}
	c.session.Commit()
	c.session.LeaveLoop() // the issuer's keys may have to be fetched
	ctx, cancel := context.WithTimeout(context.Background(), edge.DefaultLogonTimeout)
	defer cancel()
	id, err := c.users.Authenticate(ctx, "", "", f.Token)
	switch {
	case err == nil:
		c.session.Do(channel.Renew{Identity: id})
	case err.Code != fault.Unavailable: // an issuer that is down leaves the old token its time
		return err
	}
	return nil
}
