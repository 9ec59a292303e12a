package e2e

import (
	"strings"
	"testing"
	"time"

	"github.com/callsign-mq/callsign/internal/testing/testproc"
)

func TestSubPrintsEachMessageOnOneLine(t *testing.T) {
	s := startWithDesk(t)
	s.Client("pub", "{\n  \"a\": \"x\\ny\",\r\n  \"b\": 1.50\n}").Output(t)
	wantBacklog(t, s, `{   "a": "x\ny",   "b": 1.50 }`+"\n")
}

func TestSubEndsAfterASilenceAndKeepsTheDurable(t *testing.T) {
	s := startWithDesk(t)
	fed(s.Client("pub"), lines(1, 3)).Output(t)
	printed := desk(s, "--idle", "300ms").Output(t)
	wantBacklog(t, s, strings.TrimPrefix(lines(1, 3), printed))
}

func TestAnOutageIsNotASilence(t *testing.T) {
	const idle = 2 * time.Second
	s := testproc.StartServer(t, "")
	s.Client("pub", `{"n":1}`).Output(t)
	subscriber := s.Client("sub", "--from", "start", "--idle", idle.String()).Start(t)
	subscriber.AwaitStdout(lines(1, 1))
	s.Kill()
	subscriber.AwaitStderr("reconnecting")
	time.Sleep(idle + 300*time.Millisecond)
	if !subscriber.Running() {
		t.Error("sub ended, though the server may have more")
	}
}

func TestSubReplaysFromEachKindOfPoint(t *testing.T) {
	s := testproc.StartServer(t, "")
	fed(s.Client("pub"), lines(1, 2)).Output(t)
	between := time.Now().Format(time.RFC3339Nano)
	fed(s.Client("pub"), lines(3, 4)).Output(t)
	bookmark, first, _ := strings.Cut(s.Client("sub", "--from", "start", "--bookmarks", "--count", "1").Output(t), "\t")
	sameLines(t, first, lines(1, 1))

	for from, n := range map[string]int{"Start": 1, "1h": 1, bookmark: 2, between: 3} {
		sameLines(t, s.Client("sub", "--from", from, "--count", "2").Output(t), lines(n, n+1))
	}
	sameLines(t, s.Client("sub", "--from", "start", "--match", `{"n":{"$gt":3}}`, "--count", "1").Output(t), lines(4, 4))
	wantFailure(t, s.Client("sub", "--from", "0123456789abcdef-1").Run(t), "bookmark")
}

func TestSubStartsNowByDefault(t *testing.T) {
	s := testproc.StartServer(t, "")
	for _, channel := range []string{"channel", "live"} {
		s.Client("pub", "--url", s.URL(channel), `{"old":true}`).Output(t)
		subscriber := s.Client("sub", "--url", s.URL(channel), "--count", "1").Start(t)
		for subscriber.Running() {
			s.Client("pub", "--url", s.URL(channel), `{"n":1}`).Output(t)
		}
		sameLines(t, subscriber.Output(), lines(1, 1))
	}
}

func TestSharedAndLastValueDurablesNeedNoName(t *testing.T) {
	s := testproc.StartServer(t, "")
	jobs := func(count string) string {
		return s.Client("sub", "--durable", "jobs", "--type", "shared", "--count", count).Output(t)
	}
	prices := func(count string) string {
		return s.Client("sub", "--durable", "prices", "--type", "last-value", "--key", "sym", "--count", count).Output(t)
	}
	sameLines(t, jobs("0")+prices("0"), "")
	const older, newer = `{"sym":"A","px":1}` + "\n", `{"sym":"A","px":2}` + "\n"
	fed(s.Client("pub"), lines(1, 3)+older+newer).Output(t)
	sameLines(t, jobs("2")+jobs("3"), lines(1, 3)+older+newer)
	sameLines(t, prices("1"), newer)
	s.Client("unsub", "--durable", "jobs", "--type", "shared").Output(t)
	wantFailure(t, s.Client("unsub", "--durable", "jobs", "--type", "shared").Run(t), "no shared durable")
}

func TestOnlyADynamicStandardDurableNeedsAName(t *testing.T) {
	s := testproc.StartServer(t, "channels:\n  channel:\n    durables: {audit: {}}\n    map: {auditor: audit}\n")
	s.Client("pub", `{"n":1}`).Output(t)
	sameLines(t, s.Client("sub", "--durable", "auditor", "--count", "1").Output(t), lines(1, 1))
	wantFailure(t, s.Client("sub", "--durable", "fills").Run(t), "--name")
	wantFailure(t, s.Client("unsub", "--durable", "fills").Run(t), "--name")
}

func TestUnsubDiscardsTheBacklog(t *testing.T) {
	s := startWithDesk(t)
	fed(s.Client("pub"), lines(1, 3)).Output(t)
	wantFailure(t, desk(s, "--match", `{"n":1}`).Run(t), "matcher")
	s.Client("unsub", "--name", "desk", "--durable", "all").Output(t)
	desk(s, "--count", "0").Output(t)
	wantBacklog(t, s, "")
}

func TestSubSaysWhenADurableHasDroppedMessages(t *testing.T) {
	s := testproc.StartServer(t, "channels:\n  channel:\n    templates: {default: {max_messages: 2, when_full: drop_oldest}}\n")
	desk(s, "--count", "0").Output(t)
	fed(s.Client("pub"), lines(1, 5)).Output(t)
	result := desk(s, "--count", "2").Run(t)
	if result.Code != 0 || result.Stdout != lines(4, 5) || !strings.Contains(result.Stderr, "dropped 3") {
		t.Errorf("got %+v", result)
	}
}

func TestMistakesOnTheCommandLineNameTheRemedy(t *testing.T) {
	s := testproc.NewServer(t, "") // never started: these need no server
	for line, phrase := range map[string]string{
		"pub --first-seq 1 {}":          "needs --name",
		"pub --name a --first-seq 0 {}": "1 or more",
		"pub --user mia {}":             "CALLSIGN_PASSWORD",
		"sub --type shared":             "need --durable",
		"sub --count -1":                "0 or more",
		"sub --idle 0s":                 "more than zero",
		"sub --idle 2":                  "with its unit",
		"sub --from 01/02/2026":         "year first",
		"sub fills":                     "no arguments",
		"unsub":                         "--durable",
	} {
		words := strings.Fields(line)
		command := s.Client(words[0], words[1:]...)
		command.Env = []string{"CALLSIGN_PASSWORD="}
		if result := command.Run(t); result.Code != 2 || result.Stdout != "" || !strings.Contains(result.Stderr, phrase) {
			t.Errorf("%s: got %+v, want status 2 and %q", line, result, phrase)
		}
	}
}

func TestANewDurableStartsFromHistoryAndAnOldOneDoesNot(t *testing.T) {
	s := testproc.StartServer(t, "")
	fed(s.Client("pub"), lines(1, 3)).Output(t)
	next := func() string {
		return s.Client("sub", "--name", "late", "--durable", "d", "--from", "start", "--count", "1").Output(t)
	}
	sameLines(t, next()+next(), lines(1, 2))
}

func TestAConflatedViewPrintsTheFirstChangeAndTheLast(t *testing.T) {
	s := testproc.StartServer(t, "")
	price := func(n string) string { return `{"sym":"A","px":` + n + "}\n" }
	view := []string{"--durable", "prices", "--type", "last-value", "--key", "sym"}
	s.Client("sub", append(view, "--count", "0")...).Output(t)
	fed(s.Client("pub"), price("0")).Output(t)
	viewer := s.Client("sub", append(view, "--where", "{}", "--conflate", "500ms")...).Start(t)
	viewer.AwaitStdout(price("0"))
	fed(s.Client("pub"), price("1")+price("2")+price("3")+price("4")).Output(t)
	viewer.AwaitStdout(price("4"))
	if printed := viewer.Stdout(); strings.Count(printed, "\n") > 3 {
		t.Errorf("the changes were not conflated:\n%s", printed)
	}
}
