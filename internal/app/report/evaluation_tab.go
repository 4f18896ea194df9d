package report

import (
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/samber/lo"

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
			tables = append(tables, table{lead + own.Title, own.Cells, i > 0 && (s.Seeds == 0 || i > 1)})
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
	t.add(section{Title: "Forgetting", Charts: forgettingCharts(pooled)})
	byReward, byAnswers := lo.FilterReject(pooled, func(r row, _ int) bool { return r.Headline.ByReward() })
	t.add(section{Title: "Benefit against tax", Charts: pairedCharts(byAnswers)})
	t.add(section{Title: "Differences in reward", Charts: pairedCharts(byReward)})
	t.add(section{Title: "Why answers were wrong", Charts: []chart{whyChart(pooled)}})
	t.add(section{Title: "Tables", Tables: tables})
	return t
}

func evaluationTiles(s *eval.Summary) (tiles []tile) {
	highest, questions, tasks := math.Inf(-1), 0, 0
	for _, name := range s.Order {
		if h := s.Systems[name].Headline; h.Value != nil && *h.Value > highest {
			highest = *h.Value
			tiles = []tile{{"Highest score", fmt.Sprintf("%.1f%%", 100*highest), name + ", " + eval.MetricName(h.Metric)}}
			if h.ByReward() {
				tiles = []tile{{"Highest reward", fmt.Sprintf("%.3f", highest), name}}
			}
		}
	}
	for _, d := range s.Datasets {
		questions, tasks = questions+d.Questions, tasks+d.Tasks
	}
	played := "played " + strings.TrimPrefix(progress.Count(s.Repeats, "once", "times"), "1 ")
	if s.Seeds > 0 {
		played += " under each seed"
	}
	if s.ByReward() {
		tiles = append(tiles, tile{"Tasks", progress.Short(int64(tasks)), played})
	} else {
		tiles = append(tiles, tile{"Questions", progress.Short(int64(questions)), "in " + progress.Count(tasks, "task", "tasks") + ", " + played})
	}
	if s.Seeds > 0 {
		tiles = append(tiles, tile{"Seeds", fmt.Sprint(s.Seeds), "which change " + s.Methods["seeds"]})
	}
	return append(tiles, tile{"Rows", fmt.Sprint(len(s.Order)), "on " + progress.Count(len(s.Datasets), "dataset", "datasets")})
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
		c := &charts[at]
		if r.Headline.ByReward() {
			c.Unit, c.Top = "mean reward of an episode", 0
		}
		if r.Headline.Seeds != nil {
			c.Caption = "Intervals are over tasks. The ticks are the seeds, and ± is their standard deviation."
		}
		c.Bars = append(c.Bars, headlineBar(r))
	}
	return charts
}

// format returns how a row's scores are written: shares as percentages, and rewards as they are.
func (r row) format() (decimals int, scale float64) {
	if r.Headline.ByReward() {
		return 3, 1
	}
	return 1, 100
}

func scaled(scale float64, values ...float64) []float64 {
	return lo.Map(values, func(v float64, _ int) float64 { return scale * v })
}

func headlineBar(r row) bar {
	h := r.Headline
	if h.Value == nil {
		return bar{Name: r.name, Text: "nothing scored"}
	}
	decimals, scale := r.format()
	b := bar{Name: r.name, Values: scaled(scale, *h.Value)}
	b.Text = fmt.Sprintf("%.*f", decimals, b.Values[0])
	if i := h.Interval; i != nil {
		b.Interval = scaled(scale, *h.Value, i[0], i[1])
		b.Text += fmt.Sprintf(" [%.*f, %.*f]", decimals, b.Interval[1], decimals, b.Interval[2])
	}
	if h.Seeds != nil {
		b.Seeds, b.Text = scaled(scale, h.Seeds.Known()...), h.Seeds.Text(decimals, scale)+", n = "+h.Seeds.Counted(r.summary.Seeds)
	}
	return b
}

func pairedCharts(rows []row) []chart {
	return []chart{
		pairedChart("Against each row's baseline", rows, func(r row) (string, *eval.Comparison) { return r.system.Baseline, &r.Headline.Comparison }),
		pairedChart("Against the first checkpoint", rows, func(r row) (string, *eval.Comparison) { return r.system.Reference, r.Headline.Versus }),
	}
}

// pairedChart takes the title if the rows are not all compared with the same one.
// They are all scored by rewards, or all by answers.
func pairedChart(title string, rows []row, of func(row) (string, *eval.Comparison)) chart {
	c := chart{Unit: "% of paired answers", Wide: true, Parts: []key{{"benefit: scored only by this row", 0}, {"tax: scored only by the other", 1}}}
	var paired []row
	for _, r := range rows {
		_, p := of(r)
		if p == nil || p.Net == nil || p.NetInterval == nil {
			continue
		}
		decimals, scale := r.format()
		i := scaled(scale, *p.Net, p.NetInterval[0], p.NetInterval[1])
		b := bar{Name: r.name, Values: i[:1], Interval: i, Text: fmt.Sprintf("%+.*f [%+.*f, %+.*f]", decimals, i[0], decimals, i[1], decimals, i[2])}
		if p.Benefit != nil && p.Tax != nil {
			b.Values = scaled(scale, *p.Benefit, -*p.Tax)
		}
		if p.NetSeeds != nil {
			b.Seeds = scaled(scale, p.NetSeeds.Known()...)
		}
		c.Bars, paired = append(c.Bars, b), append(paired, r)
	}
	against := func(r row) string { name, _ := of(r); return name }
	c.Title, c.Whisker = "Against "+distinct(paired, against), "net, with its "+level(paired)
	c.Caption = "Net is benefit minus tax, which is the difference in score. The metric is " + distinct(paired, row.metric) + ", over all datasets."
	if len(rows) > 0 && rows[0].Headline.ByReward() {
		c.Unit, c.Whisker, c.Caption = "difference in mean reward", level(paired), "On the same tasks, over all datasets."
		c.Parts = []key{{c.Unit, 0}}
	}
	if slices.ContainsFunc(c.Bars, func(b bar) bool { return b.Seeds != nil }) {
		c.Caption += " The ticks are the seeds. If they are training runs, the interval is over seeds too."
	}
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
