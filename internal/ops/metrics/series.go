package metrics

import (
	"maps"

	"github.com/prometheus/client_golang/prometheus"
)

// A series sends metrics that share some labels.
type series struct {
	out    chan<- prometheus.Metric
	labels prometheus.Labels
}

func (s series) with(label, value string) series {
	labels := prometheus.Labels{label: value}
	maps.Copy(labels, s.labels)
	return series{s.out, labels}
}

func (s series) describe(name, help string) *prometheus.Desc {
	return prometheus.NewDesc("callsign_"+name, help, nil, s.labels)
}

func (s series) counter(name string, value uint64, help string) {
	s.out <- prometheus.MustNewConstMetric(s.describe(name, help), prometheus.CounterValue, float64(value))
}

func (s series) gauge(name string, value float64, help string) {
	s.out <- prometheus.MustNewConstMetric(s.describe(name, help), prometheus.GaugeValue, value)
}

func (s series) flag(name string, set bool, help string) {
	value := 0.0
	if set {
		value = 1
	}
	s.gauge(name, value, help)
}
