package cli

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"strconv"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/rivo/uniseg"
)

// A table lines up cells, which must be safe for a terminal: see shown.
type table struct {
	rows  [][]string
	right []bool
}

// newTable takes the columns' titles. One that starts with > is aligned right.
func newTable(titles ...string) *table {
	t := &table{rows: [][]string{titles}, right: make([]bool, len(titles))}
	for i := range titles {
		titles[i], t.right[i] = strings.CutPrefix(titles[i], ">")
	}
	return t
}

// newFacts returns a table of labels and values, without titles.
func newFacts() *table { return &table{right: make([]bool, 2)} }

func (t *table) add(cells ...string) { t.rows = append(t.rows, cells) }

func (t *table) print(w io.Writer) error {
	// One very long cell pushes its own row along, and not every other.
	const widest = 60
	// Only a cell's start is measured, since a message can have a megabyte.
	width := func(cell string) int { return uniseg.StringWidth(cell[:min(len(cell), 1<<10)]) }
	widths := make([]int, len(t.right))
	for _, row := range t.rows {
		for i, cell := range row {
			widths[i] = max(widths[i], min(widest, width(cell)))
		}
	}
	var text []byte
	for _, row := range t.rows {
		for i, cell := range row {
			if cell == "" {
				cell = "-"
			}
			if pad := strings.Repeat(" ", max(0, widths[i]-width(cell))); t.right[i] {
				text = append(text, pad+cell+"  "...)
			} else {
				text = append(text, cell+pad+"  "...)
			}
		}
		text = append(bytes.TrimRight(text, " "), '\n')
	}
	_, err := w.Write(text)
	return err
}

// printSections prints tables, with a blank line between them. It leaves out those
// that have only their titles.
func printSections(w io.Writer, first *table, others ...*table) error {
	err := first.print(w)
	for _, t := range others {
		if err == nil && len(t.rows) > 1 {
			fmt.Fprintln(w)
			err = t.print(w)
		}
	}
	return err
}

// shown returns a client's text as it is or, if that could mislead the reader or
// drive the terminal, in quotes with escapes.
func shown(text string) string {
	if strings.HasPrefix(text, `"`) || text != strings.TrimSpace(text) || strings.ContainsFunc(text, func(r rune) bool { return !strconv.IsPrint(r) }) {
		return strconv.Quote(text)
	}
	return text
}

// shownJSON returns a message or a matcher as one safe line with the same meaning.
func shownJSON(text string) string {
	return strings.TrimSpace(string(appendTerminalLine(nil, []byte(text))))
}

func printJSON[T any](w io.Writer, value T) error {
	var text bytes.Buffer
	out := json.NewEncoder(&text)
	out.SetIndent("", "  ")
	out.SetEscapeHTML(false)
	if err := out.Encode(value); err != nil {
		return err
	}
	var safe []byte
	for line := range bytes.Lines(text.Bytes()) {
		safe = appendTerminalLine(safe, line[:len(line)-1])
	}
	_, err := w.Write(safe)
	return err
}

func number[N int | uint64 | float64](n N) string { return humanize.Comma(int64(n)) }

func perSecond(rate float64) string {
	if rate > 0 && rate < 10 {
		return strconv.FormatFloat(rate, 'f', 1, 64)
	}
	return number(rate)
}

// span returns a duration in its two largest units.
func span(d time.Duration) string {
	switch s := int(max(0, d).Seconds()); {
	case s < 60:
		return fmt.Sprintf("%ds", s)
	case s < 3600:
		return fmt.Sprintf("%dm%02ds", s/60, s%60)
	case s < 86400:
		return fmt.Sprintf("%dh%02dm", s/3600, s/60%60)
	default:
		return fmt.Sprintf("%dd%02dh", s/86400, s/3600%24)
	}
}

func clockTime(t time.Time) string { return t.Local().Format(time.DateTime) }
