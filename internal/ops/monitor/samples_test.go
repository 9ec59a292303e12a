package monitor

import (
	"slices"
	"testing"
	"time"
)

func TestASeriesGivesBackItsLastSamplesAndKeepsEqualOnesOnce(t *testing.T) {
	var s series
	var want []Sample
	at := time.Unix(1_800_000_000, 0)
	for i := range 1000 {
		at = at.Add(sampleEvery)
		if i == 900 { // the channel was down
			at = at.Add(time.Minute)
		}
		sample := Sample{Time: at, Backlog: i / 250}
		s.add(sample)
		want = append(want[max(0, len(want)+1-samplesKept):], sample)
		if !slices.Equal(s.all(), want) {
			t.Fatalf("after %d samples it has %v", i+1, s.all())
		}
	}
	if len(s.runs) != 3 {
		t.Errorf("it keeps %d runs", len(s.runs))
	}
}
