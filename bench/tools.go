//go:build linux

package main

import (
	"bufio"
	"bytes"
	"io"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"

	"github.com/tidwall/gjson"

	"github.com/callsign-mq/callsign/internal/ops/load"
)

// The features that go through the command line and plain HTTP.

// commandLine publishes from one file and subscribes into another.
func commandLine(t *trial) {
	s, n := startCallsignWith(t, defaults), t.job.Count
	in, out := must(os.Create(filepath.Join(tempDir, "in"))), must(os.Create(filepath.Join(tempDir, "out")))
	lines := bufio.NewWriterSize(in, 1<<20)
	for src := load.NewSource(t.job); src.Sent() < n; {
		must(lines.Write(src.Next()))
		check(lines.WriteByte('\n'))
	}
	check(lines.Flush())
	check(in.Sync())
	must(in.Seek(0, io.SeekStart))
	run := func(args ...string) {
		command := s.command(append(args, "--url", s.URL, "--name", "tool")...)
		var stderr bytes.Buffer
		cmd := exec.Command(command[0], command[1:]...)
		cmd.Stdin, cmd.Stdout, cmd.Stderr = in, out, &stderr
		if err := cmd.Run(); err != nil {
			fail("%s: %v: %s", cmd, err, &stderr)
		}
	}
	run("sub", "--durable", "d", "--count", "0")
	t.timeRate("pub", n, func() { run("pub") })
	t.timeRate("sub", n, func() { run("sub", "--durable", "d", "--count", strconv.Itoa(n)) })
	checkCount("bytes printed", int(must(out.Stat()).Size()), int(must(in.Stat()).Size()))
}

var httpClient = &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: 64}}

// post calls the HTTP API and returns its answer.
func (s *callsignSystem) post(call string, body []byte) []byte {
	response, err := httpClient.Post("http://"+s.address()+"/channel/v1/"+call, "application/json", bytes.NewReader(body))
	check(err)
	defer response.Body.Close()
	answer := must(io.ReadAll(response.Body))
	if response.StatusCode != http.StatusOK {
		fail("%s: %s: %s", call, response.Status, answer)
	}
	return answer
}

func httpOneByOne(t *trial) {
	s := startCallsignWith(t, defaults)
	t.job.Clients = 16
	r := must(load.Calls(t.job, func(_ int, body []byte) error {
		s.post("publish", body)
		return nil
	}))
	t.note(r)
	s.checkStored(r.Published)
}

func httpBatches(t *trial) {
	const batch = 1000
	s, n := startCallsignWith(t, defaults), t.job.Count
	s.post("subscribe/d?name=web", nil)
	t.timeRate("published", n, func() {
		var lines []byte
		for src := load.NewSource(t.job); src.Sent() < n; lines = lines[:0] {
			first := strconv.Itoa(src.Sent() + 1)
			for range src.Take(batch) {
				lines = append(append(lines, src.Next()...), '\n')
			}
			s.post("publish?name=web&seq="+first, lines)
		}
	})
	tally, receipt := load.NewTally(t.job, check).InOrder(), ""
	t.timeRate("rate", n, func() {
		for tally.Count() < n {
			answer := string(s.post("fetch/d?name=web&max="+strconv.Itoa(batch)+receipt, nil))
			gjson.Get(answer, "messages").ForEach(func(_, m gjson.Result) bool {
				load.Record(tally, m.Raw)
				return true
			})
			receipt = "&receipt=" + url.QueryEscape(gjson.Get(answer, "receipt").Str)
		}
		s.post("ack?"+receipt[1:], nil)
	})
	check(tally.Check(n))
}
