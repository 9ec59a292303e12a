//go:build linux

package main

import (
	"fmt"
	"io"
	"math"
	"slices"
	"strconv"
	"strings"
	"text/tabwriter"

	"github.com/dustin/go-humanize"
)

// A unit says how to show a figure, and which way is better.
type unit int

const (
	perSecond unit = iota // more is better; of the others, less
	seconds
	byteSize
)

func (u unit) format(v float64) string {
	switch u {
	case perSecond:
		v, prefix := humanize.ComputeSI(significant(max(v, 1)))
		return digits(v) + prefix + "/s"
	case seconds:
		v, prefix := humanize.ComputeSI(significant(v))
		return digits(v) + " " + prefix + "s"
	default:
		return humanize.IBytes(uint64(max(v, 0)))
	}
}

// formatCPU shows the CPU seconds of the server and of the load.
func formatCPU(server, load float64) string {
	const micro = 1e6
	short := func(v float64) string {
		v, _ = strconv.ParseFloat(strconv.FormatFloat(v*micro, 'e', 1, 64), 64)
		return strconv.FormatFloat(v, 'f', -1, 64)
	}
	return short(server) + " + " + short(load) + " µs"
}

// significant rounds to three digits.
func significant(v float64) float64 {
	v, _ = strconv.ParseFloat(strconv.FormatFloat(v, 'e', 2, 64), 64)
	return v
}

func digits(v float64) string { return strconv.FormatFloat(significant(v), 'f', -1, 64) }

func times(ratio float64) string {
	switch {
	case ratio < 1:
		return strconv.FormatFloat(ratio, 'g', 2, 64) + "×"
	case ratio < 2:
		return strconv.FormatFloat(ratio, 'f', 2, 64) + "×"
	}
	return strconv.FormatFloat(ratio, 'f', 1, 64) + "×"
}

// A row is one figure of every system.
type row struct {
	work string
	figure
	medians map[string]float64 // by system
	cpu     map[string]string  // for each thing that a rate counts, by system
	peer    string             // empty if there is none to compare with
	ratios  []float64          // of Callsign to that peer, one for each round
}

func median(values []float64) float64 {
	sorted := slices.Sorted(slices.Values(values))
	return (sorted[(len(sorted)-1)/2] + sorted[len(sorted)/2]) / 2
}

// rows returns the figures of a suite that the report has.
func (rep report) rows(suite string) (rows []row) {
	for _, w := range allWorks() {
		for _, f := range w.figures {
			if r := rep.row(w.name, f); w.suite == suite && len(r.medians) > 0 {
				rows = append(rows, r)
			}
		}
	}
	return rows
}

// values returns one figure of each round that has it.
func (rep report) values(work, system, key string) (values []float64) {
	for _, r := range rep.Results {
		if v, ok := r.Figures[key]; ok && r.Work == work && r.System == system {
			values = append(values, v)
		}
	}
	return values
}

func (rep report) row(work string, f figure) row {
	r := row{work: work, figure: f, medians: map[string]float64{}, cpu: map[string]string{}}
	type turn struct {
		system string
		round  int
	}
	values, byTurn := map[string][]float64{}, map[turn]float64{}
	for _, result := range rep.Results {
		if v, ok := result.Figures[f.key]; ok && result.Work == work {
			values[result.System], byTurn[turn{result.System, result.Round}] = append(values[result.System], v), v
		}
	}
	for system, all := range values {
		r.medians[system] = median(all)
		if server := rep.values(work, system, f.key+serverCPU); len(server) > 0 {
			r.cpu[system] = formatCPU(median(server), median(rep.values(work, system, f.key+loadCPU)))
		}
	}
	for system, v := range r.medians {
		if f.comparesWith(system) && (r.peer == "" || (v > r.medians[r.peer]) == (f.unit == perSecond)) {
			r.peer = system
		}
	}
	for at, v := range byTurn {
		if peer := byTurn[turn{r.peer, at.round}]; at.system == "callsign" && peer > 0 {
			r.ratios = append(r.ratios, v/peer)
		}
	}
	return r
}

// advantage turns a ratio into how many times better Callsign is.
func (r row) advantage(ratio float64) float64 {
	if r.unit == perSecond {
		return ratio
	}
	return 1 / math.Max(ratio, 1e-9)
}

func (r row) met() bool { return r.advantage(median(r.ratios)) >= r.advantage(r.target) }

func (r row) value(system string) string {
	v, ok := r.medians[system]
	switch {
	case !ok:
		return ""
	case r.cpu[system] != "":
		return r.unit.format(v) + " (" + r.cpu[system] + ")"
	}
	return r.unit.format(v)
}

func (r row) ratio() string {
	if len(r.ratios) == 0 {
		return ""
	}
	text := times(median(r.ratios)) + " " + systems[r.peer].title
	if len(r.ratios) > 1 {
		text += fmt.Sprintf(" (%s–%s)", strings.TrimSuffix(times(slices.Min(r.ratios)), "×"), strings.TrimSuffix(times(slices.Max(r.ratios)), "×"))
	}
	return text
}

const missed = "MISSED"

func (r row) verdict() string {
	if r.target == 0 {
		return ""
	}
	text := "≥ " + digits(r.target) + "×"
	if r.unit != perSecond {
		text = "≤ " + digits(r.target) + "×"
	}
	switch {
	case len(r.ratios) == 0:
		return text
	case r.met():
		return text + ": met"
	}
	return text + ": " + missed
}

// A table is a heading and its rows.
type table [][]string

// withoutEmptyColumns drops the columns that have only a heading.
func (t table) withoutEmptyColumns() table {
	for column := len(t[0]) - 1; column >= 0; column-- {
		if !slices.ContainsFunc(t[1:], func(cells []string) bool { return cells[column] != "" }) {
			for i := range t {
				t[i] = slices.Delete(t[i], column, column+1)
			}
		}
	}
	return t
}

func (rep report) comparison(suite string) table {
	t := table{{"Work"}}
	for _, system := range systemOrder {
		t[0] = append(t[0], systems[system].title)
	}
	t[0] = append(t[0], "Ratio (range)", "Target")
	for _, r := range rep.rows(suite) {
		cells := []string{r.title}
		for _, system := range systemOrder {
			cells = append(cells, r.value(system))
		}
		t = append(t, append(cells, r.ratio(), r.verdict()))
	}
	return t.withoutEmptyColumns()
}

// latencies has a work's three quantiles in one cell.
func (rep report) latencies() table {
	t := table{{"Publish to delivery in ms: p50 / p99 / p99.9"}}
	for _, system := range systemOrder {
		t[0] = append(t[0], systems[system].title)
	}
	for quantiles := range slices.Chunk(rep.rows("latency"), 3) {
		cells := []string{quantiles[0].title}
		for _, system := range systemOrder {
			var values []string
			for _, r := range quantiles {
				if v, ok := r.medians[system]; ok {
					values = append(values, strconv.FormatFloat(v*1000, 'f', 2, 64))
				}
			}
			cells = append(cells, strings.Join(values, " / "))
		}
		t = append(t, cells)
	}
	return t.withoutEmptyColumns()
}

// noisyCores is the use of the CPU by others above which a trial should be repeated.
const noisyCores = 0.3

// remarks say what was left out or disturbed.
func (rep report) remarks() []string {
	noisy := 0
	for _, r := range rep.Results {
		if r.OtherCores > noisyCores {
			noisy++
		}
	}
	if noisy == 0 {
		return rep.Notes
	}
	return append(slices.Clip(rep.Notes), fmt.Sprintf("Other processes used more than %v cores during %d of %d trials", noisyCores, noisy, len(rep.Results)))
}

// A section is the table of one suite.
type section struct {
	suite string
	table
}

func (rep report) sections() []section {
	all := []section{
		{"peers", rep.comparison("peers")}, {"waiting", rep.comparison("waiting")}, {"cluster", rep.comparison("cluster")},
		{"mqtt", rep.comparison("mqtt")}, {"pools", rep.comparison("pools")},
		{"latency", rep.latencies()},
		{"features", rep.features()}, {"bystander", rep.bystander()}, {"views", rep.views()}, {"fleet", rep.fleet()},
	}
	return slices.DeleteFunc(all, func(s section) bool { return len(s.table) == 1 })
}

func (rep report) print(w io.Writer) {
	for _, s := range rep.sections() {
		fmt.Fprintln(w)
		s.print(w)
	}
	for _, remark := range rep.remarks() {
		fmt.Fprintln(w, remark)
	}
}

func (t table) print(w io.Writer) {
	columns := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	for _, cells := range t {
		fmt.Fprintln(columns, strings.Join(cells, "\t"))
	}
	columns.Flush()
}

func printWorks(w io.Writer) {
	t := table{{"Suite", "Work", "Measures"}}
	for _, work := range allWorks() {
		t = append(t, []string{work.suite, work.name, work.figures[0].title})
	}
	t.print(w)
}
