package audit

import (
	"encoding/json"
	"io"

	"github.com/memroll/memroll/internal/data/tasklist"
	"github.com/memroll/memroll/internal/platform/fault"
	"github.com/memroll/memroll/trajectory"
)

const exportFormat = 1

// stepLine is what the jsonl and sft formats have in common.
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
}

// A jsonSink writes a line for each step, which finish makes of the common part.
type jsonSink struct {
	out           io.Writer
	tokenizerHash string
	tokenizer     Tokenizer
	finish        func(stepLine, selection, selectedRow) (any, error)
}

func (j jsonSink) write(sel selection) error {
	encoder := json.NewEncoder(j.out)
	encoder.SetEscapeHTML(false)
	for _, r := range sel.rows {
		s := sel.step(r)
		common := stepLine{
			Format: exportFormat, TaskID: sel.group.TaskID, GroupID: sel.group.ID, Member: r.member, Step: r.step,
			Reward: sel.group.Members[r.member].Reward, TokenizerHash: j.tokenizerHash,
			PromptIDs: s.PromptIDs, CompletionIDs: s.CompletionIDs, Completion: s.Completion,
		}
		if j.tokenizer != nil {
			common.Prompt = new(j.tokenizer.Decode(s.PromptIDs))
		}
		line, err := j.finish(common, sel, r)
		if err != nil {
			return err
		}
		if err := encoder.Encode(line); err != nil {
			return err
		}
	}
	return nil
}

func (jsonSink) close() error { return nil }

func sftLine(l stepLine, sel selection, r selectedRow) (any, error) {
	if len(l.PromptIDs) == 0 {
		return nil, fault.Inputf("%s has no prompt ids to train on; run the teacher with the student's --tokenizer", sel.file.Source(sel.index))
	}
	if r != sel.rows[0] || sel.task.ID == "" {
		return l, nil
	}
	return struct {
		stepLine
		TrainedOn *tasklist.TrainedTask `json:"trained_on"`
	}{l, tasklist.TrainedOn(sel.task)}, nil
}

// fullLine has every column of a batch file, with the same nulls.
func fullLine(common stepLine, sel selection, r selectedRow) (any, error) {
	type action struct {
		Op      trajectory.Op      `json:"op"`
		ID      *int               `json:"id"`
		Text    string             `json:"text"`
		Outcome trajectory.Outcome `json:"outcome"`
	}
	s, member := sel.step(r), sel.group.Members[r.member]
	if r.step > 0 {
		member.Details = nil
	}
	common.PromptIDs, common.CompletionIDs = notNil(s.PromptIDs), notNil(s.CompletionIDs)
	actions := make([]action, len(s.Actions))
	for i, a := range s.Actions {
		actions[i] = action{a.Op, nullIfZero(a.ID), a.Text, a.Outcome}
	}
	var chunk *int
	if s.Phase == trajectory.PhaseRead {
		chunk = &s.Chunk
	}
	return struct {
		stepLine
		Batch           int                 `json:"batch"`
		Place           int                 `json:"place"`
		Phase           trajectory.Phase    `json:"phase"`
		Chunk           *int                `json:"chunk"`
		QuestionID      *string             `json:"question_id"`
		Prediction      *string             `json:"prediction"`
		FinishReason    string              `json:"finish_reason"`
		Advantage       float64             `json:"advantage"`
		PolicyVersion   int64               `json:"policy_version"`
		Seed            int64               `json:"seed"`
		MaxTokens       int                 `json:"max_tokens"`
		PrefixID        int                 `json:"prefix_id"`
		SharedPrefixLen int                 `json:"shared_prefix_len"`
		StoreSize       int                 `json:"store_size"`
		Overflowed      bool                `json:"overflowed"`
		Actions         []action            `json:"actions"`
		Retrieved       []trajectory.Hit    `json:"retrieved"`
		Logprobs        []float32           `json:"logprobs"`
		Details         *trajectory.Details `json:"details,omitempty"`
	}{
		stepLine: common, Batch: sel.batch, Place: sel.group.Place, Phase: s.Phase, Chunk: chunk,
		QuestionID: nullIfZero(s.QuestionID), Prediction: nullIfZero(s.Prediction), FinishReason: s.FinishReason,
		Advantage: member.StepAdvantage(r.step), PolicyVersion: s.PolicyVersion, Seed: s.Seed, MaxTokens: s.MaxTokens,
		PrefixID: s.PrefixID, SharedPrefixLen: s.SharedPrefixLen, StoreSize: s.StoreSize, Overflowed: member.Overflowed,
		Actions: actions, Retrieved: notNil(s.Retrieved), Logprobs: notNil(s.Logprobs), Details: member.Details,
	}, nil
}

func nullIfZero[T comparable](v T) *T {
	var zero T
	if v == zero {
		return nil
	}
	return &v
}

// notNil makes an empty list [] in JSON, not null.
func notNil[T any](list []T) []T {
	if list == nil {
		return []T{}
	}
	return list
}
