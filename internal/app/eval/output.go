package eval

import (
	"bytes"
	"cmp"
	"encoding/csv"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"slices"
	"strconv"
	"strings"
	"text/tabwriter"

	"github.com/memroll/memroll/internal/app/eval/diagnose"
	"github.com/memroll/memroll/internal/platform/atomicfile"
	"github.com/memroll/memroll/internal/platform/progress"
)

const seedsFile = "seeds.csv"

// write replaces the results. summary.json goes first and comes back last, so
// the other files are whole and agree with it whenever it is there.
func (e *evaluation) write(s Summary) error {
	path := e.folder.path
	for _, name := range []string{SummaryFile, seedsFile, ForgettingFile} {
		if err := os.Remove(path(name)); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	var results []*Result // by row and seed, dataset, task, repeat and question, whatever order they finished in
	for _, r := range e.rows {
		for _, o := range r.outcomes() {
			results = append(results, &o.Result)
		}
	}
	var questions []Question
	for _, s := range setsOf(e.rows) {
		for _, info := range s.tasks {
			questions = append(questions, info.questions...)
		}
	}
	settings, err := e.Config.FolderYAML()
	if err != nil {
		return err
	}
	err = cmp.Or(
		atomicfile.WriteBytes(path("config.yaml"), settings),
		writeLines(path(ResultsFile), results),
		writeLines(path(QuestionsFile), questions),
		writeCSV(path("results.csv"), resultsCSV(results, s.ByReward())),
		writeCSV(path("summary.csv"), s.csv()),
		atomicfile.WriteBytes(path("summary.md"), s.markdown()),
	)
	if err == nil && s.Seeds > 0 {
		err = writeCSV(path(seedsFile), s.seedsCSV())
	}
	if err == nil && s.measuresForgetting() {
		err = writeLines(path(ForgettingFile), e.withdrawals())
	}
	if err != nil {
		return err
	}
	return atomicfile.WriteJSON(path(SummaryFile), s)
}

func writeLines[T any](path string, records []T) error {
	return atomicfile.Write(path, func(w io.Writer) error {
		lines := json.NewEncoder(w)
		lines.SetEscapeHTML(false)
		for _, record := range records {
			if err := lines.Encode(record); err != nil {
				return err
			}
		}
		return nil
	})
}

func writeCSV(path string, lines [][]string) error {
	return atomicfile.Write(path, func(w io.Writer) error { return csv.NewWriter(w).WriteAll(lines) })
}

// text keeps a spreadsheet from taking a cell for a formula, and the cell from steering a terminal.
func text(cell string) string {
	cell = strings.Map(func(r rune) rune {
		if progress.Steers(r) && !strings.ContainsRune("\t\r\n", r) {
			return ' '
		}
		return r
	}, cell)
	if trimmed := strings.TrimLeft(cell, " \n"); trimmed != "" && strings.ContainsRune("=+-@\t\r＝＋－＠", []rune(trimmed)[0]) {
		return "'" + cell
	}
	return cell
}

func number(x *float64) string {
	if x == nil {
		return ""
	}
	return strconv.FormatFloat(*x, 'f', -1, 64)
}

func withEnds(x *float64, r *Range) []string {
	if r == nil {
		return []string{number(x), "", ""}
	}
	return []string{number(x), number(&r[0]), number(&r[1])}
}

// resultsCSV has the column reward only where that is the score, and seed only if there are several.
func resultsCSV(results []*Result, byReward bool) [][]string {
	lines := [][]string{strings.Fields("system dataset task_id question_id repeat category prediction em f1 correct why oracle_correct error reward")}
	for _, r := range results {
		lines = append(lines, []string{
			text(r.System), text(r.Dataset), text(r.TaskID), text(r.QuestionID), strconv.Itoa(r.Repeat), text(r.Category), text(r.Prediction),
			number(r.EM), number(r.F1), number(asScore(r.Correct)), string(r.Why), number(asScore(r.OracleCorrect)), text(r.Error), number(r.Reward),
		})
	}
	if !byReward {
		lines = mapped(lines, func(cells []string) []string { return cells[:len(cells)-1] })
	}
	if len(results) > 0 && results[0].Seed != nil {
		lines[0] = append(lines[0], "seed")
		for i, r := range results {
			lines[i+1] = append(lines[i+1], fmt.Sprint(*r.Seed))
		}
	}
	return lines
}

var costColumns = strings.Fields(`calls reading_calls prompt_tokens completion_tokens cut embedded reranked seconds wall_seconds store_units store_tokens
	reading_calls_per_question answering_calls_per_question web_calls`)

// csv has a line for each row and dataset, and for each of their categories.
func (s Summary) csv() [][]string {
	lines := [][]string{slices.Concat(
		strings.Fields(`system dataset category baseline tasks questions scored failed accuracy accuracy_low accuracy_high em em_low em_high f1 f1_low f1_high
			pass_at_repeats benefit tax net net_low net_high p evidence_recall evidence_preserved oracle_accuracy`),
		mapped(diagnose.Classes(), func(class diagnose.Class) string { return string(class) }),
		costColumns,
		strings.Fields(`headline_metric headline headline_low headline_high headline_net headline_net_low headline_net_high headline_p`),
	)}
	if s.Seeds > 0 {
		lines[0] = append(lines[0], seedColumns...)
	}
	forgetting := s.measuresForgetting()
	if forgetting {
		lines[0] = append(lines[0], forgettingColumns()...)
	}
	for _, l := range s.lines() {
		add := func(category string, c *Scores) {
			names := mapped([]string{l.name, l.dataset, category, l.system.Baseline}, text)
			cells := slices.Concat(names, s.csvCells(c))
			if s.Seeds > 0 {
				cells = append(cells, c.seedCells()...)
			}
			if forgetting {
				cells = append(cells, c.Forgetting.cells()...)
			}
			lines = append(lines, cells)
		}
		add("", l.Scores)
		for _, category := range slices.Sorted(maps.Keys(l.Categories)) {
			add(category, l.Categories[category])
		}
	}
	return lines
}

func (s Summary) csvCells(c *Scores) []string {
	pass, oracle := "", ""
	why, cost := make([]string, len(diagnose.Classes())), make([]string, len(costColumns))
	if p, ok := c.PassAt[s.Repeats]; ok {
		pass = number(&p)
	}
	if c.Oracle != nil {
		oracle = number(&c.Oracle.Accuracy)
	}
	if c.Why != nil {
		why = mapped(diagnose.Classes(), func(class diagnose.Class) string { return strconv.Itoa(c.Why[class]) })
	}
	if k := c.Cost; k != nil {
		cost = mapped([]*float64{
			&k.Calls, &k.ReadingCalls, &k.PromptTokens, &k.CompletionTokens, &k.Cut, &k.Embedded, &k.Reranked, &k.Seconds, &k.WallSeconds, k.StoreUnits, k.StoreTokens,
			&k.ReadingCallsPerQuestion, &k.AnsweringCallsPerQuestion, &k.WebCalls,
		}, number)
	}
	h := c.Headline
	return slices.Concat(
		mapped([]int{c.Tasks, c.Questions, c.Scored, c.Failed}, strconv.Itoa),
		withEnds(c.Accuracy, c.AccuracyInterval), withEnds(c.EM, c.EMInterval), withEnds(c.F1, c.F1Interval),
		[]string{pass, number(c.Benefit), number(c.Tax)}, withEnds(c.Net, c.NetInterval),
		[]string{number(c.P), number(c.EvidenceRecall), number(c.EvidencePreserved), oracle}, why, cost,
		[]string{string(h.Metric)}, withEnds(h.Value, h.Interval), withEnds(h.Net, h.NetInterval), []string{number(h.P)},
	)
}

// Notes go below the tables.
func (s Summary) Notes() (notes []string) {
	for _, name := range s.Order {
		r := s.Systems[name]
		note := func(format string, args ...any) { notes = append(notes, name+fmt.Sprintf(format, args...)) }
		// An exact match needs no verdict, so those that lack one lean to being wrong.
		if r.Unjudged > 0 && r.Accuracy != nil {
			right, all := *r.Accuracy*float64(r.Scored), float64(r.Scored+r.Unjudged)
			note(": %d answers that are no exact match got no verdict. With them its accuracy lies between %s and %s, and its comparisons are in doubt too.",
				r.Unjudged, percent(new(right/all)), percent(new((right+float64(r.Unjudged))/all)))
		}
		if r.NoSignal != "" {
			note(" (no signal): %s.", r.NoSignal)
		}
		if r.Overflowed > 0 {
			note(": questions that count as wrong because its own memory filled the context: %d.", r.Overflowed)
		}
		if r.Trimmed > 0 {
			note(": answers for which the last units were cut to fit the context: %d.", r.Trimmed)
		}
		if u := r.Unparsed; u != nil {
			note(": requests that got no usable JSON in two tries: %d in reading and %d in answering. It went on without those replies.", u.Reading, u.Answering)
		}
	}
	return append(notes, s.seedNotes()...)
}

// Text returns the table for a terminal.
func (t Table) Text() string {
	var b strings.Builder
	columns := tabwriter.NewWriter(&b, 0, 0, 3, ' ', 0)
	fmt.Fprintln(&b, t.Title)
	for _, cells := range t.Cells {
		fmt.Fprintln(columns, "  "+strings.Join(mapped(cells, progress.OneLine), "\t"))
	}
	_ = columns.Flush() // a Builder cannot fail
	return b.String()
}

// Text returns the tables for a terminal, and a last line that counts the answers in dir.
func (s Summary) Text(dir string) string {
	var b strings.Builder
	for _, t := range s.Tables() {
		fmt.Fprintln(&b, t.Text())
	}
	for _, note := range s.Notes() {
		fmt.Fprintln(&b, progress.OneLine(note))
	}
	var scored, failed int
	for _, r := range s.Systems {
		scored += r.Scored
		failed += r.Failed
	}
	return fmt.Sprintf("%s%s: %d answers scored, %d failed; %d were on record already", &b, dir, scored, failed, s.Reused)
}

var markup = strings.NewReplacer(`\`, `\\`, "|", `\|`, "<", "&lt;", "&", "&amp;", "](", `]\(`, "*", `\*`, "`", "\\`")

// markdown has the same tables as [Summary.Text].
func (s Summary) markdown() []byte {
	var b bytes.Buffer
	plain := func(cell string) string { return markup.Replace(progress.OneLine(cell)) }
	fmt.Fprintf(&b, "# rollout %s\n\nModel: %s. Embedder: %s.", s.Command, plain(s.Model), plain(s.Embedder))
	if s.Judge != "" {
		fmt.Fprintf(&b, " Judge: %s.", plain(s.Judge))
	}
	fmt.Fprintf(&b, " Seed: %d.\n", s.Seed)
	for _, t := range s.Tables() {
		fmt.Fprintf(&b, "\n%s.\n\n", t.Title)
		for i, cells := range t.Cells {
			fmt.Fprintf(&b, "| %s |\n", strings.Join(mapped(cells, plain), " | "))
			if i == 0 {
				fmt.Fprintln(&b, strings.Repeat("| --- ", len(cells))+"|")
			}
		}
	}
	for _, note := range s.Notes() {
		fmt.Fprintf(&b, "\n%s\n", plain(note))
	}
	return b.Bytes()
}
