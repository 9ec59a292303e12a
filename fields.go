package callsign

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"math"
	"strconv"
	"time"
)

// A Double is a field that eFTL SDKs read as a double. In JSON it is {"_d_":1.5},
// or "NaN", "Infinity" or "-Infinity" inside. A bare number is read too.
type Double float64

// MarshalJSON always writes a fraction or an exponent, since the Python SDK does
// not take 2 for a double.
func (d Double) MarshalJSON() ([]byte, error) {
	var text []byte
	switch f := float64(d); {
	case math.IsNaN(f):
		text = []byte(`"NaN"`)
	case math.IsInf(f, 1):
		text = []byte(`"Infinity"`)
	case math.IsInf(f, -1):
		text = []byte(`"-Infinity"`)
	default:
		text = strconv.AppendFloat(nil, f, 'g', -1, 64)
		if !bytes.ContainsAny(text, ".e") {
			text = append(text, ".0"...)
		}
	}
	return fmt.Appendf(nil, `{"_d_":%s}`, text), nil
}

// UnmarshalJSON implements [json.Unmarshaler].
func (d *Double) UnmarshalJSON(data []byte) error {
	if !bytes.HasPrefix(data, []byte("{")) {
		return json.Unmarshal(data, (*float64)(d))
	}
	var inner json.RawMessage
	if err := unwrap(data, "_d_", &inner); err != nil {
		return err
	}
	f, err := strconv.ParseFloat(string(bytes.Trim(inner, `"`)), 64)
	if err != nil {
		return fmt.Errorf("eFTL double: %w", err)
	}
	*d = Double(f)
	return nil
}

// A Date is a field that eFTL SDKs read as a date. In JSON it is {"_m_":<Unix
// milliseconds>}, so anything finer is lost.
type Date struct{ time.Time }

// MarshalJSON implements [json.Marshaler].
func (d Date) MarshalJSON() ([]byte, error) {
	return fmt.Appendf(nil, `{"_m_":%d}`, d.UnixMilli()), nil
}

// UnmarshalJSON implements [json.Unmarshaler]. The time is in UTC.
func (d *Date) UnmarshalJSON(data []byte) error {
	var millis *int64
	if err := unwrap(data, "_m_", &millis); err != nil || millis == nil {
		return err
	}
	d.Time = time.UnixMilli(*millis).UTC()
	return nil
}

// Bytes is a field that eFTL SDKs read as opaque. In JSON it is {"_o_":"<base64>"}.
type Bytes []byte

// MarshalJSON implements [json.Marshaler].
func (b Bytes) MarshalJSON() ([]byte, error) {
	return append(base64.StdEncoding.AppendEncode([]byte(`{"_o_":"`), b), `"}`...), nil
}

// UnmarshalJSON implements [json.Unmarshaler].
func (b *Bytes) UnmarshalJSON(data []byte) error { return unwrap(data, "_o_", (*[]byte)(b)) }

// unwrap reads the field key of the object in data. A null leaves value alone.
func unwrap[T any](data []byte, key string, value *T) error {
	var fields map[string]json.RawMessage
	if err := json.Unmarshal(data, &fields); err != nil {
		return fmt.Errorf("expected an object with the field %q: %w", key, err)
	}
	if fields == nil {
		return nil
	}
	inner, ok := fields[key]
	if !ok {
		return fmt.Errorf("expected an object with the field %q", key)
	}
	return json.Unmarshal(inner, value)
}
