package e2e

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/callsign-mq/callsign/internal/testing/testproc"
)

// BenchmarkPubAndSub times whole commands: pub from a file, then sub of a durable
// to the null device.
func BenchmarkPubAndSub(b *testing.B) {
	const fileBytes = 256 << 20
	for _, transport := range []struct {
		name  string
		start func(testing.TB, string) *testproc.Server
	}{{"ws", testproc.StartServer}, {"wss", testproc.StartTLSServer}} {
		for _, size := range []int{32, 1 << 10, 64 << 10, 1 << 20} {
			b.Run(fmt.Sprintf("%s/%dB", transport.name, size), func(b *testing.B) {
				count := fileBytes / size
				path := filepath.Join(b.TempDir(), "input.jsonl")
				if err := os.WriteFile(path, bytes.Repeat([]byte(padded(size)+"\n"), count), 0o600); err != nil {
					b.Fatal(err)
				}
				s := transport.start(b, "")
				desk(s, "--count", "0").Output(b)
				took := map[string]time.Duration{}
				for b.Loop() {
					for _, c := range []testproc.Command{s.Client("pub"), desk(s, "--count", fmt.Sprint(count))} {
						c.Stdin, c.Stdout = openFile(b, path, os.O_RDONLY), openFile(b, os.DevNull, os.O_WRONLY)
						start := time.Now()
						c.Output(b)
						took[c.Args[0]] += time.Since(start)
					}
				}
				for command, d := range took {
					b.ReportMetric(float64(b.N*count)/d.Seconds(), command+"-msgs/s")
					b.ReportMetric(float64(b.N*fileBytes)/1e6/d.Seconds(), command+"-MB/s")
				}
			})
		}
	}
}

func openFile(b *testing.B, path string, flag int) *os.File {
	b.Helper()
	file, err := os.OpenFile(path, flag, 0)
	if err != nil {
		b.Fatal(err)
	}
	b.Cleanup(func() { file.Close() })
	return file
}
