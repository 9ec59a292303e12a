package rest_test

import (
	"os/exec"
	"regexp"
	"strings"
	"testing"

	"github.com/callsign-mq/callsign/internal/testing/testkit"
)

// What differs from run to run: receipts, and the epoch in a bookmark.
var varying = regexp.MustCompile(`"receipt":"([^"]+)"|id: ([0-9a-f]{16})`)

func TestExamplesInTheManualPrintWhatTheySay(t *testing.T) {
	for _, program := range []string{"sh", "curl"} {
		if _, err := exec.LookPath(program); err != nil {
			t.Skipf("the examples need %s", program)
		}
	}
	r := start(t, "")
	actual := []string{"localhost:8585", r.server.Addr(), "curl ", "curl --noproxy '*' "}
	for _, step := range testkit.Steps(t, testkit.Path("docs/http.md")) {
		command, want := step.Command, step.Output
		var got []byte
		// The stream's example ends by the clock, which a loaded machine can miss.
		for range 5 {
			got, _ = exec.Command("sh", "-c", strings.NewReplacer(actual...).Replace(command)).Output()
			if !strings.Contains(command, "--max-time") || strings.Contains(string(got), "data:") {
				break
			}
		}
		if shown, met := varying.FindStringSubmatch(want), varying.FindStringSubmatch(string(got)); shown != nil && met != nil {
			actual = append(actual, shown[1]+shown[2], met[1]+met[2])
		}
		want = strings.NewReplacer(actual...).Replace(want)
		if strings.TrimSpace(string(got)) != want {
			t.Fatalf("%s\nprints\n%s\nand the manual says\n%s", command, got, want)
		}
	}
}
