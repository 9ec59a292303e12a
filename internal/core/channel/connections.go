package channel

import (
	"cmp"
	"encoding/binary"
	"maps"
	"slices"

	"github.com/callsign-mq/callsign/internal/base/codec"
	"github.com/callsign-mq/callsign/internal/base/fault"
)

// The store lists who is connected, so that the next start can tell whom a crash has dropped
// without reading every name. Nothing else reads the list, so memory has only its changes.

// A connection is an entry of that list. Requests have none.
type connection struct{ name, user, protocol, address string }

func (n *connection) fields(c *codec.Coder) {
	codec.String(c, &n.name)
	codec.String(c, &n.user)
	codec.String(c, &n.protocol)
	codec.String(c, &n.address)
}

func (n *connection) bytes() int { return entryBytes + len(n.name) + len(n.user) + len(n.address) }

// connectionChanges is what has happened to the list since a checkpoint.
type connectionChanges struct {
	cleared bool                   // before any of byLogon
	byLogon map[uint64]*connection // by generation; nil is one that has ended
}

const connectionKeyBytes = 1 + 8

func connectionKey(generation uint64) []byte {
	return binary.BigEndian.AppendUint64([]byte{prefixConnection}, generation)
}

// setConnection lists a name's last logon or, with nil, takes it off the list.
func (c *Channel) setConnection(n *name, to *connection) {
	if c.env.Store == nil || n.runID == perRequestRunID {
		return
	}
	changes := &c.unsaved.connections
	if changes.byLogon == nil {
		changes.byLogon = map[uint64]*connection{}
	}
	size := entryBytes
	switch unsaved := changes.byLogon[n.generation]; {
	case unsaved != nil:
		delete(changes.byLogon, n.generation)
		size = -unsaved.bytes()
	case to != nil:
		changes.byLogon[n.generation], size = to, to.bytes()
	default:
		changes.byLogon[n.generation] = nil
	}
	c.unsaved.bytes += size
	c.unsaved.historyBytes += size
}

func (changes connectionChanges) write(w Writer) {
	if changes.cleared {
		w.DeleteRange([]byte{prefixConnection}, []byte{prefixConnection + 1})
	}
	for generation, n := range changes.byLogon {
		if n == nil {
			w.Delete(connectionKey(generation))
			continue
		}
		out := codec.Encoder(nil)
		n.fields(out)
		w.Set(connectionKey(generation), out.Buffer())
	}
}

// listedConnections returns the whole list, by generation.
func (c *Channel) listedConnections() map[uint64]*connection {
	listed := map[uint64]*connection{}
	c.scan([]byte{prefixConnection}, []byte{prefixConnection + 1}, func(key, value []byte) bool {
		n := new(connection)
		c.decodeEntry(key, value, n.fields)
		if !c.require(key, len(key) == connectionKeyBytes) {
			return false
		}
		listed[binary.BigEndian.Uint64(key[1:])] = n
		return true
	})
	for _, changes := range [...]connectionChanges{c.saving.connections, c.unsaved.connections} {
		if changes.cleared {
			clear(listed)
		}
		maps.Copy(listed, changes.byLogon)
	}
	maps.DeleteFunc(listed, func(_ uint64, n *connection) bool { return n == nil })
	return listed
}

// reportInterrupted adds those who were connected when the last run ended to the history.
func (c *Channel) reportInterrupted() {
	listed := c.listedConnections()
	if len(listed) == 0 {
		return
	}
	cause := fault.New(fault.Unavailable, "%s; the time is that of the channel's next start", cmp.Or(c.env.Interruption, "the server stopped without warning"))
	for _, generation := range slices.Sorted(maps.Keys(listed)) {
		n := listed[generation]
		c.rememberDisconnect(endedUnavailable, Disconnect{Time: c.now, Name: n.name, User: n.user, Protocol: n.protocol, Address: n.address, Cause: cause})
	}
	c.recordSync(&connectionsCleared{})
}

type connectionsCleared struct{}

func (*connectionsCleared) kind() recordKind    { return kindConnectionsCleared }
func (*connectionsCleared) fields(*codec.Coder) {}
func (*connectionsCleared) apply(c *Channel) {
	c.unsaved.connections = connectionChanges{cleared: true}
}
