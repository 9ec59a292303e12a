//go:build linux

package main

import (
	"encoding/binary"
	"fmt"
	"slices"
	"strconv"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/callsign-mq/callsign/internal/ops/load"
)

func mqttScaleWorks() []work {
	ours := []entrant{{system: "callsign", mode: "MQTT", batch: 10_000}}
	return []work{{
		name: "mqtt-sessions", job: load.Job{Count: 100_000, Size: 128}, run: manySessions, entrants: ours,
		figures: []figure{
			measures("alone", perSecond, "Publish round 100,000 topics, with one offline session"),
			measures("rate", perSecond, "The same, with an offline session and a wildcard filter for each"),
			measures("unwanted", perSecond, "The same, to topics that none of them has"),
			measures("memory", byteSize, "Server's memory for each offline session"),
		},
	}, {
		name: "mqtt-retained", job: load.Job{Count: million, Size: 128}, run: manyRetained, entrants: ours, rounds: 1,
		figures: []figure{
			measures("rate", perSecond, "Retained messages: publish a million new topics"),
			measures("few", seconds, "Subscribe, and get a few of them, with the slowest kind of filter"),
			measures("all", seconds, "Subscribe, and get all of them"),
			measures("bystander", seconds, "Another client's slowest publish meanwhile"),
		},
	}}
}

const mqttRetain = 1 // a flag of PUBLISH

// publishTopics publishes count messages, each to a topic that name appends, and returns the rate.
func (s *mqttSystem) publishTopics(count, size int, flags byte, name func(topic []byte, i int) []byte) float64 {
	c, _ := dialMQTT(s.address, "", true, 16<<10)
	p, acked := &mqttPublisher{mqttConn: c, batch: s.batch}, newConfirms()
	body, topic, began := make([]byte, size), []byte(nil), time.Now()
	go p.countAcks(acked)
	for i := range count {
		topic = name(topic[:0], i)
		p.out = binary.AppendUvarint(append(p.out, mqttPublish|flags), uint64(2+len(topic)+2+len(body)))
		p.out = append(binary.BigEndian.AppendUint16(p.out, uint16(len(topic))), topic...)
		p.out = append(binary.BigEndian.AppendUint16(p.out, packetID(i)), body...)
		if i%1000 == 999 || i == count-1 {
			p.flush()
			acked.wait(i - 2*p.batch)
		}
	}
	acked.wait(count)
	return float64(count) / time.Since(began).Seconds()
}

func appendLevel(topic []byte, n int) []byte {
	return strconv.AppendInt(append(topic, '/'), int64(n), 10)
}

func manySessions(t *trial) {
	const rounds, stride = 120, 7919 // so that neighbours in time are none in memory
	s, sessions := t.start().(*mqttSystem), t.job.Count
	publishUnder := func(root string) float64 {
		return s.publishTopics(rounds*sessions, t.job.Size, 0, func(topic []byte, i int) []byte {
			return append(appendLevel(append(topic, root...), i*stride%sessions), "/set/mode"...)
		})
	}
	newMQTTSession(s.address, "first", "fleet/0/#") // so that topics are looked at
	t.Figures["alone"] = publishUnder("fleet")
	before := s.server().memory()
	var first *mqttSession
	var creators errgroup.Group
	creators.SetLimit(128)
	for i := range sessions {
		creators.Go(func() error {
			filter := fmt.Sprintf([]string{"fleet/%d/#", "fleet/%d/+/mode"}[i%2], i)
			if session := newMQTTSession(s.address, fmt.Sprint("device-", i), filter); i == 0 {
				first = session
			}
			return nil
		})
	}
	check(creators.Wait())
	t.Figures["memory"] = max(0, s.server().memory()-before) / float64(sessions)
	stop := t.watch()
	t.Figures["rate"] = publishUnder("fleet")
	stop()
	t.Figures["unwanted"] = publishUnder("depot")
	c, _ := dialMQTT(s.address, first.client, false, 1<<20)
	c.receive(rounds)
}

// receive reads and acknowledges messages.
func (c *mqttConn) receive(count int) {
	for count > 0 {
		kind, body := c.next()
		if kind == mqttSuback {
			continue
		}
		checkCount("the kind of packet", int(kind&^mqttRetain), mqttPublish)
		body = body[2+binary.BigEndian.Uint16(body):]
		c.answers = append(c.answers, mqttPuback, 2, body[0], body[1])
		count--
	}
}

// timeRetained returns how long a new subscription takes to get its messages.
func (s *mqttSystem) timeRetained(filter string, count int) float64 {
	c, _ := dialMQTT(s.address, "", true, 1<<20)
	defer c.Close()
	began := time.Now()
	must(c.Write(mqttPacket(mqttSubscribe, append(mqttString([]byte{0, 1}, filter), 1))))
	c.receive(count)
	return time.Since(began).Seconds()
}

func manyRetained(t *trial) {
	const perSite, alarms = 100, 5
	s, count := t.start().(*mqttSystem), max(t.job.Count, perSite*alarms)
	t.Figures["rate"] = s.publishTopics(count, t.job.Size, mqttRetain, func(topic []byte, i int) []byte {
		topic = appendLevel(appendLevel(append(topic, "fleet"...), i/perSite), i)
		if i%(count/alarms) == 0 && i/(count/alarms) < alarms {
			return append(topic, "/alarm"...)
		}
		return append(topic, "/state"...)
	})
	for filter, matches := range map[string]int{"fleet/0/7/state": 1, "fleet/+/107/#": 1, "+/+/+/alarm": alarms, "fleet/2/#": perSite} {
		var times []float64
		for range 5 {
			times = append(times, s.timeRetained(filter, matches))
		}
		slices.Sort(times)
		t.Figures["few"] = max(t.Figures["few"], times[len(times)/2])
	}

	var done atomic.Bool
	slowest, bystander := make(chan time.Duration), must(s.Publisher(ctx, "bystander"))
	go func() {
		var longest time.Duration
		for !done.Load() {
			began := time.Now()
			check(bystander.One(ctx, []byte("{}")))
			longest = max(longest, time.Since(began))
		}
		slowest <- longest
	}()
	t.Figures["all"] = s.timeRetained("fleet/#", count)
	done.Store(true)
	t.Figures["bystander"] = (<-slowest).Seconds()
}
