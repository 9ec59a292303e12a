//go:build linux

package main

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
)

// chartFile is where the chart goes, seen from the page.
const chartFile = "images/performance.svg"

// writePage draws the chart, and fills the parts of a Markdown page that lie between
// <!-- begin SUITE --> and <!-- end SUITE -->, from the reports in the given files.
func writePage(path string, files []string) error {
	data, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	page, all := string(data), report{}
	for _, file := range files {
		rep, err := readReport(file)
		if err != nil {
			return err
		}
		for _, s := range rep.sections() {
			part := regexp.MustCompile(`(?s)(<!-- begin ` + s.suite + ` -->\n).*(<!-- end ` + s.suite + ` -->)`)
			at := part.FindStringSubmatchIndex(page)
			if at == nil {
				return fmt.Errorf("%s has no <!-- begin %s --> and <!-- end %[2]s -->", path, s.suite)
			}
			page = page[:at[3]] + s.markdown() + "\n" + rep.provenance() + page[at[4]:]
		}
		all.Results = append(all.Results, rep.Results...)
	}
	if rows := all.rows("peers"); len(rows) > 0 {
		rows = slices.Concat(rows, all.rows("waiting"), all.rows("cluster"))
		if err := os.WriteFile(filepath.Join(filepath.Dir(path), chartFile), chart(rows), 0o644); err != nil {
			return err
		}
	}
	return os.WriteFile(path, []byte(page), 0o644)
}

func readReport(file string) (rep report, err error) {
	data, err := os.ReadFile(file)
	if err == nil {
		err = json.Unmarshal(data, &rep)
	}
	if err != nil {
		return rep, fmt.Errorf("read the report %s: %w", file, err)
	}
	return rep, nil
}

func (t table) markdown() string {
	var text strings.Builder
	for i, cells := range t {
		fmt.Fprintf(&text, "| %s |\n", strings.Join(cells, " | "))
		if i == 0 {
			fmt.Fprintf(&text, "%s|\n", strings.Repeat("|---", len(cells)))
		}
	}
	return strings.ReplaceAll(text.String(), missed, "**missed**")
}

// provenance says how the figures came about, and what was amiss.
func (rep report) provenance() string {
	var peers []string
	rounds := 0
	for _, r := range rep.Results {
		if peer := systems[r.System].title + " " + r.Version; r.System != "callsign" && !slices.Contains(peers, peer) {
			peers = append(peers, peer)
		}
		rounds = max(rounds, r.Round)
	}
	text := fmt.Sprintf("`%s`, on %s: ", rep.Command, rep.Date)
	if rounds > 1 {
		text += fmt.Sprintf("medians of up to %d rounds", rounds)
	} else {
		text += "one round"
	}
	text += ".\n" + rep.Machine + ".\n"
	if len(peers) > 0 {
		text += strings.Join(peers, ", ") + ".\n"
	}
	for _, remark := range rep.remarks() {
		line, _, _ := strings.Cut(remark, "\n")
		text += line + ".\n"
	}
	return text
}
