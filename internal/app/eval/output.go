package eval

import (
	"encoding/csv"
	"encoding/json"
	"errors"
	"io"
	"io/fs"
	"maps"
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/memroll/memroll/internal/app/eval/diagnose"
	"github.com/memroll/memroll/internal/platform/atomicfile"
	"github.com/memroll/memroll/internal/platform/progress"
)

// write replaces the results. summary.json goes first and comes back last, so
// the other files are whole and agree with it whenever it is there.
func (e *evaluation) write(s Summary) error {
	if err := os.Remove(e.folder.path(SummaryFile)); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	var results []*Result // by row, dataset, task, repeat and question, whatever order they finished in
	for _, r := range e.rows {
		for _, a := range slices.Concat(slices.Concat(r.attempts...)...) {
			for i := range a.outcomes {
				results = append(results, &a.outcomes[i].Result)
			}
		}
	}
	var questions []Question
	for _, s := range setsOf(e.rows) {
		for _, h := range s.heads {
			questions = append(questions, h.questions...)
		}
	}
	settings, err := e.Config.FolderYAML()
	if err == nil {
		err = atomicfile.WriteBytes(e.folder.path("config.yaml"), settings)
	}
	if err != nil {
		return err
	}
	for name, fill := range map[string]func(io.Writer) error{
		ResultsFile:   func(w io.Writer) error { return writeLines(w, results) },
		QuestionsFile: func(w io.Writer) error { return writeLines(w, questions) },
		"results.csv": func(w io.Writer) error { return writeResultsCSV(w, results) },
		"summary.csv": s.writeCSV,
		"summary.md":  s.markdown,
	} {
		if err := atomicfile.Write(e.folder.path(name), fill); err != nil {
			return err
		}
	}
	return atomicfile.WriteJSON(e.folder.path(SummaryFile), s)
}

func writeLines[T any](w io.Writer, records []T) error {
	lines := json.NewEncoder(w)
	lines.SetEscapeHTML(false)
	for _, record := range records {
		if err := lines.Encode(record); err != nil {
			return err
		}
	}
	return nil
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

func writeResultsCSV(w io.Writer, results []*Result) error {
	lines := [][]string{strings.Fields("system dataset task_id question_id repeat category prediction em f1 correct why oracle_correct error")}
	for _, r := range results {
		lines = append(lines, []string{
			text(r.System), text(r.Dataset), text(r.TaskID), text(r.QuestionID), strconv.Itoa(r.Repeat), text(r.Category), text(r.Prediction),
			number(r.EM), number(r.F1), number(asScore(r.Correct)), string(r.Why), number(asScore(r.OracleCorrect)), text(r.Error),
		})
	}
	return csv.NewWriter(w).WriteAll(lines)
}

// writeCSV has a line for each row and dataset, and for each of their categories.
func (s Summary) writeCSV(w io.Writer) error {
	lines := [][]string{slices.Concat(
		strings.Fields(`system dataset category baseline tasks questions scored failed accuracy accuracy_low accuracy_high em em_low em_high f1 f1_low f1_high
			pass_at_repeats benefit tax net net_low net_high p evidence_recall evidence_preserved oracle_accuracy`),
		mapped(diagnose.Classes(), func(class diagnose.Class) string { return string(class) }),
		strings.Fields(`calls reading_calls prompt_tokens completion_tokens cut embedded reranked seconds wall_seconds store_units store_tokens
			reading_calls_per_question answering_calls_per_question web_calls
			headline_metric headline headline_low headline_high headline_net headline_net_low headline_net_high headline_p`),
	)}
	for _, l := range s.lines() {
		add := func(category string, c *Scores) {
			names := mapped([]string{l.name, l.dataset, category, l.system.Baseline}, text)
			lines = append(lines, append(names, s.csvCells(c)...))
		}
		add("", l.Scores)
		for _, category := range slices.Sorted(maps.Keys(l.Categories)) {
			add(category, l.Categories[category])
		}
	}
	return csv.NewWriter(w).WriteAll(lines)
}

func (s Summary) csvCells(c *Scores) []string {
	pass, oracle := "", ""
	why, cost := make([]string, len(diagnose.Classes())), make([]string, len(new(Cost).fields()))
	if p, ok := c.PassAt[s.Repeats]; ok {
		pass = number(&p)
	}
	if c.Oracle != nil {
		oracle = number(&c.Oracle.Accuracy)
	}
	if c.Why != nil {
		why = mapped(diagnose.Classes(), func(class diagnose.Class) string { return strconv.Itoa(c.Why[class]) })
	}
	if c.Cost != nil {
		cost = mapped(c.Cost.fields(), number)
	}
	h := s.HeadlineOf(c)
	return slices.Concat(
		mapped([]int{c.Tasks, c.Questions, c.Scored, c.Failed}, strconv.Itoa),
		withEnds(c.Accuracy, c.AccuracyInterval), withEnds(c.EM, c.EMInterval), withEnds(c.F1, c.F1Interval),
		[]string{pass, number(c.Benefit), number(c.Tax)}, withEnds(c.Net, c.NetInterval),
		[]string{number(c.P), number(c.EvidenceRecall), number(c.EvidencePreserved), oracle}, why, cost,
		[]string{string(h.Metric)}, withEnds(h.Value, h.Interval), withEnds(h.Net, h.NetInterval), []string{number(h.P)},
	)
}
