//go:build linux

package main

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/callsign-mq/callsign"
	"github.com/callsign-mq/callsign/internal/ops/load"
)

// The features that vary the messages, or the way that they travel.

func liveOfSize(size int) func(*trial) {
	return func(t *trial) {
		t.job.Size = size
		timed(load.Live)(t)
	}
}

func liveMatching(fields string) func(*trial) {
	return func(t *trial) {
		s := startCallsignWith(t, defaults)
		s.Match, t.job.Fields = `{"_dest":"café"}`, fields
		t.note(must(load.Live(ctx, s, t.job)))
	}
}

func liveOverTLS(t *trial) { t.note(must(load.Live(ctx, startCallsignOverTLS(t), t.job))) }

func startCallsignOverTLS(t *trial) *callsignSystem {
	key := must(ecdsa.GenerateKey(elliptic.P256(), rand.Reader))
	self := &x509.Certificate{NotAfter: time.Now().Add(time.Hour), IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)}}
	write := func(kind string, der []byte) string {
		path := filepath.Join(tempDir, kind)
		check(os.WriteFile(path, pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der}), 0o600))
		return path
	}
	certificate := write("CERTIFICATE", must(x509.CreateCertificate(rand.Reader, self, self, key.Public(), key)))
	s := startCallsignWith(t, fmt.Sprintf("%stls: {cert: %q, key: %q}\n", defaults, certificate, write("PRIVATE KEY", must(x509.MarshalPKCS8PrivateKey(key)))))
	s.URL, s.Options = strings.Replace(s.URL, "ws:", "wss:", 1), []callsign.Option{callsign.CAFile(certificate)}
	return s
}

func publishWithFile(t *trial) {
	s := startCallsignWith(t, defaults)
	s.Options = []callsign.Option{callsign.OutboxFile(filepath.Join(tempDir, "outbox"))}
	t.note(must(load.Pipelined(ctx, s, t.job)))
	s.Options = nil
	s.checkStored(t.job.Count)
}

func drainOverEFTL(t *trial) {
	t.fetch = 10_000
	t.note(must(load.Drain(ctx, eftlSubscriber{startCallsignWith(t, defaults)}, t.job)))
}

func maps(t *trial) {
	m := must(startCallsignWith(t, defaults).Connect(ctx, "mapper")).Map("m")
	t.job.Clients = 64
	key := func(client int, body []byte) string { return fmt.Sprint(client, "-", load.Number(body)) }
	t.noteRate("sets", must(load.Calls(t.job, func(client int, body []byte) error {
		return m.Set(ctx, key(client, body), body)
	})).PerSecond())
	t.note(must(load.Calls(t.job, func(client int, body []byte) error {
		checkCount("the value's number", load.Number(must(m.Get(ctx, key(client, body)))), load.Number(body))
		return nil
	})))
}

func requests(t *trial) {
	s := startCallsignWith(t, defaults)
	t.job.Clients = 16
	for i := range t.job.Clients {
		sub := must(must(s.Connect(ctx, fmt.Sprint("responder", i))).Subscribe(ctx, callsign.Durable("responders"), callsign.Type(callsign.Shared)))
		go func() {
			for m, err := range sub.Messages(ctx) {
				check(err)
				check(m.Reply(ctx, m.Body))
			}
		}()
	}
	asker := must(s.Connect(ctx, "asker"))
	t.note(must(load.Calls(t.job, func(_ int, body []byte) error {
		checkCount("the reply's number", load.Number(must(asker.Request(ctx, body))), load.Number(body))
		return nil
	})))
}
