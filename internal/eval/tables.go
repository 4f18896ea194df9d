package eval

import (
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"text/tabwriter"

	"github.com/memroll/memroll/internal/diagnose"
	"github.com/memroll/memroll/internal/progress"
)

// Table is a title, a header and the lines below it.
type Table struct {
	Title string
	Cells [][]string
}

// line is one row's scores on one dataset, or on all of them.
type line struct {
	name, dataset string
	system        *System
	*Scores
}

const allDatasets = "(all)"

func (s Summary) lines() (lines []line) {
	for _, name := range s.Order {
		r := s.Systems[name]
		for _, d := range s.Datasets {
			if scores := r.Datasets[d.Name]; scores != nil {
				lines = append(lines, line{name, d.Name, r, scores})
			}
		}
		if len(s.Datasets) > 1 {
			lines = append(lines, line{name, allDatasets, r, &r.Scores})
		}
	}
	return lines
}

const none = "-"

func percent(x *float64) string {
	if x == nil {
		return none
	}
	return fmt.Sprintf("%.1f", *x*100)
}

func percentWithin(x *float64, r *Range) string {
	if x == nil || r == nil {
		return percent(x)
	}
	return fmt.Sprintf("%.1f [%.1f, %.1f]", *x*100, r[0]*100, r[1]*100)
}

func (c *Comparison) cells(against string) [][]string {
	if c == nil || c.P == nil || c.Net == nil || c.NetInterval == nil {
		return nil
	}
	p := fmt.Sprintf("%.3f", *c.P)
	if *c.P < 0.001 {
		p = "<0.001"
	}
	net := fmt.Sprintf("%+.1f [%+.1f, %+.1f]", *c.Net*100, c.NetInterval[0]*100, c.NetInterval[1]*100)
	return [][]string{{against, fmt.Sprint(c.Paired), percent(c.Benefit), percent(c.Tax), net, p}}
}

// byLine makes a table with any number of lines for each row and dataset.
func (s Summary) byLine(title string, header []string, cells func(line) [][]string) Table {
	lead := func(name, dataset string) []string {
		if len(s.Datasets) == 1 {
			return []string{name}
		}
		return []string{name, dataset}
	}
	t := Table{title, [][]string{append(lead(s.rowWord(), "dataset"), header...)}}
	for _, l := range s.lines() {
		for _, rest := range cells(l) {
			t.Cells = append(t.Cells, append(lead(l.name, l.dataset), rest...))
		}
	}
	return t
}

func (s Summary) rowWord() string {
	if s.Command == "ablate" {
		return "variant"
	}
	return "system"
}

// Tables leaves out tables with no line, and columns with no figure.
func (s Summary) Tables() (tables []Table) {
	for _, t := range []Table{s.scoresTable(), s.datasetsTable(), s.pairedTable(), s.categoriesTable(), s.whyTable(), s.evidenceTable(), s.costTable()} {
		if len(t.Cells) < 2 {
			continue
		}
		for column := len(t.Cells[0]) - 1; column > 0; column-- {
			if !slices.ContainsFunc(t.Cells[1:], func(cells []string) bool { return cells[column] != none }) {
				for i := range t.Cells {
					t.Cells[i] = slices.Delete(t.Cells[i], column, column+1)
				}
			}
		}
		tables = append(tables, t)
	}
	return tables
}

func (s Summary) scoresTable() Table {
	title := fmt.Sprintf("Scores in %%, with %.0f%% intervals over tasks; accuracy is %s", s.Level*100, s.Methods["accuracy"])
	if s.Repeats > 1 {
		title += fmt.Sprintf("; %d repeats", s.Repeats)
	}
	return s.byLine(title, []string{"tasks", "questions", "failed", "accuracy", "exact match", "F1", fmt.Sprint("pass@", s.Repeats)}, func(l line) [][]string {
		em, pass := none, none
		if s.Judge != "" {
			em = percentWithin(l.EM, l.EMInterval)
		}
		if p, ok := l.PassAt[s.Repeats]; ok {
			pass = percent(&p)
		}
		return [][]string{{
			fmt.Sprint(l.Tasks), fmt.Sprint(l.Questions), fmt.Sprint(l.Failed),
			percentWithin(l.Accuracy, l.AccuracyInterval), em, percentWithin(l.F1, l.F1Interval), pass,
		}}
	})
}

func (s Summary) datasetsTable() Table {
	if len(s.Datasets) == 1 {
		return Table{}
	}
	header := []string{s.rowWord()}
	for _, d := range s.Datasets {
		header = append(header, d.Name)
	}
	t := Table{"Accuracy in % by dataset", [][]string{append(header, "average")}}
	for _, name := range s.Order {
		r, cells := s.Systems[name], []string{name}
		for _, d := range s.Datasets {
			if cells = append(cells, none); r.Datasets[d.Name] != nil {
				cells[len(cells)-1] = percent(r.Datasets[d.Name].Accuracy)
			}
		}
		t.Cells = append(t.Cells, append(cells, percent(r.Average)))
	}
	return t
}

func (s Summary) pairedTable() Table {
	title := "Paired differences in points: benefit is right only here, and tax right only there"
	return s.byLine(title, []string{"against", "answers", "benefit", "tax", "net", "p"}, func(l line) [][]string {
		return append(l.cells(l.system.Baseline), l.Versus.cells(l.system.Reference)...)
	})
}

func (s Summary) categoriesTable() Table {
	return s.byLine("By category, in %", []string{"category", "questions", "failed", "accuracy", "F1"}, func(l line) (cells [][]string) {
		if l.dataset == allDatasets {
			return nil
		}
		add := func(name string, c *Scores) {
			cells = append(cells, []string{name, fmt.Sprint(c.Questions), fmt.Sprint(c.Failed), percentWithin(c.Accuracy, c.AccuracyInterval), percent(c.F1)})
		}
		for _, name := range slices.Sorted(maps.Keys(l.Categories)) {
			add(name, l.Categories[name])
		}
		if len(l.Categories) > 1 {
			cells = append(cells, []string{"(average)", none, none, percent(l.CategoryAverage), none})
		}
		if l.Unanswerable != nil {
			add("(unanswerable)", l.Unanswerable)
		}
		return cells
	})
}

func (s Summary) whyTable() Table {
	header := []string{"never stored", "lost in an update", "deleted", "not retrieved", "shown but wrong"}
	return s.byLine("Wrong answers by cause ("+s.Methods["why"]+")", header, func(l line) [][]string {
		if l.Why == nil {
			return nil
		}
		var cells []string
		for _, class := range diagnose.Classes() {
			cells = append(cells, fmt.Sprint(l.Why[class]))
		}
		return [][]string{cells}
	})
}

func (s Summary) evidenceTable() Table {
	title := "Evidence in % (by the units' sources, and by string heuristics where a model wrote them)"
	return s.byLine(title, []string{"preserved", "recall", "oracle accuracy", "tax left"}, func(l line) [][]string {
		if l.EvidencePreserved == nil {
			return nil
		}
		cells := []string{percent(l.EvidencePreserved), percent(l.EvidenceRecall), none, none}
		if l.Oracle != nil {
			cells[2], cells[3] = percent(&l.Oracle.Accuracy), percent(l.Oracle.Tax)
		}
		return [][]string{cells}
	})
}

func (s Summary) costTable() Table {
	header := []string{"calls", "in reading", "to answer a question", "prompt tokens", "completion tokens", "cut off", "seconds in calls", "units stored", "tokens stored"}
	web := slices.ContainsFunc(s.lines(), func(l line) bool { return l.Cost != nil && l.Cost.WebCalls > 0 })
	if web {
		header = append(header, "web calls")
	}
	return s.byLine("Cost of a task", header, func(l line) [][]string {
		c := l.Cost
		if c == nil || l.dataset == allDatasets {
			return nil
		}
		cells := strings.Fields(fmt.Sprintf("%.1f %.1f %.1f %.0f %.0f %.1f %.2f %.1f %.0f",
			c.Calls, c.ReadingCalls, c.AnsweringCallsPerQuestion, c.PromptTokens, c.CompletionTokens, c.Cut, c.Seconds, c.StoreUnits, c.StoreTokens))
		if web {
			cells = append(cells, fmt.Sprintf("%.1f", c.WebCalls))
		}
		return [][]string{cells}
	})
}

// Notes go below the tables.
func (s Summary) Notes() (notes []string) {
	for _, name := range s.Order {
		// An exact match needs no verdict, so those that lack one lean to being wrong.
		if r := s.Systems[name]; r.Unjudged > 0 && r.Accuracy != nil {
			right, all := *r.Accuracy*float64(r.Scored), float64(r.Scored+r.Unjudged)
			notes = append(notes, fmt.Sprintf("%s: %d answers that are no exact match got no verdict. With them its accuracy lies between %s and %s, and its comparisons are in doubt too.",
				name, r.Unjudged, percent(new(right/all)), percent(new((right+float64(r.Unjudged))/all))))
		}
		if u := s.Systems[name].Unparsed; u != nil {
			notes = append(notes, fmt.Sprintf("%s: requests that got no usable JSON in two tries: %d in reading and %d in answering. It went on without those replies.", name, u.Reading, u.Answering))
		}
	}
	return notes
}

// Print writes the tables for a terminal.
func (s Summary) Print(w io.Writer) error {
	var b strings.Builder
	for _, t := range s.Tables() {
		columns := tabwriter.NewWriter(&b, 0, 0, 3, ' ', 0)
		fmt.Fprintln(&b, t.Title)
		for _, cells := range t.Cells {
			fmt.Fprintln(columns, "  "+join(cells, "\t", progress.OneLine))
		}
		_ = columns.Flush() // a Builder cannot fail
		fmt.Fprintln(&b)
	}
	for _, note := range s.Notes() {
		fmt.Fprintln(&b, progress.OneLine(note))
	}
	_, err := io.WriteString(w, b.String())
	return err
}

var markup = strings.NewReplacer(`\`, `\\`, "|", `\|`, "<", "&lt;", "&", "&amp;", "](", `]\(`, "*", `\*`, "`", "\\`")

// markdown writes the same tables as [Summary.Print].
func (s Summary) markdown(w io.Writer) error {
	var b strings.Builder
	plain := func(cell string) string { return markup.Replace(progress.OneLine(cell)) }
	fmt.Fprintf(&b, "# rollout %s\n\nModel: %s. Embedder: %s.", s.Command, plain(s.Model), plain(s.Embedder))
	if s.Judge != "" {
		fmt.Fprintf(&b, " Judge: %s.", plain(s.Judge))
	}
	fmt.Fprintf(&b, " Seed: %d.\n", s.Seed)
	for _, t := range s.Tables() {
		fmt.Fprintf(&b, "\n%s.\n\n", t.Title)
		for i, cells := range t.Cells {
			if fmt.Fprintf(&b, "| %s |\n", join(cells, " | ", plain)); i == 0 {
				fmt.Fprintln(&b, strings.Repeat("| --- ", len(cells))+"|")
			}
		}
	}
	for _, note := range s.Notes() {
		fmt.Fprintf(&b, "\n%s\n", plain(note))
	}
	_, err := io.WriteString(w, b.String())
	return err
}

func join(cells []string, between string, escape func(string) string) string {
	escaped := make([]string, len(cells))
	for i, cell := range cells {
		escaped[i] = escape(cell)
	}
	return strings.Join(escaped, between)
}
