package edge

import (
	"time"

	"github.com/callsign-mq/callsign/internal/base/fault"
	"github.com/callsign-mq/callsign/internal/core/channel"
)

// NoteRefusal adds a failure of Authenticate to its channel's refusals. The user is the
// one that the client claimed to be.
func (e *Env) NoteRefusal(protocol, name, user string, cause *fault.Error) {
	if ch := e.Broker.Channel(e.Channel); ch != nil && channel.DeniesAccess(cause) {
		ch.Refusals.Add(channel.Refusal{Time: time.Now(), Name: name, User: user, Protocol: protocol, Address: e.Address, Cause: cause})
	}
}
