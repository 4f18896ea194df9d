package report

import (
	"fmt"
	"slices"
	"strings"

	"github.com/memroll/memroll/internal/app/eval"
	"github.com/memroll/memroll/internal/app/eval/diagnose"
	"github.com/memroll/memroll/internal/platform/progress"
)

// row is one row of an evaluation, on one dataset or on all.
type row struct {
	name    string
	summary *eval.Summary
	system  *eval.System
	*eval.Scores
}

func (r row) metric() string { return eval.MetricName(r.Headline.Metric) }

func evaluationsTab(folders []*folder) tab {
	t := tab{Name: "Evaluation"}
	var pooled []row
	var datasets []string
	var tables []table
	byDataset := map[string][]row{}
	for _, f := range folders {
		lead := ""
		if len(folders) > 1 {
			lead = f.name + ": "
		}
		if f.evaluation == nil {
			t.Notes = append(t.Notes, lead+"The evaluation is still going, or was stopped. It writes its results when it ends.")
			continue
		}
		s := &f.evaluation.Summary
		for _, name := range s.Order {
			system := s.Systems[name]
			if system.Failed > 0 {
				t.Notes = append(t.Notes, fmt.Sprintf("%s%s: %s failed, and no score includes them. The last error: %.500s",
					lead, name, progress.Count(system.Failed, "answer", "answers"), system.LastError))
			}
			if s.ByReward() {
				continue // the charts are of shares, so rewards have only their table
			}
			pooled = append(pooled, row{lead + name, s, system, &system.Scores})
			for _, d := range s.Datasets {
				if !slices.Contains(datasets, d.Name) {
					datasets = append(datasets, d.Name)
				}
				if scores := system.Datasets[d.Name]; scores != nil {
					byDataset[d.Name] = append(byDataset[d.Name], row{lead + name, s, system, scores})
				}
			}
		}
		if len(folders) == 1 {
			t.Tiles = evaluationTiles(s)
			if s.Command == "ablate" {
				t.Name = "Ablation"
			}
		}
		// These are the tables and notes of summary.md, so that the two cannot differ.
		for i, own := range s.Tables() {
			tables = append(tables, table{lead + own.Title, own.Cells, i > 0})
		}
		for _, note := range s.Notes() {
			t.Notes = append(t.Notes, lead+note)
		}
		about := [][]string{{"setting", "value"}, {"model", s.Model}, {"embedder", s.Embedder}, {"judge", s.Judge}, {"seed", fmt.Sprint(s.Seed)}}
		tables = append(tables, table{lead + "Settings", about, true})
	}
	scores := section{Title: "Scores"}
	for _, name := range datasets {
		scores.Charts = append(scores.Charts, headlineCharts(name, byDataset[name])...)
	}
	t.add(scores)
	t.add(section{Title: "Benefit against tax", Charts: []chart{
		pairedChart("Against each row's baseline", pooled, func(r row) (string, *eval.Comparison) { return r.system.Baseline, &r.Headline.Comparison }),
		pairedChart("Against the first checkpoint", pooled, func(r row) (string, *eval.Comparison) { return r.system.Reference, r.Headline.Versus }),
	}})
	t.add(section{Title: "Why answers were wrong", Charts: []chart{whyChart(pooled)}})
	t.add(section{Title: "Tables", Tables: tables})
	return t
}

func evaluationTiles(s *eval.Summary) (tiles []tile) {
	highest, questions, tasks := -1.0, 0, 0
	for _, name := range s.Order {
		if h := s.Systems[name].Headline; h.Value != nil && *h.Value > highest && !s.ByReward() {
			highest = *h.Value
			tiles = []tile{{"Highest score", fmt.Sprintf("%.1f%%", 100*highest), name + ", " + eval.MetricName(h.Metric)}}
		}
	}
	for _, d := range s.Datasets {
		questions, tasks = questions+d.Questions, tasks+d.Tasks
	}
	return append(tiles,
		tile{"Questions", progress.Short(int64(questions)), "in " + progress.Count(tasks, "task", "tasks") + ", played " + strings.TrimPrefix(progress.Count(s.Repeats, "once", "times"), "1 ")},
		tile{"Rows", fmt.Sprint(len(s.Order)), "on " + progress.Count(len(s.Datasets), "dataset", "datasets")})
}

// distinct joins what the rows say, each thing once.
func distinct(rows []row, say func(row) string) string {
	var said []string
	for _, r := range rows {
		if text := say(r); !slices.Contains(said, text) {
			said = append(said, text)
		}
	}
	return strings.Join(said, " or ")
}

func level(rows []row) string {
	return distinct(rows, func(r row) string { return fmt.Sprintf("%.0f%% interval", 100*r.summary.Level) })
}

// headlineCharts has a chart for each metric, since folders may differ in theirs.
func headlineCharts(dataset string, rows []row) (charts []chart) {
	for _, r := range rows {
		metric := r.metric()
		title := strings.ToUpper(metric[:1]) + metric[1:] + " on " + dataset
		at := slices.IndexFunc(charts, func(c chart) bool { return c.Title == title })
		if at < 0 {
			at = len(charts)
			charts = append(charts, chart{
				Title: title, Unit: "%", Top: 100, Wide: true, Parts: []key{{metric, 0}}, Whisker: level(rows), Caption: "Intervals are over tasks.",
			})
		}
		charts[at].Bars = append(charts[at].Bars, headlineBar(r.name, r.Headline))
	}
	return charts
}

func headlineBar(name string, h *eval.Headline) bar {
	if h.Value == nil {
		return bar{Name: name, Text: "nothing scored"}
	}
	b := bar{Name: name, Values: []float64{100 * *h.Value}, Text: fmt.Sprintf("%.1f", 100**h.Value)}
	if i := h.Interval; i != nil {
		b.Interval, b.Text = []float64{b.Values[0], 100 * i[0], 100 * i[1]}, fmt.Sprintf("%s [%.1f, %.1f]", b.Text, 100*i[0], 100*i[1])
	}
	return b
}

// pairedChart takes the title if the rows are not all compared with the same one.
func pairedChart(title string, rows []row, of func(row) (string, *eval.Comparison)) chart {
	c := chart{Unit: "% of paired answers", Wide: true, Parts: []key{{"benefit: scored only by this row", 0}, {"tax: scored only by the other", 1}}}
	var paired []row
	for _, r := range rows {
		if _, p := of(r); p != nil && p.Net != nil && p.Benefit != nil && p.Tax != nil && p.NetInterval != nil {
			i := []float64{100 * *p.Net, 100 * p.NetInterval[0], 100 * p.NetInterval[1]}
			c.Bars = append(c.Bars, bar{r.name, []float64{100 * *p.Benefit, -100 * *p.Tax}, i, fmt.Sprintf("%+.1f [%+.1f, %+.1f]", i[0], i[1], i[2])})
			paired = append(paired, r)
		}
	}
	against := func(r row) string { name, _ := of(r); return name }
	c.Title, c.Whisker = "Against "+distinct(paired, against), "net, with its "+level(paired)
	c.Caption = "Net is benefit minus tax, which is the difference in score. The metric is " + distinct(paired, row.metric) + ", over all datasets."
	if slices.ContainsFunc(paired, func(r row) bool { return against(r) != against(paired[0]) }) {
		c.Title = title
		for i, r := range paired {
			c.Bars[i].Name += " vs " + against(r)
		}
	}
	return c
}

func whyChart(rows []row) chart {
	c := chart{Title: "Wrong answers by cause", Unit: "% of all answers", Wide: true}
	for i, class := range diagnose.Classes() {
		c.Parts = append(c.Parts, key{strings.ReplaceAll(string(class), "_", " "), i})
	}
	rows = slices.DeleteFunc(slices.Clone(rows), func(r row) bool { return len(r.Why) == 0 || r.Scored == 0 })
	for _, r := range rows {
		b, wrong := bar{Name: r.name}, 0
		for _, class := range diagnose.Classes() {
			b.Values, wrong = append(b.Values, 100*per(r.Why[class], r.Scored)), wrong+r.Why[class]
		}
		b.Text = fmt.Sprintf("%d of %d", wrong, r.Scored)
		c.Bars = append(c.Bars, b)
	}
	c.Caption = "How far the needed fact got. Correct means " + distinct(rows, func(r row) string { return r.summary.Methods["accuracy"] }) +
		". Classes: " + distinct(rows, func(r row) string { return r.summary.Methods["why"] }) + "."
	return c
}
