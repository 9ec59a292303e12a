package callsign_test

import (
	"encoding/json"
	"math"
	"testing"
	"time"

	"github.com/callsign-mq/callsign"
)

type typedFields struct {
	Prices []callsign.Double
	At     callsign.Date
	Blob   callsign.Bytes
}

func TestEFTLFieldsSurviveARoundTrip(t *testing.T) {
	const want = `{"Prices":[{"_d_":2.0},{"_d_":1e+21},{"_d_":"NaN"},{"_d_":"-Infinity"}],"At":{"_m_":1500},"Blob":{"_o_":"/wA="}}`
	text, err := json.Marshal(typedFields{
		Prices: []callsign.Double{2, 1e21, callsign.Double(math.NaN()), callsign.Double(math.Inf(-1))},
		At:     callsign.Date{Time: time.UnixMilli(1500)}, Blob: callsign.Bytes{0xff, 0},
	})
	must(t, err)
	wantEqual(t, "written", string(text), want)

	var read typedFields
	must(t, json.Unmarshal(text, &read))
	text, err = json.Marshal(read)
	must(t, err)
	wantEqual(t, "read and written", string(text), want)
}

func TestEFTLFieldsTakeNullsAndRefuseOtherTypes(t *testing.T) {
	var read typedFields
	must(t, json.Unmarshal([]byte(`{"Prices":[1.5,null],"At":null,"Blob":null}`), &read))
	if read.Prices[0] != 1.5 || !read.At.IsZero() || read.Blob != nil {
		t.Errorf("got %+v", read)
	}
	for _, text := range []string{`{"Prices":[{"_m_":1}]}`, `{"Prices":[{"_d_":"x"}]}`, `{"At":5}`, `{"Blob":{"_o_":"!"}}`} {
		if json.Unmarshal([]byte(text), &read) == nil {
			t.Errorf("%s was accepted", text)
		}
	}
}
