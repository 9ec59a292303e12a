package rest_test

import (
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/tidwall/gjson"
)

// inEachSize runs work with a batch of messages, and reports messages per second.
func inEachSize(b *testing.B, work func(b *testing.B, r *rig, batch string, count int)) {
	for _, c := range []struct{ count, bytes int }{{1, 128}, {100, 128}, {10_000, 32}, {10_000, 128}, {1000, 4096}, {8, 1 << 20}} {
		b.Run(fmt.Sprintf("%dx%dB", c.count, c.bytes), func(b *testing.B) {
			batch := strings.Repeat(`{"s":"`+strings.Repeat("x", c.bytes-8)+"\"}\n", c.count)
			b.SetBytes(int64(len(batch)))
			work(b, start(b, ""), batch, c.count)
			b.ReportMetric(float64(b.N*c.count)/b.Elapsed().Seconds(), "msg/s")
		})
	}
}

func BenchmarkPublish(b *testing.B) {
	inEachSize(b, func(b *testing.B, r *rig, batch string, count int) {
		for seq := 1; b.Loop(); seq += count {
			r.post(fmt.Sprintf("publish?name=p&seq=%d", seq), batch)
		}
	})
}

// BenchmarkFetch acknowledges each batch with the next fetch, and does not decode the messages.
func BenchmarkFetch(b *testing.B) {
	inEachSize(b, func(b *testing.B, r *rig, batch string, count int) {
		r.fetch("d?name=a")
		for range b.N {
			r.post("publish", batch)
		}
		b.ResetTimer()
		receipt := ""
		for range b.N {
			response, err := r.client.Do(r.request(http.MethodPost, fmt.Sprintf("fetch/d?name=a&max=%d&receipt=%s", count, receipt), nil))
			r.must(err)
			var tail lastBytes
			n, err := io.Copy(&tail, response.Body)
			r.must(response.Body.Close())
			_, after, _ := strings.Cut(string(tail), "],")
			receipt = gjson.Get("{"+after, "receipt").Str
			if err != nil || n < int64(len(batch)) || receipt == "" {
				b.Fatalf("got %d bytes ending in %s (%v)", n, tail, err)
			}
		}
	})
}

// lastBytes keeps the end of what is written to it.
type lastBytes []byte

func (l *lastBytes) Write(p []byte) (int, error) {
	const kept = 256
	*l = append(*l, p[max(0, len(p)-kept):]...)
	*l = (*l)[max(0, len(*l)-kept):]
	return len(p), nil
}
