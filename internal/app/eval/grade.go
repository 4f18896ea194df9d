package eval

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/memroll/memroll/internal/app/eval/diagnose"
	"github.com/memroll/memroll/internal/memory/memsys"
	"github.com/memroll/memroll/internal/platform/fault"
	"github.com/memroll/memroll/ops"
	"github.com/memroll/memroll/reward"
	"github.com/memroll/memroll/task"
)

// attempt is what stays in memory of a job: figures and predictions, and no step or prompt.
type attempt struct {
	outcomes  []outcome  // by question
	memory    memoryCost // of one building, even if a resume took two
	answering memsys.Usage
	slowest   float64 // the seconds of one answer
	steps     StepCounts
	partial   bool // some question has no answer
	// withdrawn is by withdrawn value, and unlisted says that the memory's contents are not known.
	withdrawn []*outcome
	unlisted  bool
}

// outcome is a [Result], with what only the summary counts.
type outcome struct {
	Result
	at                                  position
	seed                                int // its position among the row's
	metric                              reward.Metric
	headline                            *float64
	tooLong, blank, overflowed, trimmed bool
	// other marks a question on what should be kept, in a task that withdraws something.
	other bool
	// withdrawal is set if the outcome is a withdrawn value's, and not a question's.
	withdrawal *Withdrawal
}

// position is that of one question in a row's sets.
type position struct{ set, task, question int }

// text reads the answer by today's rules, as one that was saved may still hold
// a box or thinking.
func (a *Answer) text() string { return cmp.Or(ops.UntaggedAnswer(a.Text, false), a.Text) }

// headline takes F1 for a benchmark that is judged, when there is no judge:
// its golds are phrases that a right answer seldom matches exactly.
func (j *job) headline() reward.Metric {
	switch {
	case !task.BuiltIn(j.task.Env):
		return byReward
	case j.judge.model.Judge != nil:
		return reward.MetricJudge
	case reward.OwnMetric(j.task.Dataset) == reward.MetricEM:
		return reward.MetricEM
	}
	return reward.MetricF1
}

// grade scores the job's answers, and counts the work that they took.
func (j *job) grade(ctx context.Context) (attempt, error) {
	done := attempt{outcomes: make([]outcome, len(j.answers)), partial: slices.Contains(j.answers, nil)}
	memories := map[string]*Memory{}
	var first *Memory
	for _, a := range j.answers {
		if a == nil {
			continue
		}
		done.answering.Add(a.Usage)
		done.slowest = max(done.slowest, a.WallSeconds)
		done.steps.add(countSteps(a.Steps))
		if memories[a.Memory] != nil {
			continue
		}
		m, err := get[Memory](j.row.journal, a.Memory)
		if err != nil {
			return done, err
		}
		if first == nil {
			first, done.memory = m, m.memoryCost
			done.steps.add(countSteps(cmp.Or(m.Trace, &Trace{}).Steps))
		}
		memories[a.Memory] = m
	}
	err := inParallel(ctx, j.grading, len(j.answers), func(ctx context.Context, q int) error {
		question, failure, o := j.info.questions[q], j.failures[q], &done.outcomes[q]
		o.at, o.seed, o.metric = position{j.set, j.place, q}, slices.Index(j.row.seeds, j.row), j.headline()
		o.Result = Result{
			Format: format, System: j.row.Name, Seed: j.row.Seed, TaskID: question.TaskID, QuestionID: question.ID,
			Dataset: question.Dataset, Documents: question.Documents, Repeat: j.repeat, Category: question.Category, Unanswerable: question.Unanswerable,
		}
		if a := j.answers[q]; a != nil {
			failure = j.score(ctx, q, memories[a.Memory].Trace, o)
			if failure != nil && !concernsOneQuestion(ctx, failure) {
				return failure
			}
		}
		if failure != nil {
			o.Error, o.tooLong = failure.Error(), errors.Is(failure, fault.ErrTooLong)
		}
		return nil
	})
	if err == nil {
		j.gradeForgetting(&done, first)
	}
	return done, err
}

// concernsOneQuestion tells a judge that fails on one answer from one that would fail on all.
func concernsOneQuestion(ctx context.Context, err error) bool {
	return ctx.Err() == nil && fault.IsIsolated(err)
}

// score fills in o for an answer that was given. If the judge fails, o has only exact match and F1.
func (j *job) score(ctx context.Context, q int, trace *Trace, o *outcome) error {
	question, a := j.task.Questions[q], j.answers[q]
	o.Prediction, o.Key, o.InvalidActions = strings.Clone(a.text()), answerKey(j.key(), q), countSteps(a.Steps).InvalidActions
	o.overflowed = a.Overflowed
	if o.metric == byReward {
		o.Reward = new(a.Reward)
		o.headline = o.Reward
		return nil
	}
	em, f1 := reward.Measure(j.task.Dataset, question, o.Prediction)
	o.EM, o.F1 = &em, &f1
	correct, err := j.judge.correct(ctx, j.task, question, o.Prediction)
	if err != nil {
		return err
	}
	o.Correct, o.headline = &correct, asScore(&correct)
	if o.metric == reward.MetricF1 {
		o.headline = &f1
	}
	o.blank, o.trimmed, o.EvidenceRecall, o.EvidencePreserved = a.Text == "", a.Usage.Trimmed > 0, a.Recall, a.Preserved
	if oracle := j.oracles[q]; oracle != nil {
		right, err := j.judge.correct(ctx, j.task, question, oracle.text())
		if err == nil {
			o.OracleCorrect = &right
		} else if err := j.leaveOut(ctx, "the oracle's answer", err); err != nil {
			return err
		}
	}
	if correct || trace == nil {
		return nil
	}
	why, err := j.classify(ctx, question, a, trace)
	if err != nil {
		return j.leaveOut(ctx, "the class of a wrong answer", err)
	}
	o.Why = why
	return nil
}

// leaveOut keeps the failure of an extra from costing the answer its score.
func (j *job) leaveOut(ctx context.Context, what string, err error) error {
	if !concernsOneQuestion(ctx, err) {
		return err
	}
	j.log.Warn(fmt.Sprintf("%s, task %s: %s is left out: %v", j.row.Name, j.task.ID, what, err))
	return nil
}

// classify says why an answer was wrong.
func (j *job) classify(ctx context.Context, q task.Question, a *Answer, trace *Trace) (diagnose.Class, error) {
	texts := trace.texts(a, j.row.system.AnswersItself)
	switch {
	case a.Overflowed:
		return diagnose.Overflowed, nil
	case a.Text == "":
		return diagnose.NoAnswer, nil
	case q.Unanswerable: // there was nothing to keep
		return diagnose.AnsweredWrongly, nil
	case j.row.Config.Eval.Diagnose == byJudge:
		return diagnose.Classify(ctx, texts, diagnose.ByModel(j.task, q, j.judge.agrees))
	}
	return diagnose.Classify(ctx, texts, j.corpus().ByStrings(q))
}

func countSteps(steps []Step) StepCounts {
	c := StepCounts{Steps: len(steps)}
	for _, s := range steps {
		c.NoAction += oneIf(len(s.Actions) == 0)
		for _, a := range s.Actions {
			c.InvalidActions += oneIf(a.Outcome.Invalid())
		}
	}
	return c
}
