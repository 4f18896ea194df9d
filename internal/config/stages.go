package config

import (
	"cmp"

	"github.com/memroll/memroll/internal/data/tasklist"
	"github.com/memroll/memroll/internal/platform/fault"
)

// A Stage is one record of train.stages. What it leaves out is as under tasks and eval.
type Stage struct {
	Files                 []string `yaml:"files,omitempty" kind:"path" help:"as tasks.files"`
	Documents             int      `yaml:"documents,omitempty" min:"1" help:"as tasks.documents"`
	MinQuestions          int      `yaml:"min_questions,omitempty" min:"1" help:"as tasks.min_questions"`
	MaxQuestions          int      `yaml:"max_questions,omitempty" min:"1" help:"as tasks.max_questions"`
	ConversationQuestions int      `yaml:"conversation_questions,omitempty" min:"1" help:"as tasks.conversation_questions"`
	Limit                 int      `yaml:"limit,omitempty" min:"1" help:"as tasks.limit"`

	UntilBatch  int      `yaml:"until_batch,omitempty" min:"1" help:"the stage's last batch, counted from the run's start"`
	UntilReward *float64 `yaml:"until_reward,omitempty" help:"the held-out reward that ends it"`
	EvalFiles   []string `yaml:"eval_files,omitempty" kind:"path" help:"the held-out tasks for until_reward"`
}

// Tasks returns the stage's tasks, in a run whose own are given.
func (s Stage) Tasks(own tasklist.Settings) tasklist.Settings {
	if len(s.Files) > 0 {
		own.Files = s.Files
	}
	own.Documents = cmp.Or(s.Documents, own.Documents)
	own.MinQuestions = cmp.Or(s.MinQuestions, own.MinQuestions)
	own.MaxQuestions = cmp.Or(s.MaxQuestions, own.MaxQuestions)
	own.ConversationQuestions = cmp.Or(s.ConversationQuestions, own.ConversationQuestions)
	own.Limit = cmp.Or(s.Limit, own.Limit)
	return own
}

// CheckStages refuses stages that a training run could not follow.
func (c *Config) CheckStages() error {
	earlier := 0
	for i, s := range c.Train.Stages {
		n, tasks := i+1, s.Tasks(c.Tasks)
		switch {
		case s.UntilBatch == 0 && s.UntilReward == nil:
			return fault.Inputf("stage %d has no end; give it until_batch or until_reward. The last stage is not listed, as it is the run's own tasks", n)
		case s.UntilBatch > 0 && s.UntilBatch <= earlier:
			return fault.Inputf("stage %d has until_batch %d, and an earlier stage has %d; count from the run's start", n, s.UntilBatch, earlier)
		case s.UntilReward == nil && len(s.EvalFiles) > 0:
			return fault.Inputf("stage %d has eval_files, which serve only until_reward; give that too, or drop them", n)
		case s.UntilReward != nil && len(s.EvalFiles)+len(c.Eval.Files) == 0:
			return fault.Inputf("stage %d has until_reward, but no held-out tasks; give it eval_files, or the run --eval-tasks FILE", n)
		case s.UntilReward != nil && c.Eval.Every == 0:
			return fault.Inputf("stage %d has until_reward, but eval.every is 0, so nothing is evaluated on the way; raise eval.every", n)
		case tasks.MinQuestions > tasks.MaxQuestions:
			return fault.Inputf("stage %d has min_questions %d, above max_questions, which is %d", n, tasks.MinQuestions, tasks.MaxQuestions)
		}
		earlier = max(earlier, s.UntilBatch)
	}
	return nil
}
