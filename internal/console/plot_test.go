package console

import (
	"math"
	"strconv"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"
)

// readTick is the number that a reader takes a label for.
func readTick(label string) (float64, error) {
	return strconv.ParseFloat(strings.NewReplacer("k", "e3", "M", "e6", "B", "e9", "T", "e12").Replace(label), 64)
}

func TestAPlotCanBeReadOffItsAxes(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		m := rapid.SampledFrom([]measure{counting("Tokens"), spending}).Draw(t, "measure")
		last, n := time.Date(2026, 3, 2, 12, 0, 0, 0, time.UTC), rapid.IntRange(1, 90).Draw(t, "days")
		most := int64(math.Pow10(rapid.IntRange(0, 12).Draw(t, "magnitude")))
		values, drawn, peak := map[string]float64{}, []float64(nil), 0.0
		for i := range n {
			v := float64(rapid.Int64Range(0, most).Draw(t, "value")) * math.Pow10(m.finest)
			if values[last.AddDate(0, 0, i+1-n).Format(time.DateOnly)] = v; v > 0 {
				drawn, peak = append(drawn, v), max(peak, v)
			}
		}
		p := plotDays(m, values, last, n)

		top, _ := readTick(p.Levels[len(p.Levels)-1].Text)
		if len(p.Levels) > maxSteps+1 || top*(1+1e-9) < peak || peak > 0 && top > 2*peak {
			t.Fatalf("the axis %v does not suit a peak of %v", p.Levels, peak)
		}
		for _, l := range p.Levels {
			if v, err := readTick(l.Text); err != nil || len(l.Text) > 7 || math.Abs(plotHeight-l.At-v/top*plotHeight) > 0.51 {
				t.Fatalf("label %v is unreadable or misplaced in %v", l, p.Levels)
			}
		}
		if len(p.Bars) != len(drawn) {
			t.Fatalf("%d bars for %d values", len(p.Bars), len(drawn))
		}
		edge := 0.0
		for i, b := range p.Bars {
			if b.X < edge || b.X+b.Width > 100 || b.Y < 0 || b.Y+b.Height != plotHeight || b.Height < 2 || math.Abs(b.Height-drawn[i]/top*plotHeight) > 2 {
				t.Fatalf("bar %+v is wrong for %v of %v", b, drawn[i], top)
			}
			edge = b.X + b.Width
		}
		if len(p.Days) > maxDayLabels || p.Days[len(p.Days)-1].Text != "Mar 2" {
			t.Fatalf("day labels: %v", p.Days)
		}
		for i := 1; i < len(p.Days); i++ {
			if p.Days[i].At-p.Days[i-1].At < 100.0/maxDayLabels-0.02 {
				t.Fatalf("day labels crowd: %v", p.Days)
			}
		}
	})
}
