package broker_test

import (
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/callsign-mq/callsign/internal/base/api"
	"github.com/callsign-mq/callsign/internal/base/fault"
	"github.com/callsign-mq/callsign/internal/base/message"
	"github.com/callsign-mq/callsign/internal/broker"
	"github.com/callsign-mq/callsign/internal/core/channel"
)

// BenchmarkChangeOfOwner times 200 channels on real files that all become owners, and then followers.
func BenchmarkChangeOfOwner(b *testing.B) {
	configs := map[string]broker.ChannelConfig{}
	for i := range 200 {
		configs[fmt.Sprint("c", i)] = withAudit(api.Standard)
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

func TestANewOwnerHasTheHistoryAndTheSizes(t *testing.T) {
	old, successor := openCopy(t), openCopy(t)
	first := old.lead(1)
	logon := func(core *channel.Channel, name string) *channel.Session {
		return core.Logon(channel.Logon{Name: name, Protocol: channel.Protocol{Name: "native"}, RunID: channel.NewRunID()}, deafMailbox{})
	}
	err := old.Change(func(core *channel.Channel) {
		core.Configure(withAudit(api.Standard).Rules)
		core.SetRoom(miB, "")
		core.Logoff(logon(core, "left"), fault.New(fault.Timeout, "it fell silent"))
		large := fmt.Appendf(nil, `{"pad":"%s"}`, strings.Repeat("x", 64*kiB-10))
		core.Do(logon(core, "connected"), channel.PublishSeq(1, message.Block{}.Append([]byte("{}")).Append(large)))
		if _, err := core.PurgeBefore(1, 2); err != nil {
			t.Error(err)
		}
	})
	if err != nil {
		t.Fatal(err)
	}
	successor.follow(first.batches...)
	successor.lead(2)

	history := successor.Disconnects()
	if len(history) != 2 || history[0].Name != "connected" || !strings.Contains(history[0].Cause.Reason, "owner") || history[1].Cause.Code != fault.Timeout {
		t.Errorf("the history is %+v", history)
	}
	var info channel.DurableInfo
	if err := successor.View(func(core *channel.Channel) { info, _ = core.DescribeDurable(1) }); err != nil || info.Bytes != 64*kiB {
		t.Errorf("the durable is %+v (%v)", info, err)
	}
}
