package admin

import (
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/asyncgen/asyncgen/internal/report"
)

// The chart is drawn in a box of 100 by 100, and has room for at least minSamples.
const minSamples = 10

type chart struct {
	Series []series
	// Top and Middle label the rates, and Span the time. Over is the time of which the latest rates are the mean.
	Top, Middle, Span, Over string
	Empty                   bool
}

type series struct {
	Name string
	// Line and Area are the points of SVG shapes.
	Line, Area string
	// Now is the latest rate.
	Now string
}

// clusterChart gives the sample that is under way the rate of the last two, since its counts arrive late.
func clusterChart(p report.Period) chart {
	// A service that has just begun gets a shorter chart.
	first := slices.IndexFunc(p.History, func(s report.Sample) bool { return s.Activity != report.Activity{} })
	history := slices.Clone(p.History[min(max(0, first-1), len(p.History)-minSamples):])
	last, before := &history[len(history)-1], history[len(history)-2]
	last.Add(before.Activity)
	last.From = before.From
	return newChart(history)
}

func newChart(history []report.Sample) chart {
	names := []string{"sent", "finished", "failed"}
	rates, peak := make([][]float64, len(names)), 0.0
	for _, s := range history {
		for i, n := range countsOf(s) {
			rate := float64(n) / s.To.Sub(s.From).Seconds()
			rates[i], peak = append(rates[i], rate), max(peak, rate)
		}
	}
	if peak == 0 {
		return chart{Empty: true}
	}
	slots, top := max(len(history), minSamples), roundUp(peak)
	last := history[len(history)-1]
	from := last.To.Add(-history[0].To.Sub(history[0].From) * time.Duration(slots))
	c := chart{Top: number(top), Middle: number(top / 2), Span: report.Relative(from, last.To)}
	c.Over = report.Duration(last.To.Sub(last.From))
	x := func(sample int) float64 { return 100 * float64(slots-len(history)+sample) / float64(slots-1) }
	for i, name := range names {
		var line strings.Builder
		for sample, rate := range rates[i] {
			fmt.Fprintf(&line, "%.2f,%.2f ", x(sample), 100-100*rate/top)
		}
		area := fmt.Sprintf("%.2f,100 %s100,100", x(0), line.String())
		c.Series = append(c.Series, series{
			Name: name,
			Line: line.String(),
			Area: area,
			Now:  report.Rate(countsOf(last)[i], last.To.Sub(last.From).Seconds()),
		})
	}
	return c
}

func countsOf(s report.Sample) []int { return []int{s.Sent, s.Finished(), s.Failed} }

// roundUp returns the next 1, 2 or 5 times a power of ten.
func roundUp(n float64) float64 {
	unit := math.Pow(10, math.Floor(math.Log10(n)))
	for _, step := range []float64{1, 2, 5} {
		if n <= step*unit {
			return step * unit
		}
	}
	return 10 * unit
}

func number(n float64) string {
	// It keeps three digits, or all of a whole number.
	unit := math.Pow(10, max(0, min(6, 2-math.Floor(math.Log10(n)))))
	return strconv.FormatFloat(math.Round(unit*n)/unit, 'f', -1, 64)
}
