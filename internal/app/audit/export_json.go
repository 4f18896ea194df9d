package audit

import (
	"encoding/json"
	"io"

	"github.com/samber/lo"

	"github.com/memroll/memroll/internal/data/tasklist"
	"github.com/memroll/memroll/internal/platform/fault"
	"github.com/memroll/memroll/reward"
	"github.com/memroll/memroll/trainer_bridge"
	"github.com/memroll/memroll/trajectory"
)

const exportFormat = 1

// stepLine is a line of the sft format, and the start of one of jsonl.
type stepLine struct {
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
	// TrainedOn is on the first sft line of each group.
	TrainedOn *tasklist.TrainedTask `json:"trained_on,omitempty"`
}

// fullLine has every column of a batch file, with the same nulls.
type fullLine struct {
	stepLine
	Batch           int              `json:"batch"`
	Place           int              `json:"place"`
	Phase           trajectory.Phase `json:"phase"`
	Chunk           *int             `json:"chunk"`
	QuestionID      *string          `json:"question_id"`
	Prediction      *string          `json:"prediction"`
	FinishReason    string           `json:"finish_reason"`
	Advantage       float64          `json:"advantage"`
	PolicyVersion   int64            `json:"policy_version"`
	Seed            int64            `json:"seed"`
	MaxTokens       int              `json:"max_tokens"`
	PrefixID        int              `json:"prefix_id"`
	SharedPrefixLen int              `json:"shared_prefix_len"`
	StoreSize       int              `json:"store_size"`
	Overflowed      bool             `json:"overflowed"`
	Actions         []actionLine     `json:"actions"`
	Retrieved       []trajectory.Hit `json:"retrieved"`
	Logprobs        []float32        `json:"logprobs"`
	Details         string           `json:"details,omitempty"`
	// NoLoss and ByAnswerer say on a line what a batch file's metadata says of its phase.
	NoLoss     bool `json:"no_loss,omitempty"`
	ByAnswerer bool `json:"by_answerer,omitempty"`
	// Score and Terms repeat the member's details on each of its lines.
	Score *float64           `json:"score,omitempty"`
	Terms map[string]float64 `json:"terms,omitempty"`
}

type actionLine struct {
	Op      trajectory.Op      `json:"op"`
	ID      *int               `json:"id"`
	Text    string             `json:"text"`
	Outcome trajectory.Outcome `json:"outcome"`
}

func writeLine(w io.Writer, line any) error {
	e := json.NewEncoder(w)
	e.SetEscapeHTML(false)
	return e.Encode(line)
}

func (sel selection) line(r selectedRow) stepLine {
	line := stepLine{
		Format: exportFormat, TaskID: sel.Group.TaskID, GroupID: sel.Group.ID, Member: r.member, Step: r.step,
		Reward: sel.Group.Members[r.member].Reward, TokenizerHash: sel.file.Metadata().TokenizerHash,
		PromptIDs: r.PromptIDs, CompletionIDs: r.CompletionIDs, Completion: r.Completion,
	}
	if sel.tokenizer != nil {
		line.Prompt = new(sel.tokenizer.Decode(r.PromptIDs))
	}
	return line
}

func writeSFT(w io.Writer, sel selection) error {
	for i, r := range sel.rows {
		if len(r.PromptIDs) == 0 {
			return fault.Inputf("%s has no prompt ids to train on; run the teacher with the student's --tokenizer", sel.Source)
		}
		line := sel.line(r)
		if i == 0 && sel.Task.ID != "" {
			line.TrainedOn = tasklist.TrainedOn(sel.Task)
		}
		if err := writeLine(w, line); err != nil {
			return err
		}
	}
	return nil
}

func writeJSONL(w io.Writer, sel selection) error {
	for _, r := range sel.rows {
		member := sel.Group.Members[r.member]
		line := fullLine{
			stepLine: sel.line(r), Batch: sel.batch, Place: sel.Group.Place, Phase: r.Phase,
			QuestionID: lo.EmptyableToPtr(r.QuestionID), Prediction: lo.EmptyableToPtr(r.Prediction), FinishReason: r.FinishReason,
			Advantage: member.StepAdvantage(r.step), PolicyVersion: r.PolicyVersion, Seed: r.Seed, MaxTokens: r.MaxTokens,
			PrefixID: r.PrefixID, SharedPrefixLen: r.SharedPrefixLen, StoreSize: r.StoreSize, Overflowed: member.Overflowed,
			Actions: []actionLine{}, Retrieved: notNil(r.Retrieved), Logprobs: notNil(r.Logprobs),
			NoLoss: !reward.Phase(sel.file.Metadata().Phase).Trains(*r.Step), ByAnswerer: r.ByAnswerer,
		}
		line.PromptIDs, line.CompletionIDs = notNil(r.PromptIDs), notNil(r.CompletionIDs)
		if r.Phase == trajectory.PhaseRead {
			line.Chunk = &r.Chunk
		}
		for _, a := range r.Actions {
			line.Actions = append(line.Actions, actionLine{a.Op, lo.EmptyableToPtr(a.ID), a.Text, a.Outcome})
		}
		if member.Shaped() {
			line.Score, line.Terms = &member.Details.Score, member.Details.Terms
		}
		if r.step == 0 && member.Details != nil {
			line.Details, _ = trainer_bridge.EncodeDetails(member) // they were read from JSON
		}
		if err := writeLine(w, line); err != nil {
			return err
		}
	}
	return nil
}

// notNil makes an empty list [] in JSON, not null.
func notNil[T any](list []T) []T { return append([]T{}, list...) }
