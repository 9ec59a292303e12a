package channel

import (
	"cmp"
	"encoding/json"
	"maps"
	"slices"
	"strings"

	"github.com/callsign-mq/callsign/internal/base/fault"
	"github.com/callsign-mq/callsign/internal/base/message"
)

// presenceRoot is the first level of the topics on which the channel says who is online.
const presenceRoot = "$presence"

// levelEscapes makes any name one level of a topic that MQTT allows.
var levelEscapes = strings.NewReplacer("%", "%25", "/", "%2F", "+", "%2B", "#", "%23", "\x00", "%00")

// A presence is the body of such a message. It has no sender.
type presence struct {
	Topic    string `json:"_dest"`
	Name     string `json:"name"`
	User     string `json:"user,omitempty"`
	Online   bool   `json:"online"`
	Cause    string `json:"cause"`
	Protocol string `json:"protocol,omitempty"`
}

// The causes that are no disconnect's.
const (
	causeLogon      = "logged on"
	causeRestart    = "server restarted"
	causeSwitchedOn = "presence turned on"
	causeOff        = "presence turned off"
)

func (c *Channel) checkNotPresence(name string) *fault.Error {
	if c.settings.Persistence == EMS {
		name = strings.TrimPrefix(name, topicPrefix)
	}
	if rest, ok := strings.CutPrefix(name, presenceRoot); ok && c.settings.Presence && (rest == "" || rest[0] == '/') {
		return fault.New(fault.Forbidden, "only the server publishes under %s", presenceRoot)
	}
	return nil
}

// entry returns p as a message. An assigned name hardly ever returns, so its leaving is a
// delete, or each would stay in last-value durables for ever.
func (p presence) entry(assigned bool) message.Entry {
	p.Topic = presenceRoot + "/" + levelEscapes.Replace(p.Name)
	body, _ := json.Marshal(p) // cannot fail for strings
	var envelope message.Envelope
	if assigned && !p.Online {
		envelope.Traits = message.Delete
	}
	return message.NewEntry(&envelope, body)
}

// announce says that a session is online. A full channel leaves that out, and so also its
// leaving, which is stored whatever the room. No command has had the driver grant room for
// it, so it asks the account.
func (c *Channel) announce(s *Session, cause string) {
	if !c.settings.Presence || s.access.announced || s.logon.Protocol.PerRequest {
		return
	}
	l := s.logon
	m := message.Message{Entry: presence{Name: l.Name, User: l.User, Online: true, Cause: cause, Protocol: l.Protocol.Name}.entry(false)}
	trial := admission{c: c}
	if !c.hasRoomToMove(int64(len(m.Body))) || trial.add(&m) != nil {
		return
	}
	s.access.announced = true
	c.store(message.Sender{}, 1, message.Block{}.AppendEntry(m.Entry))
}

// retract undoes announce. A name that several connections share stays online with the last.
func (c *Channel) retract(s *Session, cause string) {
	if !s.access.announced {
		return
	}
	s.access.announced = false
	l := s.logon
	shared := slices.ContainsFunc(c.sessionsByName[l.Name], func(other *Session) bool { return other.access.announced })
	p := presence{Name: l.Name, User: l.User, Online: shared, Cause: cause, Protocol: l.Protocol.Name}
	c.store(message.Sender{}, 1, message.Block{}.AppendEntry(p.entry(s.name.assigned)))
}

// startPresence retracts those who were online when the last run ended, before anyone can
// read that they are. A name's record says so, and shares its batches with those messages.
func (c *Channel) startPresence() {
	if !c.settings.Presence || !c.persistent() {
		return
	}
	connected := map[string]*name{}
	c.scan([]byte{prefixName}, []byte{prefixName + 1}, func(key, value []byte) bool {
		if n := c.decodeName(string(key[1:]), value); n.connected {
			connected[n.key] = n
		}
		return true
	})
	maps.Copy(connected, c.saving.names)
	maps.Copy(connected, c.unsaved.names)
	for _, n := range slices.SortedFunc(maps.Values(connected), func(a, b *name) int { return cmp.Compare(a.key, b.key) }) {
		if n.connected && !n.deleted && n.runID != perRequestRunID {
			c.touchName(n) // spares the record another read
			c.recordSync(&loggedOff{n.key, c.uptimeAtStart})
			p := presence{Name: n.key, User: n.user, Cause: causeRestart}
			c.store(message.Sender{}, 1, message.Block{}.AppendEntry(p.entry(n.assigned)))
		}
	}
}
