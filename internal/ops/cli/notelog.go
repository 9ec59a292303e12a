package cli

import (
	"context"
	"log/slog"
	"strings"

	"github.com/callsign-mq/callsign/internal/base/message"
)

// A noteHandler prints the client's warnings as notes. The client makes no groups.
type noteHandler struct {
	notes *console
	attrs string
}

func (noteHandler) Enabled(_ context.Context, level slog.Level) bool { return level >= slog.LevelWarn }

func (h noteHandler) Handle(_ context.Context, r slog.Record) error {
	var text strings.Builder
	text.WriteString(r.Message + h.attrs)
	r.Attrs(func(a slog.Attr) bool {
		text.WriteString(" " + a.String())
		return true
	})
	h.notes.notef("warning: %s", message.AppendPrintable(nil, text.String()))
	return nil
}

func (h noteHandler) WithAttrs(attrs []slog.Attr) slog.Handler {
	for _, a := range attrs {
		h.attrs += " " + a.String()
	}
	return h
}

func (h noteHandler) WithGroup(string) slog.Handler { return h }
