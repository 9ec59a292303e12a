// Package metrics serves Prometheus metrics. Every label comes from the
// configuration or a fixed list, so no client can add a series. Everything is
// read at the time of a scrape, so messages cost it nothing.
package metrics

import (
	"maps"
	"net/http"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/callsign-mq/callsign/internal/base/fault"
	"github.com/callsign-mq/callsign/internal/base/version"
	"github.com/callsign-mq/callsign/internal/broker"
	"github.com/callsign-mq/callsign/internal/core/channel"
	"github.com/callsign-mq/callsign/internal/ops/admin"
	"github.com/callsign-mq/callsign/internal/ops/monitor"
)

// Handler serves the metrics of a server. On one machine, cluster is nil.
func Handler(b *broker.Broker, m *monitor.Monitor, cluster admin.Cluster) http.Handler {
	registry := prometheus.NewRegistry()
	registry.MustRegister(
		collectors.NewGoCollector(),
		collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}),
		collector{b, m, cluster},
	)
	return promhttp.HandlerFor(registry, promhttp.HandlerOpts{})
}

type collector struct {
	broker  *broker.Broker
	monitor *monitor.Monitor
	cluster admin.Cluster
}

// Describe announces nothing, because the series follow the configuration.
func (collector) Describe(chan<- *prometheus.Desc) {}

func (c collector) Collect(out chan<- prometheus.Metric) {
	server := series{out: out}
	server.with("version", version.String()).gauge("build_info", 1, "Always 1.")
	if total, free := c.broker.DiskBytes(); total > 0 {
		server.gauge("disk_total_bytes", float64(total), "Size of the file system under the data folder.")
		server.gauge("disk_free_bytes", float64(free), "Free space on the file system under the data folder.")
	}
	for _, ch := range c.broker.Channels() {
		s := server.with("channel", ch.Name())
		s.flag("channel_up", ch.Ready() == nil, "Whether this server's copy of the channel is open.")
		s.flag("channel_damaged", ch.Damaged(), "Whether stored data has been found unsound.")
		s.gauge("log_bytes", float64(ch.Bytes()), "Size of the channel's log.")
		if limit := ch.Config().MaxBytes; limit > 0 {
			s.gauge("log_max_bytes", float64(limit), "The channel's max_size.")
		}
		s.commits(&ch.Commits)
		// In a cluster only the owner reports the rest, so sums over nodes are right.
		if r, err := c.monitor.Read(ch); err == nil {
			s.reading(r)
		}
	}
	if c.cluster != nil {
		server.cluster(c.cluster.State())
	}
}

func (s series) reading(r monitor.Reading) {
	s.counter("published_messages_total", r.Stored, "Messages stored.")
	s.counter("published_bytes_total", r.StoredBytes, "Bytes of messages stored.")
	s.counter("duplicate_messages_total", r.Duplicates, "Publishes recognised as already stored.")
	s.counter("refused_messages_total", r.Refused, "Publishes refused.")
	s.counter("delivered_messages_total", r.Delivered, "Messages handed to subscriptions, repeats included.")
	s.counter("acknowledged_messages_total", r.Acknowledged, "Messages acknowledged by subscribers.")
	s.counter("parked_messages_total", r.Parked, "Messages parked as dead letters.")
	s.counter("transactions_total", r.Transactions, "Transactions committed.")
	s.counter("refused_transactions_total", r.TransactionsRefused, "Transactions refused.")
	s.gauge("delayed_messages", float64(r.Delayed), "Messages that wait for their time.")
	s.gauge("delayed_bytes", float64(r.DelayedBytes), "Bytes of the messages that wait for their time.")
	s.gauge("connections", float64(r.Connections), "Clients that are logged on.")
	s.gauge("mqtt_sessions", float64(r.Sessions), "MQTT sessions, connected or not.")
	s.gauge("retained_messages", float64(r.Retained), "Topics that have a retained message.")
	s.gauge("durables", float64(r.Durables), "Durables that exist.")
	s.gauge("name_fights", float64(r.Fights), "Names that processes keep taking from each other.")
	s.gauge("dropped_messages", float64(r.Dropped), "Messages that existing durables have expired, pushed out or had purged.")
	s.gauge("largest_backlog_messages", float64(r.Largest), "The largest backlog of any one durable.")
	for _, cause := range channel.LossCauses {
		s.with("cause", string(cause)).counter("lost_messages_total", r.Lost[cause], "Messages that durables gave up unacknowledged.")
	}
	s.backlog("", "the channel's standard and shared durables", r.Total)
	for name, b := range r.Static {
		s.with("durable", name).backlog("durable_", "a static durable", b)
	}
	// A series that first appears at 1 shows no increase, so the usual ones start at 0.
	counts := map[fault.Code]uint64{fault.Closed: 0, fault.Disconnected: 0, fault.Timeout: 0, fault.TakenOver: 0, fault.TooSlow: 0, fault.Kicked: 0, fault.NameOwned: 0}
	maps.Copy(counts, r.Disconnects)
	for cause, n := range counts {
		s.with("cause", cause.Error()).counter("disconnects_total", n, "Connections ended and logons refused.")
	}
}

func (s series) backlog(prefix, whose string, b monitor.Backlog) {
	s.gauge(prefix+"backlog_messages", float64(b.Messages), "Messages held by "+whose+".")
	s.gauge(prefix+"backlog_bytes", float64(b.Bytes), "Estimated bytes held by "+whose+".")
	s.gauge(prefix+"backlog_oldest_seconds", b.Oldest.Seconds(), "Age of the oldest message held by "+whose+".")
	s.gauge(prefix+"dead_letters", float64(b.Dead), "Dead letters of "+whose+".")
	s.gauge(prefix+"retrying_messages", float64(b.Retrying), "Messages of "+whose+" that wait for a retry.")
	s.gauge(prefix+"stuck_keys", float64(b.StuckKeys), "Keys of "+whose+" that a failed message holds up.")
}

func (s series) commits(times *broker.CommitTimes) {
	buckets, count := map[float64]uint64{}, uint64(0)
	for i := range times.Counts {
		count += times.Counts[i].Load()
		if i < len(broker.CommitBounds) {
			buckets[broker.CommitBounds[i].Seconds()] = count
		}
	}
	sum := time.Duration(times.Nanos.Load()).Seconds()
	s.out <- prometheus.MustNewConstHistogram(s.describe("commit_seconds", "Time to make a batch durable."), count, sum, buckets)
}
