package jsonscan

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
)

// DecodeStrict has encoding/json read an object, and refuses what that would pass over: a
// member that is unknown, one that is given twice, and any text after the object.
func DecodeStrict[T any](text []byte) (value T, err error) {
	text = bytes.TrimSpace(text)
	in := json.NewDecoder(bytes.NewReader(text))
	in.DisallowUnknownFields()
	if err := in.Decode(&value); err != nil {
		return value, err
	}
	if in.InputOffset() < int64(len(text)) {
		return value, errors.New("more text follows the object")
	}
	var seen []string // few, since all are known
	for c := Members(View(text)); c.More(); c.Value() {
		name := Unquote(c.RawName())
		if slices.ContainsFunc(seen, func(other string) bool { return strings.EqualFold(name, other) }) {
			return value, fmt.Errorf("%q is given twice", name)
		}
		seen = append(seen, name)
	}
	return value, nil
}
