package channel

import (
	"bytes"

	"github.com/callsign-mq/callsign/internal/base/api"
	"github.com/callsign-mq/callsign/internal/base/codec"
	"github.com/callsign-mq/callsign/internal/base/fault"
	"github.com/callsign-mq/callsign/internal/base/limit"
)

// A mapDelta is what has happened to one map since a checkpoint. The rest of
// the map is in the store.
type mapDelta struct {
	destroyed bool                   // before any of values
	values    map[string][]byte      // nil: removed
	keys      chunkedList[keyChange] // in order, for a listing to read without the lock
	bytes     int                    // roughly, of values and keys
}

func (cmd MapCall) handle(c *Channel, s *Session) {
	r := Result{Op: cmd.Op, Kind: OfMap, Err: c.checkMapCall(cmd.Map, cmd.Key)}
	switch {
	case r.Err != nil:
	case cmd.Verb < api.MapGet || cmd.Verb > api.MapDestroy:
		r.Err = fault.New(fault.BadRequest, "unknown map verb %d", cmd.Verb)
	case cmd.Verb == api.MapSet && cmd.checked.pending(cmd.Value):
		c.unfinished = func() Command {
			cmd.checked = checkBody(cmd.Value)
			return cmd
		}
		return
	case cmd.Verb != api.MapGet:
		r.Err = c.once(s, cmd.Op, func() *fault.Error { return c.changeMap(s, cmd) })
	default:
		r.Err = c.mayUseMap(s, cmd.Map, false)
		if r.Err != nil {
			break
		}
		var unsaved bool
		r.Body, unsaved = c.unsavedMapValue(cmd.Map, cmd.Key)
		if !unsaved && !cmd.read {
			c.unfinished = func() Command {
				cmd.stored, cmd.read = c.readEntry(mapKey(cmd.Map, cmd.Key)), true
				return cmd
			}
			return
		}
		if !unsaved {
			defer c.useEntry(cmd.stored)()
			r.Body = c.get(mapKey(cmd.Map, cmd.Key))
		}
	}
	c.send(s, r)
}

// checkMapCall refuses a map and a key that cannot exist.
func (c *Channel) checkMapCall(name, key string) *fault.Error {
	switch {
	case !c.persistent():
		return fault.New(fault.NotPersistent, "maps need a persistent channel")
	case name == "":
		return fault.New(fault.BadRequest, "a map needs a name")
	case len(name) > limit.NameBytes || len(key) > limit.MapKeyBytes:
		return fault.New(fault.Limit, "a map's name may have %d bytes and a key %d", limit.NameBytes, limit.MapKeyBytes)
	}
	return nil
}

func (c *Channel) changeMap(s *Session, cmd MapCall) *fault.Error {
	if err := c.mayUseMap(s, cmd.Map, true); err != nil {
		return err
	}
	r := &mapChanged{verb: cmd.Verb, name: cmd.Map, key: cmd.Key}
	if cmd.Verb == api.MapSet {
		if err := cmd.checked.outcome(cmd.Value); err != nil {
			return err
		}
		size := RoomFor(cmd)
		if size > c.space.room {
			return c.noRoom()
		}
		c.space.room -= size
		r.value = cmd.Value
	}
	c.recordSync(r)
	return nil
}

// unsavedMapValue reports whether memory is ahead of the store for a key.
func (c *Channel) unsavedMapValue(name, key string) (value []byte, unsaved bool) {
	for _, delta := range [...]*mapDelta{c.unsaved.maps[name], c.saving.maps[name]} {
		if delta == nil {
			continue
		}
		if value, ok := delta.values[key]; ok || delta.destroyed {
			return value, true
		}
	}
	return nil, false
}

type mapChanged struct {
	verb      api.MapVerb
	name, key string
	value     []byte
}

func (*mapChanged) kind() recordKind { return kindMapChanged }
func (r *mapChanged) fields(c *codec.Coder) {
	codec.Uint(c, &r.verb)
	codec.String(c, &r.name)
	codec.String(c, &r.key)
	codec.Bytes(c, &r.value)
}

func (r *mapChanged) apply(c *Channel) {
	delta := c.unsaved.maps[r.name]
	if delta != nil {
		c.unsaved.bytes -= delta.bytes
	}
	if delta == nil || r.verb == api.MapDestroy {
		delta = &mapDelta{destroyed: r.verb == api.MapDestroy, values: map[string][]byte{}, bytes: len(r.name) + entryBytes}
		c.unsaved.maps[r.name] = delta
	}
	switch r.verb {
	case api.MapSet:
		delta.put(r.name, r.key, bytes.Clone(r.value))
	case api.MapRemove:
		delta.put(r.name, r.key, nil)
	case api.MapGet, api.MapDestroy:
	}
	c.unsaved.bytes += delta.bytes
}

func (d *mapDelta) put(name, key string, value []byte) {
	old, known := d.values[key]
	if !known || (old == nil) != (value == nil) {
		d.keys.add(keyChange{key, value != nil})
		d.bytes += len(name) + len(key) + entryBytes
	}
	d.values[key] = value
	d.bytes += len(value) - len(old)
}
