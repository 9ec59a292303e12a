package cli

import (
	"io"
	"slices"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/callsign-mq/callsign/internal/base/limit"
)

func readMessages(t *testing.T, input io.Reader) (messages []string, lines []int, err error) {
	source := startReadAhead(input, t.Context().Done(), func(chunks <-chan chunk) (chunk, error) { return <-chunks, nil })
	for r := newMessageReader(source, limit.MessageBytes); ; {
		body, err := r.next()
		if err != nil {
			return messages, lines, err
		}
		messages, lines = append(messages, string(body)), append(lines, r.start)
	}
}

func TestMessagesAreTheSameWhereverTheInputIsCut(t *testing.T) {
	want := []string{"{\n  \"a\": [false, null, -1.5e+3],\n  \"b\": {\"c\": \"}\\u00e9\\\"🙂\"}\n}", `{}`, `{"n":1}`, `{"n":2}`}
	text := want[0] + "\n\uFEFF[] [" + want[1] + ",\n" + want[2] + "]" + want[3]
	for name, input := range map[string]io.Reader{"whole": strings.NewReader(text), "byte by byte": iotest.OneByteReader(strings.NewReader(text))} {
		got, lines, err := readMessages(t, input)
		if err != io.EOF || !slices.Equal(got, want) || !slices.Equal(lines, []int{1, 5, 6, 6}) { //nolint:errorlint // It is never wrapped.
			t.Errorf("%s: got %q on the lines %v, and %v", name, got, lines, err)
		}
	}
}

func TestAnArrayOnOneLineMayBeLongerThanAMessage(t *testing.T) {
	const count = 2 * limit.MessageBytes / len(`{"n":1},`)
	got, _, err := readMessages(t, strings.NewReader("["+strings.Repeat(`{"n":1},`, count)+"{}]"))
	if err != io.EOF || len(got) != count+1 { //nolint:errorlint // It is never wrapped.
		t.Errorf("got %d messages and %v", len(got), err)
	}
}

func TestABrokenArrayIsRefused(t *testing.T) {
	for text, want := range map[string]string{
		`[{} {}]`: "a comma", `[{},]`: "a JSON object", `[{},,{}]`: "a JSON object", `[[{}]]`: "a JSON object", `{},{}`: "a JSON object", `[{}`: "inside an array",
	} {
		if _, _, err := readMessages(t, strings.NewReader(text)); !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v", text, err)
		}
	}
}
