//go:build linux

package main

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"strconv"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/callsign-mq/callsign/internal/ops/load"
)

// A natsPublisher speaks JetStream's publish protocols over a core connection,
// which spares the client a future for each message.
type natsPublisher struct {
	*natsSystem
	nc   *nats.Conn
	name string
	seq  int
	msg  nats.Msg
}

func (s *natsSystem) Publisher(_ context.Context, name string) (load.Publisher, error) {
	return &natsPublisher{natsSystem: s, nc: s.connect(), name: name, msg: nats.Msg{Header: nats.Header{}}}, nil
}

func (p *natsPublisher) message(body []byte) *nats.Msg {
	m := &p.msg
	clear(m.Header)
	m.Subject, m.Reply, m.Data = p.subjects[p.seq%len(p.subjects)], "", body
	p.seq++
	if p.dedup {
		m.Header.Set(jetstream.MsgIDHeader, p.name+"-"+strconv.Itoa(p.seq))
	}
	return m
}

func natsRefusal(m *nats.Msg) error {
	if len(m.Data) == 0 || bytes.Contains(m.Data, []byte(`"error"`)) || bytes.Contains(m.Data, []byte(`"gap"`)) {
		return fmt.Errorf("publish refused: %s %v", m.Data, m.Header)
	}
	return nil
}

func (p *natsPublisher) One(_ context.Context, body []byte) error {
	return natsRefusal(must(p.nc.RequestMsg(p.message(body), time.Minute)))
}

func (p *natsPublisher) Pipeline(_ context.Context, src *load.Source) error {
	acked, inbox := newConfirms(), "_R."+p.name
	sub := must(p.nc.Subscribe(inbox+".>", func(m *nats.Msg) {
		check(natsRefusal(m))
		var ack struct{ Seq, Count int }
		check(json.Unmarshal(m.Data, &ack))
		if p.mode == "atomic" {
			acked.add(ack.Count)
		} else {
			acked.add(cmp.Or(ack.Count, ack.Seq) - acked.count()) // the final one, or flow control
		}
	}))
	// A fast-ingest reply subject is <inbox>.<id>.<flow>.<gap mode>.<seq>.<operation>.$FI.
	fast := fmt.Sprintf("%s.b.%d.fail.", inbox, min(p.batch, 500))
	for n := src.Take(p.batch); n > 0; n = src.Take(p.batch) {
		before := src.Sent()
		id := strconv.Itoa(before)
		for i := range n {
			m := p.message(src.Next())
			switch {
			case p.mode == "fast" && src.Sent() == 1:
				m.Reply = fast + "1.0.$FI"
			case p.mode == "fast":
				m.Reply = fast + strconv.Itoa(src.Sent()) + ".1.$FI"
			default:
				m.Header.Set(server.JSBatchId, id)
				m.Header.Set(server.JSBatchSeq, strconv.Itoa(i+1))
				if i == n-1 {
					m.Header.Set(server.JSBatchCommit, "1")
					m.Reply = inbox + ".a"
				}
			}
			check(p.nc.PublishMsg(m))
		}
		if p.mode == "fast" { // acknowledged in the server's own steps
			before = src.Sent() - p.batch
		}
		acked.wait(before)
	}
	if p.mode == "fast" { // commits without storing a message
		check(p.nc.PublishRequest(p.subjects[0], fast+strconv.Itoa(src.Sent()+1)+".3.$FI", nil))
	}
	acked.wait(src.Sent())
	return sub.Unsubscribe()
}
