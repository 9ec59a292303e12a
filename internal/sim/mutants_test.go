package sim

import (
	"encoding/json"
	"flag"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/callsign-mq/callsign/internal/testkit"
)

var mutants = flag.Bool("mutants", false, "show that the simulation fails without each safeguard, at the cost of a build for each")

// Each of these takes a safeguard out, at the first place that has the text.
var safeguards = []struct{ name, file, text, instead string }{
	{"sync", "txlog/writer.go", "return w.file.SyncData()", "return nil"},
	{"rewrite after a failed sync", "txlog/tail.go", "if t.header.synced < t.end {", "if false {"},
	{"backlog kept by compaction", "broker/tidy.go", "owed := kept.Within(r)", "owed := kept.Within(r)[:0]"},
	{"duplicate check", "channel/publish.go", "case !p.byOp && Seq(p.first) <= s.name.lastSeq:", "case false:"},
	{"duplicate check for eFTL", "channel/publish.go", "p.byOp && Op(p.first) <= s.name.lastOp ||", ""},
	{"hold after a refusal", "channel/publish.go", "s.unconfirmed = true", ""},
	{"generation check on commands", "channel/channel.go", "if !s.ended {", "if _, publish := cmd.(Publish); publish && s.name != nil || !s.ended {"},
	{"generation check on logon", "channel/logon.go", "l.Resume && n.token != l.Token", "false"},
	{"sync of confirmed acknowledgements", "channel/session.go", "c.flushAcks()\n\tc.tell(s, Result{", "c.tell(s, Result{"},
	{"notice of a drop", "channel/gap.go", "m := d.memberForGaps()", "m := (*member)(nil)"},
	{"notice kept until acknowledged", "channel/gap.go", "d.informed, d.notices = m, append(d.notices, notice)", "c.ackGaps(d, d.dropped)"},
	{"notice of an expired durable", "channel/tombstone.go", "d.dropped, d.predecessor = t.messages, t.why", ""},
	{"record of an acknowledged notice", "channel/gap.go", "c.note(&gapAcknowledged{d.id, total})", "d.acknowledgeGaps(total)"},
	{"back-off", "channel/retry.go", "return d.policy.Retry.delay(p, d.deliveries(p))\n", "return 0\n"},
	{"back-off through a restart", "channel/retry.go", "at > c.uptimeNow() {", "false {"},
	{"acknowledgement only of what was given", "channel/ack.go", "settled.Union(c.deliveredEarlier(d, s.logon.Name, slices.Clone(cmd.Positions)))", "d.owed.Within(cmd.Positions...)"},
	{"deletion only by the creator", "channel/access.go", "!d.static && d.creator != id.User", "false"},
	{"account of disk space", "broker/account.go", "d.available() - d.claimed.Load() - d.reserve }", "unlimited }"},
}

var verdict = regexp.MustCompile(`seed \d+ failed:\n.*`)

func TestSimulationFailsWithoutEachSafeguard(t *testing.T) {
	if !*mutants {
		t.Skip("needs -mutants")
	}
	for _, s := range safeguards {
		t.Run(s.name, func(t *testing.T) {
			original, err := filepath.Abs(filepath.Join("..", s.file))
			testkit.Must(t, err)
			source, err := os.ReadFile(original)
			if testkit.Must(t, err); !strings.Contains(string(source), s.text) {
				t.Fatalf("%s no longer has %q", s.file, s.text)
			}
			mutant, overlay := filepath.Join(t.TempDir(), "mutant.go"), filepath.Join(t.TempDir(), "overlay.json")
			testkit.Must(t, os.WriteFile(mutant, []byte(strings.Replace(string(source), s.text, s.instead, 1)), 0o600))
			replacements, err := json.Marshal(struct{ Replace map[string]string }{map[string]string{original: mutant}})
			testkit.Must(t, err)
			testkit.Must(t, os.WriteFile(overlay, replacements, 0o600))

			test := "^TestSimulation$"
			if s.file == "broker/account.go" {
				test = "^TestFillingDisk$"
			}
			output, err := exec.Command("go", "test", "-overlay", overlay, "-vet=off", "-failfast", "-run", test, ".", "-seeds", "1000").CombinedOutput()
			if err == nil || !verdict.Match(output) {
				t.Fatalf("the checker did not object:\n%s", output)
			}
			t.Logf("%s", verdict.Find(output))
		})
	}
}
