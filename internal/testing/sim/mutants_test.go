package sim

import (
	"flag"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/callsign-mq/callsign/internal/testing/testkit"
)

var mutants = flag.Bool("mutants", false, "show that the simulation fails without each safeguard, at the cost of a build for each")

type safeguard struct{ name, file, text, instead string }

var safeguards = []safeguard{
	{"sync", "internal/storage/txlog/writer.go", "return w.file.SyncData()", "return nil"},
	{"rewrite after a failed sync", "internal/storage/txlog/tail.go", "if t.header.synced < t.end {", "if false {"},
	{"backlog kept by compaction", "internal/broker/compact.go", "owed := kept.Within(r)", "owed := kept.Within(r)[:0]"},
	{"duplicate check", "internal/core/channel/publish.go", "case !p.byOp && Seq(p.first) <= s.name.lastSeq:", "case false:"},
	{"duplicate check for eFTL", "internal/core/channel/publish.go", "p.byOp && Op(p.first) <= s.name.lastOp ||", ""},
	{"hold after a refusal", "internal/core/channel/publish.go", "s.refusalUnseen = p.OnRefusal == AwaitAckRefusal", ""},
	{"senders of a batch from the log", "internal/core/channel/record.go", "c.unroutedSenders = b.Senders", ""},
	{"generation check on commands", "internal/core/channel/channel.go", "if !s.ended {", "if _, publish := cmd.(Publish); publish && s.name != nil || !s.ended {"},
	{"generation check on logon", "internal/core/channel/logon.go", "l.Resume && n.runID != l.RunID", "false"},
	{"sync of confirmed acknowledgements", "internal/core/channel/session.go", "c.flushAcks()\n\tc.send(s, Result{", "c.send(s, Result{"},
	{"notice of a drop", "internal/core/channel/gap.go", "m := d.memberForGaps()", "m := (*member)(nil)"},
	{"notice kept until acknowledged", "internal/core/channel/gap.go", "d.informed, d.notices = m, append(d.notices, notice)", "c.ackGaps(d, d.dropped)"},
	{"notice of an expired durable", "internal/core/channel/tombstone.go", "d.dropped, d.absence = t.messages, t.why", ""},
	{"record of an acknowledged notice", "internal/core/channel/gap.go", "c.recordLazy(&gapAcknowledged{d.id, total})", "d.acknowledgeGaps(total)"},
	{"back-off", "internal/core/channel/failure.go", "return d.policy.Retry.delay(p, d.deliveries(p))\n", "return 0\n"},
	{"back-off through a restart", "internal/core/channel/redeliver.go", "at > c.uptimeNow() {", "false {"},
	{"acknowledgement only of what was given", "internal/core/channel/shared.go", "held.Union(c.deliveredEarlier(m, named))", "d.owed.Within(named...)"},
	{"deletion only by the creator", "internal/core/channel/access.go", "!d.static && d.creator != id.User", "false"},
	{"record of an ID in use", "internal/core/channel/exchange.go", "c.recordFor(t, &idsChanged{t.key, stored, true}, true)", "(&idsChanged{t.key, stored, true}).apply(c)"},
	{"sync of a released ID", "internal/core/channel/exchange.go", "&idsChanged{t.key, inUse, false}, true)", "&idsChanged{t.key, inUse, false}, false)"},
	{"sync of a confirmed delivery", "internal/core/channel/exchange.go", "&deliveriesFinished{t.key, numbers, false}, true)", "&deliveriesFinished{t.key, numbers, false}, false)"},
	{"retained messages kept by compaction", "internal/core/channel/streamdispatch.go", "all.Bottom() < below {", "false {"},
	{"will after a restart", "internal/core/channel/topicsession.go", "t.next, t.next\n\t\tc.setAbsenceDeadline(t)", "t.next, t.next"},
	{"delete of a key", "internal/core/channel/lastvalue.go", "if old != 0 {\n\t\tc.removeValue", "if old != 0 && (keep || !c.started.IsZero()) {\n\t\tc.removeValue"},
	{"changes kept for a view that is behind", "internal/core/channel/view.go", "include(&v.waiting, ch.position)", "if !ch.leaves { include(&v.waiting, ch.position) }"},
	{"sizes in a checkpoint", "internal/core/channel/checkpoint.go", "cp.sizes.write(w)", ""},
	{"disconnects of a crash", "internal/core/channel/channel.go", "c.reportInterrupted()", ""},
	{"account of disk space", "internal/broker/account.go", "d.lastAvailable() - d.claimed.Load() - d.reserve }", "unlimited }"},
}

// pipelineSafeguards are for TestPipeline to miss.
var pipelineSafeguards = []safeguard{
	{"one member for a key", "internal/core/channel/keyreader.go", "k := d.keyFor(m.hash)", "k := d.keyFor(m.hash + keyHash(m.position%2))"},
	{"holder of a transaction's message", "internal/core/channel/transaction.go", "if p := c.firstNotWith(m, ack); p != 0 {", "if p := c.firstNotWith(m, ack); false {"},
	{"order of a key in transactions", "internal/core/channel/serial.go", "if !d.isNextOfKey(p, positions) {", "if d == nil {"},
	{"a transaction's message is not settled", "internal/core/channel/transaction.go", "if err := c.judgeAck(s, ack); err != nil {", "if err := c.judgeAck(s, ack); s.members[ack.Sub] == nil {"},
	{"removal of a due message", "internal/core/channel/delaystore.go", "w.DeleteRange([]byte{prefixDelayed}, d.goneBelow.appendKey(nil))", ""},
	{"due time", "internal/core/channel/due.go", "from, now := c.firstDelayed, c.now.UnixMicro()", "from, now := c.firstDelayed, c.now.UnixMicro()+1e6"},
}

var verdict = regexp.MustCompile(`seed \d+ failed:\n.*`)

// Without -mutants, this checks only that each one still applies.
func TestSimulationFailsWithoutEachSafeguard(t *testing.T) {
	for _, s := range slices.Concat(safeguards, pipelineSafeguards) {
		t.Run(s.name, func(t *testing.T) {
			overlay := testkit.Mutant{File: s.file, Text: s.text, Instead: s.instead}.Overlay(t)
			if !*mutants {
				return
			}
			test := "^TestSimulation$"
			if strings.HasSuffix(s.file, "/account.go") {
				test = "^TestFillingDisk$"
			} else if slices.Contains(pipelineSafeguards, s) {
				test = "^TestPipeline$"
			}
			output, err := exec.Command("go", "test", "-overlay", overlay, "-vet=off", "-failfast", "-run", test, ".", "-seeds", "1000").CombinedOutput()
			if err == nil || !verdict.Match(output) {
				t.Fatalf("the checker did not object:\n%s", output)
			}
			t.Logf("%s", verdict.Find(output))
		})
	}
}
