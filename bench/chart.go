//go:build linux

package main

import (
	"bytes"
	"fmt"
	"html"
	"math"
	"slices"
)

// chart draws how many times better than its peer Callsign did each work. The scale
// is logarithmic and bars start at 1×, so a loss points left as far as an equal win
// points right.
func chart(rows []row) []byte {
	const (
		width, left, right, top, pitch = 900, 360, 770, 62, 24
		ink, faint, good, bad          = "#1f2328", "#d1d9e0", "#0969da", "#d1610a"
	)
	rows = slices.DeleteFunc(rows, func(r row) bool { return len(r.ratios) == 0 })
	low, high := -1.0, 1.0 // powers of two
	for _, r := range rows {
		for _, ratio := range append([]float64{r.target}, r.ratios...) {
			if ratio > 0 {
				power := math.Log2(r.advantage(ratio))
				low, high = min(low, math.Floor(power)), max(high, math.Ceil(power))
			}
		}
	}
	x := func(advantage float64) float64 {
		return left + (right-left)*(min(max(math.Log2(advantage), low), high)-low)/(high-low)
	}
	bottom := float64(top + pitch*len(rows))

	var svg bytes.Buffer
	text := func(x, y float64, anchor, words string) {
		fmt.Fprintf(&svg, "<text x=\"%.0f\" y=\"%.0f\" text-anchor=%q>%s</text>\n", x, y, anchor, html.EscapeString(words))
	}
	line := func(x1, y1, x2, y2 float64, color string, thickness int) {
		fmt.Fprintf(&svg, "<path d=\"M%.1f %.0fL%.1f %.0f\" stroke=%q stroke-width=\"%d\"/>\n", x1, y1, x2, y2, color, thickness)
	}
	fmt.Fprintf(&svg, `<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 %d %.0f" font-family="sans-serif" font-size="13" fill=%q>
<rect width="100%%" height="100%%" fill="#fff"/>
<text x="16" y="24" font-size="16" font-weight="bold">How many times better than the peer</text>
`, width, bottom+30, ink)
	text(16, 44, "start", "Faster, sooner or smaller. The thin line is the range of the rounds and the tick is the target. Orange misses it.")
	for power := low; power <= high; power++ {
		at := math.Exp2(power)
		line(x(at), top, x(at), bottom, faint, 1)
		text(x(at), bottom+18, "middle", digits(at)+"×")
	}
	for i, r := range rows {
		y, advantage, color := top+pitch*(float64(i)+0.5), r.advantage(median(r.ratios)), good
		if r.target > 0 && !r.met() {
			color = bad
		}
		text(left-12, y+4, "end", r.title)
		line(x(1), y, x(advantage), y, color, 14)
		line(x(r.advantage(slices.Min(r.ratios))), y, x(r.advantage(slices.Max(r.ratios))), y, ink, 1)
		if r.target > 0 {
			line(x(r.advantage(r.target)), y-10, x(r.advantage(r.target)), y+10, ink, 2)
		}
		text(right+14, y+4, "start", times(advantage)+" "+systems[r.peer].title)
	}
	line(x(1), top, x(1), bottom, ink, 1)
	svg.WriteString("</svg>\n")
	return svg.Bytes()
}
