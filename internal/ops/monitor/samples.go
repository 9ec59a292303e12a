package monitor

import (
	"slices"
	"time"
)

const (
	sampleEvery = 2 * time.Second
	samplesKept = 300
)

// A Sample is a point of a chart.
type Sample struct {
	Time time.Time
	Rates
	Backlog     int
	Connections int
}

// A series is a channel's last samples. It keeps equal ones that follow each other
// once, so an idle channel costs almost nothing.
type series struct {
	runs  []run
	count int
}

// A run is a sample that has come so many times, the last of them at its Time.
type run struct {
	Sample
	count int
}

func (s *series) add(sample Sample) {
	last := len(s.runs) - 1
	if last >= 0 && s.runs[last].goesOnWith(sample) {
		s.runs[last] = run{sample, s.runs[last].count + 1}
	} else {
		s.runs = append(s.runs, run{sample, 1})
	}
	if s.count < samplesKept {
		s.count++
		return
	}
	s.runs[0].count--
	if s.runs[0].count == 0 {
		s.runs = slices.Delete(s.runs, 0, 1)
	}
}

func (r run) goesOnWith(next Sample) bool {
	onTime := (next.Time.Sub(r.Time) - sampleEvery).Abs() < sampleEvery/4
	next.Time = r.Time
	return onTime && next == r.Sample
}

// all returns the samples, oldest first.
func (s *series) all() []Sample {
	samples := make([]Sample, 0, s.count)
	for _, r := range s.runs {
		for earlier := r.count - 1; earlier >= 0; earlier-- {
			sample := r.Sample
			sample.Time = sample.Time.Add(-time.Duration(earlier) * sampleEvery)
			samples = append(samples, sample)
		}
	}
	return samples
}
