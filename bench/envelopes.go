//go:build linux

package main

import (
	"bufio"
	"bytes"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"

	"github.com/callsign-mq/callsign"
	"github.com/callsign-mq/callsign/internal/ops/load"
)

var traced = callsign.Envelope{
	Topic: "sensors/7/temp", ContentType: "application/json",
	Headers: []callsign.Header{{Name: "traceparent", Value: "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01"}},
}

func envelopeFeatures() []feature {
	through := func(what string) []figure {
		return []figure{measures("published", perSecond, what+": publish"), measures("rate", perSecond, what+": drain")}
	}
	return []feature{
		{"enveloped", 400_000, "messages", sendAndDrain(traced, false), through("JSON with a topic and a trace header")},
		{"binary", 400_000, "messages", sendAndDrain(callsign.Envelope{Topic: traced.Topic}, true), through("Binary with a topic")},
		{"command-line-envelope", 200_000, "lines", envelopeCommandLine, []figure{
			measures("topic", perSecond, "callsign pub --topic --header"),
			measures("json", perSecond, "callsign sub, of those"),
			measures("sub", perSecond, "callsign sub --envelope"),
			measures("pub", perSecond, "callsign pub --envelope"),
		}},
	}
}

// sendAndDrain publishes a backlog with Send, and then reads it with each message's topic.
func sendAndDrain(e callsign.Envelope, binary bool) func(*trial) {
	const notText = 0xfe
	return func(t *trial) {
		s, n := startCallsignWith(t, defaults), t.job.Count
		c := must(s.Connect(ctx, "p"))
		check(must(c.Subscribe(ctx, callsign.Durable("d"))).Close(ctx))
		t.timeRate("published", n, func() {
			for src := load.NewSource(t.job); src.Sent() < n; {
				body := src.Next()
				if binary {
					body[0] = notText
				}
				check(c.SendAsync(ctx, e, body))
			}
			check(c.Flush(ctx))
		})
		tally := load.NewTally(t.job, check).InOrder()
		t.timeRate("rate", n, func() {
			sub := must(c.Subscribe(ctx, callsign.Durable("d")))
			for m, err := range sub.Messages(ctx) {
				check(err)
				if m.Topic() != e.Topic || m.IsJSON() == binary {
					fail("got %s", m.AppendEnvelopeForm(nil))
				}
				if binary && m.Body[0] == notText {
					m.Body[0] = '{'
				}
				load.Record(tally, m.Body)
				if tally.Count() == n {
					break
				}
			}
			check(sub.Close(ctx))
		})
		check(tally.Check(n))
	}
}

func envelopeCommandLine(t *trial) {
	s, n := startCallsignWith(t, defaults), t.job.Count
	file := func(name string) string { return filepath.Join(tempDir, name) }
	lines := bufio.NewWriterSize(must(os.Create(file("lines"))), 1<<20)
	for src := load.NewSource(t.job); src.Sent() < n; {
		must(lines.Write(src.Next()))
		check(lines.WriteByte('\n'))
	}
	check(lines.Flush())
	timed := func(key, in, out string, args ...string) {
		command := s.command(append(args, "--url", s.URL)...)
		var stderr bytes.Buffer
		cmd := exec.Command(command[0], command[1:]...)
		input := must(os.Open(file(in)))
		check(input.Sync())
		cmd.Stdin, cmd.Stdout, cmd.Stderr = input, must(os.Create(file(out))), &stderr
		t.timeRate(key, n, func() {
			if err := cmd.Run(); err != nil {
				fail("%s: %v: %s", cmd, err, &stderr)
			}
		})
	}
	header, count := traced.Headers[0], strconv.Itoa(n)
	timed("topic", "lines", "none", "pub", "--topic", traced.Topic, "--header", header.Name+"="+header.Value)
	timed("json", "lines", "json", "sub", "--from", "start", "--count", count)
	check(os.Remove(file("json")))
	timed("sub", "lines", "forms", "sub", "--from", "start", "--count", count, "--envelope")
	timed("pub", "forms", "none", "pub", "--envelope")
	s.checkStored(2 * n)
}
