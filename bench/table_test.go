package bench

import (
	"flag"
	"fmt"
	"math"
	"regexp"
	"runtime"
	"slices"
	"strconv"
	"strings"
)

var (
	rounds = flag.Int("rounds", 5, "how often each entrant is measured")
	quick  = flag.Bool("quick", false, "leave out the peers that no headline ratio needs")
	only   = flag.String("only", "", "measure only the entrants whose name matches this `pattern`")
)

// row is an entrant's figures: a column each, with a value from each round.
type row struct {
	name    string
	measure func() []float64
	columns [][]float64
}

func single(name string, measure func() float64) *row {
	return &row{name: name, measure: func() []float64 { return []float64{measure()} }}
}

func (r *row) median(column int) float64 { return median(r.columns[column]) }

func median(values []float64) float64 {
	values = slices.Sorted(slices.Values(values))
	return (values[(len(values)-1)/2] + values[len(values)/2]) / 2
}

// alternate measures each row once a round, beginning with another each time.
func alternate(rows ...*row) []*row {
	wanted := regexp.MustCompile(*only)
	rows = slices.DeleteFunc(rows, func(r *row) bool { return !wanted.MatchString(r.name) })
	for round := range *rounds {
		for i := range rows {
			r := rows[(i+round)%len(rows)]
			runtime.GC()
			for column, value := range r.measure() {
				if round == 0 {
					r.columns = append(r.columns, nil)
				}
				r.columns[column] = append(r.columns[column], value)
			}
		}
	}
	return rows
}

// show prints Markdown rows: each column's median and range, and then the first row's first median over this row's.
func show(title string, rows []*row) {
	fmt.Println()
	for i, r := range rows {
		cells := []string{title, r.name}
		for column, values := range r.columns {
			cells = append(cells, fmt.Sprintf("%s (%s–%s)",
				figure(r.median(column)), figure(slices.Min(values)), figure(slices.Max(values))))
		}
		if cells = append(cells, ""); i > 0 {
			cells[0], cells[len(cells)-1] = "", fmt.Sprintf("%.2f", rows[0].median(0)/r.median(0))
		}
		fmt.Println("|", strings.Join(cells, " | "), "|")
	}
}

// figure rounds to three digits.
func figure(value float64) string {
	rounded, _ := strconv.ParseFloat(strconv.FormatFloat(value, 'g', 3, 64), 64)
	text := strconv.FormatFloat(rounded, 'f', -1, 64)
	for at := len(text) - 3; math.Abs(rounded) >= 1000 && at > 0; at -= 3 {
		text = text[:at] + "," + text[at:]
	}
	return text
}
