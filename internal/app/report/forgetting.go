package report

import "github.com/memroll/memroll/internal/app/eval"

// forgettingCharts has one for each rate, with no bars if no task labels a withdrawn value.
func forgettingCharts(rows []row) []chart {
	var charts []chart
	for _, title := range []string{"Withdrawn values kept in memory", "Withdrawn values said in an answer", "Accuracy on what should be kept"} {
		charts = append(charts, chart{Title: title, Unit: "%", Top: 100, Wide: true, Parts: []key{{"share", 0}}, Whisker: level(rows)})
	}
	charts[0].Caption = "Lower is better. A negation counts as kept, and a paraphrase is not seen."
	charts[2].Caption = "A system that stores nothing forgets perfectly, and fails here."
	for _, r := range rows {
		f := r.Forgetting
		if f == nil {
			continue
		}
		for i, rate := range []eval.Rate{f.Kept, f.Said, f.OtherAccuracy} {
			r.Scores = &eval.Scores{Headline: &eval.Headline{Value: rate.Value, Interval: rate.Interval, Seeds: rate.Seeds}}
			b := headlineBar(r)
			if rate.Value == nil {
				b.Text = "not measured"
			}
			charts[i].Bars = append(charts[i].Bars, b)
		}
	}
	return charts
}
