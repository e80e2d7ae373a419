package console

import (
	"fmt"
	"math"
	"slices"
	"strconv"
	"time"
)

// A plot's heights are in pixels and its widths in percent, so that it fills any screen and its text keeps its size.
const (
	plotHeight = 160
	// maxSteps and maxDayLabels are what fits on a phone.
	maxSteps, maxDayLabels = 4, 4
)

// scale is an axis from zero, in equal steps of 1, 2 or 5 times a power of ten.
type scale struct {
	step  float64
	steps int
}

// scaleFor returns the tightest scale that holds peak, with no step finer than the power of ten `finest`.
func scaleFor(peak float64, finest int) scale {
	for exp := finest; ; exp++ {
		for _, factor := range []float64{1, 2, 5} {
			// Parsed, since a product such as 5 * 0.01 need not be the number that its label says.
			step, _ := strconv.ParseFloat(fmt.Sprintf("%ge%d", factor, exp), 64)
			for steps := 1; steps <= maxSteps; steps++ {
				if s := (scale{step, steps}); s.top() >= peak {
					return s
				}
			}
		}
	}
}

func (s scale) top() float64 { return s.step * float64(s.steps) }

// height is how tall a value is drawn. Nothing above zero is too small to see.
func (s scale) height(v float64) float64 {
	if v <= 0 {
		return 0
	}
	return max(2, math.Round(v/s.top()*plotHeight))
}

// labelled picks which of n days get a label: evenly spaced, and always the last.
func labelled(n int) (days []int) {
	every := (n + maxDayLabels - 1) / maxDayLabels
	for i := n - 1; i >= 0; i -= every {
		days = append(days, i)
	}
	slices.Reverse(days)
	return days
}

// measure is what a plot counts.
type measure struct {
	name string
	// finest is the power of ten of the smallest step.
	finest int
	// exact spells a value, and tick one on an axis with that step.
	exact func(v float64) string
	tick  func(v, step float64) string
}

func counting(name string) measure {
	return measure{name, 0, func(v float64) string { return number(int64(v)) }, func(v, _ float64) string {
		for i, suffix := range []string{"T", "B", "M", "k"} {
			if unit := math.Pow10(12 - 3*i); v >= unit {
				return strconv.FormatFloat(v/unit, 'f', -1, 64) + suffix
			}
		}
		return strconv.FormatFloat(v, 'f', 0, 64)
	}}
}

var spending = measure{"Cost", -4, amount, func(v, step float64) string {
	if step >= 1 {
		return counting("").tick(v, step)
	}
	return strconv.FormatFloat(v, 'f', max(2, int(math.Ceil(-math.Log10(step)-1e-9))), 64)
}}

// plot is a bar for each day, ready to draw.
type plot struct {
	Measure, Summary string
	Height           int
	Bars             []plotBar
	Levels, Days     []plotLabel
}

type plotBar struct {
	Day, Value          string
	X, Width, Y, Height float64
}

type plotLabel struct {
	At   float64
	Text string
}

// plotDays draws the n UTC days that end with last. The values are by date, and a day without one is zero.
func plotDays(m measure, values map[string]float64, last time.Time, n int) plot {
	day := func(i int) time.Time { return last.UTC().AddDate(0, 0, i+1-n) }
	value := func(i int) float64 { return values[day(i).Format(time.DateOnly)] }
	name := func(i int) string { return day(i).Format("Jan 2") }
	peak, total := 0, 0.0
	for i := range n {
		if total += value(i); value(i) >= value(peak) {
			peak = i
		}
	}
	p := plot{Measure: m.name, Height: plotHeight, Summary: fmt.Sprintf("%s by day, %s to %s: %s in all", m.name, name(0), name(n-1), m.exact(total))}
	if total > 0 {
		p.Summary += fmt.Sprintf(", and most on %s with %s", name(peak), m.exact(value(peak)))
	}
	s, slot := scaleFor(value(peak), m.finest), 100/float64(n)
	percent := func(slots float64) float64 { return math.Round(slots*slot*100) / 100 }
	for i := range n {
		if h := s.height(value(i)); h > 0 {
			p.Bars = append(p.Bars, plotBar{name(i), m.exact(value(i)), percent(float64(i) + 0.15), percent(0.7), plotHeight - h, h})
		}
	}
	for i := range s.steps + 1 {
		v := s.step * float64(i)
		p.Levels = append(p.Levels, plotLabel{plotHeight - s.height(v), m.tick(v, s.step)})
	}
	for _, i := range labelled(n) {
		p.Days = append(p.Days, plotLabel{percent(float64(i) + 0.5), name(i)})
	}
	return p
}
