package bench

import (
	"flag"
	"fmt"
	"html"
	"os"
	"strings"
	"testing"
)

var chartFile = flag.String("chart", "", "draw the main workload in this SVG `file`")

type group struct {
	title string
	rows  []*row
}

// drawChart scales each group to its own fastest entrant.
func drawChart(t testing.TB, groups []group) {
	const left, width, line = 250, 380, 22
	var body strings.Builder
	y := 8
	for _, g := range groups {
		top := 0.0
		for _, r := range g.rows {
			top = max(top, r.median(0))
		}
		y += line
		fmt.Fprintf(&body, "<text x=\"16\" y=\"%d\" font-weight=\"bold\">%s, commands a second</text>\n",
			y, html.EscapeString(g.title))
		for i, r := range g.rows {
			y += line
			length, fill := width*r.median(0)/top, "#9aa4b8"
			if i == 0 {
				fill = "#3559e0"
			}
			fmt.Fprintf(&body, `<text x="%d" y="%d" text-anchor="end">%s</text>`, left-8, y, html.EscapeString(r.name))
			fmt.Fprintf(&body, `<rect x="%d" y="%d" width="%.0f" height="16" rx="2" fill="%s"/>`,
				left, y-13, length, fill)
			fmt.Fprintf(&body, "<text x=\"%.0f\" y=\"%d\">%s</text>\n", left+length+6, y, figure(r.median(0)))
		}
		y += line / 2
	}
	const frame = `<svg xmlns="http://www.w3.org/2000/svg" width="720" height="%d" ` +
		`font-family="sans-serif" font-size="13" fill="#171c28">
<rect width="100%%" height="100%%" rx="8" fill="#fff"/>
%s</svg>
`
	must(t, os.WriteFile(*chartFile, fmt.Appendf(nil, frame, y+8, body.String()), 0o600))
}
