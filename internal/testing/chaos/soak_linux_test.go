package chaos

import (
	"flag"
	"fmt"
	"io"
	"net/http"
	"slices"
	"testing"
	"time"

	"github.com/callsign-mq/callsign/internal/testing/testkit"
	"github.com/callsign-mq/callsign/internal/testing/testproc"
)

var soak = flag.Duration("soak", 0, "how long TestSoak runs, such as 20m")

func scrape(t *testing.T, s *testproc.Server) string {
	response, err := http.Get("http://" + s.Addr + "/metrics")
	testkit.Must(t, err)
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	testkit.Must(t, err)
	return string(text)
}

// TestSoak holds the server's use of resources, in the last quarter of a long and
// light load, against that in the second. By then retention must be at work.
func TestSoak(t *testing.T) {
	if *soak == 0 {
		t.Skip("needs -soak")
	}
	s := testproc.StartServer(t, "channels: {orders: {retain: {size: 16MiB}}}")
	proxy := NewProxy(t, s.Addr)
	w := Start(t, Config{URLs: []string{s.URL("orders"), "ws://" + proxy.Addr() + "/orders"}, Pace: 150 * time.Millisecond, Lifetime: 10 * time.Second})

	var metrics string
	metric := func(name string, unit float64) func() float64 {
		return func() float64 { return figure(t, metrics, name+" ") / unit }
	}
	gauges := []struct {
		name    string
		read    func() float64
		slack   float64 // besides a tenth
		samples []float64
	}{
		{name: "resident MiB", slack: 4, read: func() float64 { return statusMiB(t, s, "VmRSS") }},
		{name: "heap MiB", slack: 2, read: metric("go_memstats_heap_inuse_bytes", miB)},
		{name: "goroutines", slack: 4, read: metric("go_goroutines", 1)},
		{name: "open files", slack: 4, read: metric("process_open_fds", 1)},
		{name: "disk MiB", slack: 1, read: func() float64 { return folderMiB(s) }},
	}
	const quarter = 60 // samples
	ticker := time.NewTicker(*soak / (4 * quarter))
	defer ticker.Stop()
	for sample := range 4 * quarter {
		<-ticker.C
		metrics = scrape(t, s)
		for i, g := range gauges {
			gauges[i].samples = append(gauges[i].samples, g.read())
		}
		if sample%3 == 0 {
			proxy.Cut()
		}
		w.mustBeSound()
	}
	t.Logf("%+v, for %.1f s of the server's processor time", w.Finish(), figure(t, metrics, "process_cpu_seconds_total "))

	for _, g := range gauges {
		var medians []float64
		for part := range slices.Chunk(g.samples, quarter) {
			medians = append(medians, slices.Sorted(slices.Values(part))[quarter/2])
		}
		report := fmt.Sprintf("%s: medians by quarter %.1f, most %.1f", g.name, medians, slices.Max(g.samples))
		if medians[3] > 1.1*medians[1]+g.slack {
			t.Error("still growing:", report)
		} else {
			t.Log(report)
		}
	}
	s.Stop()
}
