package eval

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/memroll/memroll/internal/app/eval/diagnose"
	"github.com/memroll/memroll/internal/platform/fault"
	"github.com/memroll/memroll/ops"
	"github.com/memroll/memroll/reward"
	"github.com/memroll/memroll/task"
)

// attempt is what stays in memory of a job.
type attempt struct {
	outcomes []outcome // by question
	work
}

// outcome is a [Result], with what only the summary counts.
type outcome struct {
	Result
	metric                              reward.Metric
	headline                            *float64
	tooLong, blank, overflowed, trimmed bool
}

// text reads the answer by today's rules, as one that was saved may still hold
// a box or thinking.
func (a *Answer) text() string { return cmp.Or(ops.UntaggedAnswer(a.Text, false), a.Text) }

func (j *job) headline() reward.Metric {
	if !task.BuiltIn(j.task.Env) {
		return byReward
	}
	return headlineMetric(j.task.Dataset, j.judge.model.Judge != nil)
}

// grade scores the job's answers.
func (j *job) grade(ctx context.Context) (attempt, error) {
	memories := map[string]*Memory{}
	for _, a := range j.answers {
		if a == nil || memories[a.Memory] != nil {
			continue
		}
		m, err := get[Memory](j.row.journal, a.Memory)
		if err != nil {
			return attempt{}, err
		}
		memories[a.Memory] = m
	}
	done := attempt{outcomes: make([]outcome, len(j.answers)), work: workOf(j.answers, memories)}
	return done, inParallel(ctx, j.grading, all(len(j.answers)), func(ctx context.Context, q int) error {
		question, failure, o := j.task.Questions[q], j.failures[q], &done.outcomes[q]
		o.metric = j.headline()
		o.Result = Result{
			Format: format, System: j.row.Name, TaskID: j.set.heads[j.place].id, QuestionID: question.ID,
			Dataset: j.set.Name, Documents: j.set.Documents, Repeat: j.repeat, Category: question.Category, Unanswerable: question.Unanswerable,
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
