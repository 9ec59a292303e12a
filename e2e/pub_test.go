package e2e

import (
	"compress/gzip"
	"fmt"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"

	"github.com/callsign-mq/callsign/internal/base/limit"
	"github.com/callsign-mq/callsign/internal/testing/testproc"
)

func utf16(t *testing.T, order unicode.Endianness, mark unicode.BOMPolicy, text string) string {
	t.Helper()
	encoded, err := unicode.UTF16(order, mark).NewEncoder().String(text)
	if err != nil {
		t.Fatal(err)
	}
	return encoded
}

func gzipped(t *testing.T, text string) string {
	t.Helper()
	var packed strings.Builder
	w := gzip.NewWriter(&packed)
	fmt.Fprint(w, text)
	if err := w.Close(); err != nil {
		t.Fatal(err)
	}
	return packed.String()
}

func TestPubReadsFilesAsPeopleSaveThem(t *testing.T) {
	s := startWithDesk(t)
	clean := lines(1, 2) + `{"name": "Zoë 🙂"}` + "\n"
	crlf := strings.ReplaceAll(clean, "\n", "\r\n")
	for name, input := range map[string]string{
		"CRLF":                 crlf,
		"no last line break":   strings.TrimSpace(clean),
		"byte order mark":      "\uFEFF" + clean,
		"joined marked files":  "\uFEFF" + strings.ReplaceAll(clean, "\n", "\n\uFEFF"),
		"blank lines":          "\n" + strings.ReplaceAll(clean, "\n", "\n \t\n\r\n"),
		"spaces around":        strings.ReplaceAll(clean, "\n", " \n\t"),
		"CR alone":             strings.ReplaceAll(clean, "\n", "\r"),
		"on one line":          strings.ReplaceAll(clean, "\n", ""),
		"an array":             "[\n" + strings.ReplaceAll(strings.TrimSpace(clean), "\n", ",\n") + "\n]\n",
		"UTF-16 little-endian": utf16(t, unicode.LittleEndian, unicode.UseBOM, crlf),
		"UTF-16 big-endian":    utf16(t, unicode.BigEndian, unicode.UseBOM, clean),
	} {
		t.Run(name, func(t *testing.T) {
			fed(s.Client("pub"), input).Output(t)
			wantBacklog(t, s, clean)
		})
	}
}

func TestPubStopsAtBadInputAndSaysHowFarItGot(t *testing.T) {
	s := startWithDesk(t)
	spaced := strings.ReplaceAll(lines(1, 50_000), "\n", "\n\n")
	for name, c := range map[string]struct {
		input, stored string
		phrases       []string
	}{
		"not JSON":           {lines(1, 2) + "{oops}\n" + lines(3, 9), lines(1, 2), []string{"line 3:", "2 messages stored before it"}},
		"after blank lines":  {spaced + "7\n" + spaced, lines(1, 50_000), []string{"line 100001:", "50,000 messages stored before it"}},
		"cut short":          {lines(1, 1) + `{"n":`, lines(1, 1), []string{"line 2:", "1 message stored"}},
		"Latin-1":            {lines(1, 1) + "{\"a\":\"Zo\xeb\"}\n", lines(1, 1), []string{"line 2:", "UTF-8"}},
		"a byte too long":    {lines(1, 1) + padded(limit.MessageBytes+1) + "\n", lines(1, 1), []string{"line 2:", "1048576", "1 message stored before it"}},
		"far too long":       {lines(1, 1) + padded(3*limit.MessageBytes), lines(1, 1), []string{"line 2:", "1048576", "1 message stored before it"}},
		"the first of two":   {"bad\n" + padded(3*limit.MessageBytes), "", []string{"line 1:", "0 messages stored"}},
		"an array cut short": {`[{"n":1},`, lines(1, 1), []string{"line 1:", "inside an array"}},
		"indented":           {lines(1, 1) + "{\n  \"a\": 1,\n  \"b\": oops\n}\n", lines(1, 1), []string{"line 4:", "not valid JSON"}},
		"never closed":       {lines(1, 1) + "{\"n\":2\n" + lines(3, 4), lines(1, 1), []string{"line 2:", "not valid JSON"}},
		"gzip":               {gzipped(t, lines(1, 2)), "", []string{"line 1:", "gzip", "unpack"}},
		"unmarked UTF-16":    {utf16(t, unicode.LittleEndian, unicode.IgnoreBOM, lines(1, 2)), "", []string{"line 1:", "UTF-16"}},
	} {
		t.Run(name, func(t *testing.T) {
			wantFailure(t, fed(s.Client("pub"), c.input).Run(t), c.phrases...)
			wantBacklog(t, s, c.stored)
		})
	}
	wantFailure(t, s.Client("pub", `{"n":1}`, ``, `{"n":2}`).Run(t), "argument 2:", "1 message stored before it")
	wantBacklog(t, s, lines(1, 1))
}

func TestTheLargestMessagePassesThroughPubAndSub(t *testing.T) {
	s := startWithDesk(t)
	fed(s.Client("pub"), "\uFEFF"+padded(limit.MessageBytes)+"\r\n").Output(t)
	wantBacklog(t, s, padded(limit.MessageBytes)+"\n")
}

func TestALoadThatWasRefusedIsCompletedOnceItsFileIsMended(t *testing.T) {
	s := startWithDesk(t)
	load := s.Client("pub", "--name", "loader", "--first-seq", "100", "--json")
	result := fed(load, lines(1, 2)+"oops\n"+lines(4, 5)).Run(t)
	wantFailure(t, result, "line 3:")
	wantSummary(t, result.Stdout, summary{Stored: 2, LastSeq: 101})
	wantSummary(t, fed(load, lines(1, 5)).Output(t), summary{Stored: 3, Duplicates: 2, LastSeq: 104})
	wantBacklog(t, s, lines(1, 5))
}

func TestPubReportsARefusalWithoutWaitingForMoreInput(t *testing.T) {
	s := testproc.StartServer(t, "channels:\n  channel:\n    durables: {small: {max_messages: 2}}\n")
	load := s.Client("pub")
	r, w := testproc.Pipe(t)
	load.Stdin = r
	fmt.Fprint(w, lines(1, 3))
	wantFailure(t, load.Run(t), "line 3: full", `"small"`, "2 messages stored before it")
}

func TestPubWaitsForAServerThatIsStarting(t *testing.T) {
	s := testproc.NewServer(t, "")
	wantFailure(t, s.Client("pub", "--wait", "0s", `{}`).Run(t), s.Addr)
	early := s.Client("pub", "--wait", "1m", "--json", `{}`).Start(t)
	early.AwaitStderr("cannot be reached")
	s.Start()
	wantSummary(t, early.Output(), summary{Stored: 1, LastSeq: 1})
}

func TestPubFailsOverToTheNextURL(t *testing.T) {
	s := startWithDesk(t)
	s.Client("pub", "--url", "ws://"+testproc.FreeAddr(t)+"/channel,"+s.URL("channel"), `{"n":1}`).Output(t)
	wantBacklog(t, s, lines(1, 1))
}
