//go:build linux

package main

import (
	"bytes"
	"strconv"
	"sync"
	"sync/atomic"

	"github.com/callsign-mq/callsign/internal/base/jsonscan"
	"github.com/callsign-mq/callsign/internal/ops/load"
)

// httpFeatures are envelopes, receipts and commits over HTTP.
func httpFeatures() []feature {
	return []feature{
		{"http-envelopes", 200_000, "messages", httpEnvelopes, []figure{
			measures("published", perSecond, "HTTP: publish envelopes in batches of 1,000"),
			measures("rate", perSecond, "HTTP: fetch 1,000 envelopes, and acknowledge by their own receipts"),
		}},
		{"http-ack-each", 10_000, "messages", httpAckEach, rate("HTTP: 16 workers, one request for each acknowledgement", 0)},
		{"http-commit", 200_000, "messages", httpStage, rate("HTTP: 4 workers on a keyed durable, fetch and commit 1,000 at a time", 0)},
	}
}

const (
	httpBatch = 1000
	httpPool  = "jobs?type=shared&matcher=%7B%22_dest%22:%22in%22%7D"
)

func (s *callsignSystem) publishEnvelopes(job load.Job) {
	var lines []byte
	for src := load.NewSource(job); src.Sent() < job.Count; lines = lines[:0] {
		first := strconv.Itoa(src.Sent() + 1)
		for range src.Take(httpBatch) {
			lines = append(append(append(lines, `{"topic":"in","headers":{"region":"eu"},"body":`...), src.Next()...), "}\n"...)
		}
		s.post("publish?envelope=true&name=web&seq="+first, lines)
	}
}

// work has workers fetch from the pool until they have handled the job's messages, each once.
// A worker's function gets a fetch's receipts, with their quotes, and bodies.
func (s *callsignSystem) work(job load.Job, workers int, query string, handle func(receipts, bodies [][]byte)) {
	var handled atomic.Int64
	var working sync.WaitGroup
	seen := make([]atomic.Bool, job.Count)
	for range workers {
		working.Go(func() {
			for handled.Load() < int64(job.Count) {
				receipts, bodies := splitFetched(s.post("fetch/"+httpPool+"&envelope=true&timeout=5ms"+query, nil))
				for _, body := range bodies {
					repeated := seen[load.Number(body)].Swap(true)
					if repeated {
						fail("%s came twice", body)
					}
				}
				if len(bodies) > 0 {
					handle(receipts, bodies)
				}
				handled.Add(int64(len(bodies)))
			}
		})
	}
	working.Wait()
}

func splitFetched(answer []byte) (receipts, bodies [][]byte) {
	messages := jsonscan.Items(jsonscan.View(answer[len(`{"messages":`):]))
	for messages.More() {
		for messages.Enter(); messages.More(); {
			switch name, value := messages.RawName(), messages.Value(); name {
			case `"receipt"`:
				receipts = append(receipts, jsonscan.Bytes(value))
			case `"body"`:
				bodies = append(bodies, jsonscan.Bytes(value))
			}
		}
	}
	return receipts, bodies
}

func (s *callsignSystem) acknowledge(receipts ...[]byte) {
	form := []byte("receipt=")
	for _, receipt := range receipts {
		form = append(append(form, receipt[1:len(receipt)-1]...), ',')
	}
	s.post("ack", form)
}

func (s *callsignSystem) checkDrained() {
	checkCount("the backlog", must(s.admin().Summary(ctx)).Backlog, 0)
}

func httpEnvelopes(t *trial) {
	s := startCallsignWith(t, defaults)
	s.post("subscribe/"+httpPool, nil)
	t.timeRate("published", t.job.Count, func() { s.publishEnvelopes(t.job) })
	t.timeRate("rate", t.job.Count, func() {
		s.work(t.job, 1, "&max=1000", func(receipts, _ [][]byte) { s.acknowledge(receipts...) })
	})
	s.checkDrained()
}

func httpAckEach(t *trial) {
	s := startCallsignWith(t, defaults)
	s.post("subscribe/"+httpPool, nil)
	s.publishEnvelopes(t.job)
	t.timeRate("rate", t.job.Count, func() {
		s.work(t.job, 16, "&max=100", func(receipts, _ [][]byte) {
			for _, receipt := range receipts {
				s.acknowledge(receipt)
			}
		})
	})
	s.checkDrained()
}

func httpStage(t *trial) {
	s := startCallsignWith(t, defaults)
	t.job.Keys = 10_000
	s.post("subscribe/"+httpPool+"&key=key", nil)
	s.publishEnvelopes(t.job)
	t.timeRate("rate", t.job.Count, func() {
		s.work(t.job, 4, "&key=key&max=1000", func(receipts, bodies [][]byte) {
			const envelope = `{"topic":"out","body":`
			s.post("commit", bytes.Join([][]byte{
				[]byte(`{"ack":[`), bytes.Join(receipts, []byte(",")),
				[]byte(`],"publish":[` + envelope), bytes.Join(bodies, []byte("},"+envelope)), []byte("}]}"),
			}, nil))
		})
	})
	s.checkDrained()
	s.checkStored(2 * t.job.Count)
}
