package message_test

import (
	"testing"

	"github.com/callsign-mq/callsign/internal/base/message"
)

func TestOnlyWhatCouldDriveATerminalIsEscaped(t *testing.T) {
	got := string(message.AppendPrintable([]byte("> "), "{\t\"é ~\":\"\x7f\u009b\u202e\u2028😀\"}"))
	if want := `> { "é ~":"\u007f\u009b\u202e\u2028😀"}`; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}
