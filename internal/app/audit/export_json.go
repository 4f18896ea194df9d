package audit

import (
	"encoding/json"
	"io"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/memroll/memroll/internal/data/tasklist"
	"github.com/memroll/memroll/internal/platform/fault"
)

const exportFormat = 1

// sftLine is a step to imitate.
type sftLine struct {
	Format        int     `json:"format"`
	TaskID        string  `json:"task_id"`
	GroupID       string  `json:"group_id"`
	Member        int     `json:"member"`
	Step          int     `json:"step"`
	Reward        float64 `json:"reward"`
	TokenizerHash string  `json:"tokenizer_hash"`
	PromptIDs     []int32 `json:"prompt_ids"`
	CompletionIDs []int32 `json:"completion_ids,omitzero"`
	Prompt        *string `json:"prompt,omitempty"`
	Completion    string  `json:"completion"`
	// TrainedOn is on the first line of each group.
	TrainedOn *tasklist.TrainedTask `json:"trained_on,omitempty"`
}

func jsonLines(w io.Writer) *json.Encoder {
	lines := json.NewEncoder(w)
	lines.SetEscapeHTML(false)
	return lines
}

func writeSFT(w io.Writer, sel selection) error {
	for i, r := range sel.rows {
		s := sel.step(r)
		if len(s.PromptIDs) == 0 {
			return fault.Inputf("%s has no prompt ids to train on; run the teacher with the student's --tokenizer", sel.Source)
		}
		line := sftLine{
			Format: exportFormat, TaskID: sel.Group.TaskID, GroupID: sel.Group.ID, Member: r.member, Step: r.step,
			Reward: sel.Group.Members[r.member].Reward, TokenizerHash: sel.file.Metadata().TokenizerHash,
			PromptIDs: s.PromptIDs, CompletionIDs: s.CompletionIDs, Completion: s.Completion,
		}
		if sel.tokenizer != nil {
			line.Prompt = new(sel.tokenizer.Decode(s.PromptIDs))
		}
		if i == 0 && sel.Task.ID != "" {
			line.TrainedOn = tasklist.TrainedOn(sel.Task)
		}
		if err := jsonLines(w).Encode(line); err != nil {
			return err
		}
	}
	return nil
}

// writeJSONL writes the rows of a Parquet export, each with the format and the tokenizer's hash.
func writeJSONL(w io.Writer, sel selection) error {
	return sel.eachRecord(func(rec arrow.RecordBatch, rows []selectedRow) error {
		for i, r := range rows {
			s := sel.step(r)
			line := map[string]any{
				"format": exportFormat, "tokenizer_hash": sel.file.Metadata().TokenizerHash,
				// Arrow would box each number of these long lists.
				"prompt_ids": append([]int32{}, s.PromptIDs...), "completion_ids": append([]int32{}, s.CompletionIDs...), "logprobs": append([]float32{}, s.Logprobs...),
			}
			for c, column := range rec.Columns() {
				if name := rec.ColumnName(c); line[name] == nil {
					line[name] = column.GetOneForMarshal(i)
				}
			}
			if err := jsonLines(w).Encode(line); err != nil {
				return err
			}
		}
		return nil
	})
}
