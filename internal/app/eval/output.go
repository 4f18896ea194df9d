package eval

import (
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
	for name, fill := range map[string]func(io.Writer) error{
		ResultsFile: func(w io.Writer) error {
			return e.eachResult(func(line []byte) error {
				_, err := w.Write(line)
				return err
			})
		},
		QuestionsFile: e.writeQuestions,
		"results.csv": e.writeResultsCSV,
		"summary.csv": s.writeCSV,
		"summary.md":  s.markdown,
		"config.yaml": func(w io.Writer) error {
			text, err := e.Config.FolderYAML()
			if err == nil {
				_, err = w.Write(text)
			}
			return err
		},
	} {
		if err := atomicfile.Write(e.folder.path(name), fill); err != nil {
			return err
		}
	}
	return atomicfile.WriteJSON(e.folder.path(SummaryFile), s)
}

// eachResult goes by row, dataset, task, repeat and question, whatever order they finished in.
func (e *evaluation) eachResult(visit func(line []byte) error) error {
	for _, r := range e.rows {
		for _, attempts := range slices.Concat(r.attempts...) {
			for _, a := range attempts {
				for _, o := range a.outcomes {
					line, err := e.results.read(o.line)
					if err == nil {
						err = visit(line)
					}
					if err != nil {
						return err
					}
				}
			}
		}
	}
	return nil
}

func (e *evaluation) writeQuestions(w io.Writer) error {
	lines, written := json.NewEncoder(w), map[*set]bool{}
	lines.SetEscapeHTML(false)
	for _, r := range e.rows {
		for _, s := range r.sets {
			for i := 0; !written[s] && i < len(s.heads); i++ {
				for _, q := range s.heads[i].questions {
					if err := lines.Encode(q); err != nil {
						return err
					}
				}
			}
			written[s] = true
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

func flag(b *bool) string {
	if b == nil {
		return ""
	}
	return fmt.Sprint(credit(*b))
}

func (r *Range) ends() []string {
	if r == nil {
		return []string{"", ""}
	}
	return []string{number(&r[0]), number(&r[1])}
}

// The Write of a csv.Writer needs no check, as Error repeats what it returned.

func (e *evaluation) writeResultsCSV(w io.Writer) error {
	out := csv.NewWriter(w)
	_ = out.Write(strings.Fields("system dataset task_id question_id repeat category prediction em f1 correct why oracle_correct error"))
	err := e.eachResult(func(line []byte) error {
		var r Result
		if err := json.Unmarshal(line, &r); err != nil {
			return err
		}
		return out.Write([]string{
			text(r.System), text(r.Dataset), text(r.TaskID), text(r.QuestionID), strconv.Itoa(r.Repeat), text(r.Category), text(r.Prediction),
			number(r.EM), number(r.F1), flag(r.Correct), string(r.Why), flag(r.OracleCorrect), text(r.Error),
		})
	})
	out.Flush()
	return errors.Join(err, out.Error())
}

// writeCSV has a line for each row and dataset, and for each of their categories.
func (s Summary) writeCSV(w io.Writer) error {
	out := csv.NewWriter(w)
	header := strings.Fields(`system dataset category baseline tasks questions scored failed accuracy accuracy_low accuracy_high em em_low em_high f1 f1_low f1_high
		pass_at_repeats benefit tax net net_low net_high p evidence_recall evidence_preserved oracle_accuracy`)
	for _, class := range diagnose.Classes() {
		header = append(header, string(class))
	}
	header = append(header, strings.Fields("calls reading_calls prompt_tokens completion_tokens cut embedded reranked seconds wall_seconds store_units store_tokens reading_calls_per_question answering_calls_per_question web_calls")...)
	_ = out.Write(append(header, strings.Fields("headline_metric headline headline_low headline_high headline_net headline_net_low headline_net_high headline_p")...))
	for _, l := range s.lines() {
		for _, category := range append([]string{""}, slices.Sorted(maps.Keys(l.Categories))...) {
			c := l.Scores
			if category != "" {
				c = l.Categories[category]
			}
			pass, oracle := "", ""
			if p, ok := c.PassAt[s.Repeats]; ok {
				pass = number(&p)
			}
			if c.Oracle != nil {
				oracle = number(&c.Oracle.Accuracy)
			}
			cells := slices.Concat(
				[]string{text(l.name), text(l.dataset), text(category), text(l.system.Baseline)},
				[]string{strconv.Itoa(c.Tasks), strconv.Itoa(c.Questions), strconv.Itoa(c.Scored), strconv.Itoa(c.Failed)},
				[]string{number(c.Accuracy)}, c.AccuracyInterval.ends(), []string{number(c.EM)}, c.EMInterval.ends(), []string{number(c.F1)}, c.F1Interval.ends(),
				[]string{pass, number(c.Benefit), number(c.Tax), number(c.Net)}, c.NetInterval.ends(),
				[]string{number(c.P), number(c.EvidenceRecall), number(c.EvidencePreserved), oracle},
			)
			for _, class := range diagnose.Classes() {
				if cells = append(cells, ""); c.Why != nil {
					cells[len(cells)-1] = strconv.Itoa(c.Why[class])
				}
			}
			if c.Cost != nil {
				for _, field := range c.Cost.fields() {
					cells = append(cells, number(field))
				}
			}
			h := s.HeadlineOf(c)
			_ = out.Write(slices.Concat(cells, make([]string, len(header)-len(cells)),
				[]string{string(h.Metric), number(h.Value)}, h.Interval.ends(), []string{number(h.Net)}, h.NetInterval.ends(), []string{number(h.P)}))
		}
	}
	out.Flush()
	return out.Error()
}
