package broker_test

import (
	"fmt"
	"sync"
	"testing"
	"time"

	"github.com/callsign-mq/callsign/internal/broker"
	"github.com/callsign-mq/callsign/internal/core/channel"
)

// BenchmarkChangeOfOwner times 200 channels on real files that all become owners, and then followers.
func BenchmarkChangeOfOwner(b *testing.B) {
	configs := map[string]broker.ChannelConfig{}
	for i := range 200 {
		configs[fmt.Sprint("c", i)] = withAudit(channel.Standard)
	}
	config := broker.Config{Dir: b.TempDir(), Replicated: true, Channels: configs}
	var node *broker.Broker
	open := func() {
		var err error
		if node, err = broker.Open(config); err != nil {
			b.Fatal(err)
		}
	}
	forAll := func(act func(*broker.Channel)) time.Duration {
		began := time.Now()
		var all sync.WaitGroup
		for _, ch := range node.Channels() {
			all.Go(func() { act(ch) })
		}
		all.Wait()
		return time.Since(began)
	}
	lead := func(ch *broker.Channel) {
		tip, err := ch.Tip()
		if err == nil {
			err = ch.Lead(tip, tip.Term.Next(1), new(recorder))
		}
		if err != nil {
			b.Error(err)
		}
	}
	resign := func(ch *broker.Channel) {
		for ch.Resign(); ch.Ready() != nil; {
			time.Sleep(5 * time.Millisecond)
		}
	}
	open()
	forAll(lead)
	if err := node.Close(); err != nil { // so that each has a checkpoint
		b.Fatal(err)
	}
	open()
	defer node.Close()

	var leading, resigning time.Duration
	for b.Loop() {
		leading += forAll(lead)
		resigning += forAll(resign)
	}
	b.ReportMetric(leading.Seconds()*1000/float64(b.N), "lead-ms")
	b.ReportMetric(resigning.Seconds()*1000/float64(b.N), "resign-ms")
}
