package message

import (
	"bytes"

	"github.com/callsign-mq/callsign/internal/base/jsonscan"
	"github.com/callsign-mq/callsign/internal/base/limit"
)

// LinesBeforeFault returns how many lines into the message that text starts with its JSON
// goes wrong. That is zero if it does not, and also if the message is never closed, which
// shows only at the end of the text or at the next message.
func LinesBeforeFault(text []byte) int {
	offset, verdict := jsonscan.Check(jsonscan.View(text), limit.Nesting)
	if verdict != jsonscan.Malformed || offset == len(text) || offset > 0 && bytes.HasPrefix(text[offset-1:], []byte("\n{")) {
		return 0
	}
	return bytes.Count(text[:offset], []byte("\n"))
}
