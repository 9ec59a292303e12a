package e2e

import (
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/callsign-mq/callsign/internal/testing/chaos"
	"github.com/callsign-mq/callsign/internal/testing/testproc"
)

func replayed(t *testing.T, s *testproc.Server, args ...string) string {
	t.Helper()
	return s.Client("sub", append([]string{"--from", "start"}, args...)...).Output(t)
}

func TestPubAndSubCarryAnyMessage(t *testing.T) {
	t.Parallel()
	s := testproc.StartServer(t, "")
	const photo = "\xff\xfe\x00\r\n\x1b[2J"
	fed(s.Client("pub", "--name", "cam", "--raw", "--topic", "photos/7", "--content-type", "image/png",
		"--header", "q=a=b,c", "--header", "lens=wide"), photo).Output(t)
	fed(s.Client("pub", "--raw", "--topic", "photos/8", "--retain"), "").Output(t)
	fed(s.Client("pub", "--topic", "fills", "--ttl", "7d", "--delete"), "\uFEFF{\"n\":1}\r\n\r\n{\"n\":2}\r\n").Output(t)

	sameLines(t, replayed(t, s, "--raw", "--topic", "photos/#", "--count", "2"), photo)
	sameLines(t, replayed(t, s, "--topic", "fills", "--topic", "+/8", "--count", "2"),
		joined(`{"_dest":"photos/8","_body":{"_o_":""}}`, `{"_dest":"fills","n":1}`))
	sameLines(t, replayed(t, s, "--topic", "#", "--match", `{"n":2}`, "--count", "1"), joined(`{"_dest":"fills","n":2}`))

	forms := replayed(t, s, "--envelope", "--count", "4")
	const parts = "..#.[topic,content_type,headers,ttl,delete,body,body_base64]"
	sameLines(t, gjson.Get(forms, "..0.[headers,sender.name]").Raw, `[{"q":"a=b,c","lens":"wide"},"cam"]`)
	sameLines(t, gjson.Get(forms, "..1.retain").Raw, "true")
	other := testproc.StartServer(t, "")
	fed(other.Client("pub", "--envelope"), forms).Output(t)
	sameLines(t, gjson.Get(replayed(t, other, "--envelope", "--count", "4"), parts).Raw, gjson.Get(forms, parts).Raw)
}

func TestPubStopsAtInputThatIsNotWhatItsFlagsSay(t *testing.T) {
	t.Parallel()
	s := testproc.StartServer(t, "")
	wantFailure(t, fed(s.Client("pub", "--topic", "t"), joined(`{"n":1}`, `{"n":`, `{"n":3}`)).Run(t), "line 2", "--raw", "1 message stored before it")
	wantFailure(t, fed(s.Client("pub", "--envelope"), joined(`{"body":{}}`, `{"qty":2}`)).Run(t), "line 2", `"qty"`, "1 message stored before it")
	wantFailure(t, fed(s.Client("pub", "--raw"), strings.Repeat("x", 1<<20+1)).Run(t), "limit", "0 messages stored")
	wantFailure(t, s.Client("pub", "--header", "region: eu", "{}").Run(t), "NAME=VALUE")
	wantFailure(t, s.Client("pub", "--delay", "30", "{}").Run(t), "unit")
	wantFailure(t, s.Client("sub", "--topic", "a/#/b").Run(t), "--topic")
}

func joined(lines ...string) string { return strings.Join(lines, "\n") + "\n" }

func TestPubsFlagsLeaveWhatAnEnvelopeSays(t *testing.T) {
	t.Parallel()
	s := testproc.StartServer(t, "")
	fed(s.Client("pub", "--envelope", "--topic", "t", "--delete", "--retain", "--delay", "1h"), joined(
		`{"body":{"n":1},"delete":false,"retain":false,"delay":"0s"}`, `{"body":{"n":2},"delete":null,"delay":"0s"}`, `{"body":{"n":3},"delay":null}`,
	)).Output(t)
	forms := replayed(t, s, "--envelope", "--idle", "100ms")
	sameLines(t, gjson.Get(forms, "..#.[body.n,delete,retain]").Raw, "[[1],[2,true,true]]")
}

func TestSubIsNotIdleWhileAMessageCrossesASlowLink(t *testing.T) {
	t.Parallel()
	s := testproc.StartServer(t, "")
	body := strings.Repeat("x", 200_000)
	fed(s.Client("pub", "--raw"), body).Output(t)
	link := chaos.NewProxy(t, s.Addr)
	link.Throttle(150_000)
	sub := testproc.Command{Args: []string{"sub", "--url", "ws://" + link.Addr() + "/channel", "--from", "start", "--raw", "--idle", "300ms"}}
	if got := sub.Output(t); got != body {
		t.Errorf("it printed %d of %d bytes", len(got), len(body))
	}
}
