package match

import (
	"encoding/binary"
	"math"
	"slices"
	"strings"

	"github.com/zeebo/xxh3"

	"github.com/callsign-mq/callsign/internal/base/jsonscan"
	"github.com/callsign-mq/callsign/internal/base/limit"
)

// A Key is the 128-bit XXH3 hash of a value's meaning. Keys are stored on disk,
// so the key of a value never changes.
type Key struct{ Hi, Lo uint64 }

// KeyOf returns the key of a top-level field. It reports false if the field is
// absent or null.
func KeyOf(body []byte, field string) (Key, bool) {
	var buf jsonscan.Buffer
	defer buf.Release()
	raw, found := jsonscan.Field(jsonscan.View(body), field, &buf)
	if !found || raw == "null" {
		return Key{}, false
	}
	return deepKey(raw, &buf, limit.Nesting), true
}

// Keys returns exactly the keys that m's entry for a top-level field selects. It
// reports false if there is no such entry, or if it tests more than equality.
func (m *Matcher) Keys(field string) ([]Key, bool) {
	i, found := m.find(field)
	if !found || !m.entries[i].onlyEquality() {
		return nil, false
	}
	keys := make([]Key, 0, len(m.entries[i].spans))
	for _, s := range m.entries[i].spans {
		if s.from.kind != kindNull {
			keys = append(keys, s.from.key())
		}
	}
	return keys, true
}

// Text returns a copy of a top-level string field. It reports false if the field
// is absent or not a string.
func Text(body []byte, field string) (string, bool) {
	var buf jsonscan.Buffer
	defer buf.Release()
	raw, found := jsonscan.Field(jsonscan.View(body), field, &buf)
	if !found || raw[0] != '"' {
		return "", false
	}
	return strings.Clone(buf.Unquote(raw)), true
}

// key hashes a string as its bytes, and any other value behind a byte that UTF-8
// lacks. All composite values have the same key here; see deepKey.
func (v *value) key() Key {
	if v.kind == kindString {
		return Key(xxh3.HashString128(v.text))
	}
	b := [12]byte{0xff, byte(v.kind)}
	binary.LittleEndian.PutUint16(b[2:], uint16(v.excess))
	binary.LittleEndian.PutUint64(b[4:], math.Float64bits(v.number))
	return Key(xxh3.Hash128(b[:]))
}

// then returns the key of k followed by next.
func (k Key) then(next Key) Key {
	b := [33]byte{0xfe}
	binary.LittleEndian.PutUint64(b[1:], k.Hi)
	binary.LittleEndian.PutUint64(b[9:], k.Lo)
	binary.LittleEndian.PutUint64(b[17:], next.Hi)
	binary.LittleEndian.PutUint64(b[25:], next.Lo)
	return Key(xxh3.Hash128(b[:]))
}

// deepKey also tells objects and arrays apart by what they hold. No valid message
// reaches maxDepth, which bounds the work on other text.
func deepKey(raw string, buf *jsonscan.Buffer, maxDepth int) Key {
	if v := decode(raw, buf); v.kind != kindComposite || maxDepth == 0 {
		return v.key()
	}
	key := Key{Lo: uint64(raw[0])}
	if raw[0] == '[' {
		for c := jsonscan.Items(raw); c.More(); {
			key = key.then(deepKey(c.Value(), buf, maxDepth-1))
		}
		return key
	}
	for _, m := range slices.CompactFunc(sortedMembers(raw), func(a, b member) bool { return a.name == b.name }) {
		key = key.then(Key(xxh3.HashString128(m.name))).then(deepKey(m.raw, buf, maxDepth-1))
	}
	return key
}
