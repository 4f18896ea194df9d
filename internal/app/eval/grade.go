package eval

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/memroll/memroll/internal/app/eval/diagnose"
	"github.com/memroll/memroll/internal/memory/memsys"
	"github.com/memroll/memroll/internal/platform/fault"
	"github.com/memroll/memroll/ops"
	"github.com/memroll/memroll/reward"
	"github.com/memroll/memroll/task"
)

// attempt is what stays in memory of a job.
type attempt struct {
	outcomes []outcome // by question
	cost     *Cost     // nil unless every question was answered
	unparsed Unparsed
	conduct  Conduct
	headline reward.Metric
}

// outcome is the figures of a [Result], and where its line is.
type outcome struct {
	line                span
	failure             string
	tooLong, blank      bool
	overflowed, trimmed bool
	// unjudged marks a failure that has an answer, and thus em and f1.
	unjudged          bool
	correct           bool
	em, f1, headline  float64
	why               diagnose.Class
	oracle            *bool
	recall, preserved *float64
}

func (o outcome) failed() bool { return o.failure != "" }

func (o outcome) credit() *float64 { return new(credit(o.correct)) }

func (o outcome) oracleCredit() *float64 {
	if o.oracle == nil {
		return nil
	}
	return new(credit(*o.oracle))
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

// grade scores the job's answers, and spools a line for each question.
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
	done := attempt{outcomes: make([]outcome, len(j.answers)), cost: j.cost(memories), headline: j.headline()}
	for _, a := range j.answers {
		if a != nil { // one building counts, as in the cost
			done.unparsed.Reading = memories[a.Memory].Usage.Unparsed
			done.unparsed.Answering += a.Usage.Unparsed
		}
	}
	done.conduct = j.conduct(memories)
	return done, inLanes(ctx, j.grading, all(len(j.answers)), func(ctx context.Context, q int) (err error) {
		question, a, failure, o := j.task.Questions[q], j.answers[q], j.failures[q], &done.outcomes[q]
		line := Result{
			Format: format, System: j.row.Name, TaskID: j.set.heads[j.place].id, QuestionID: question.ID,
			Dataset: j.set.Name, Documents: j.set.Documents, Repeat: j.repeat, Category: question.Category, Unanswerable: question.Unanswerable,
		}
		if a != nil {
			line.Prediction, line.Key, line.EM, line.F1 = a.text(), answerKey(j.key(), q), &o.em, &o.f1
			line.InvalidActions = conductOf(a.Steps).InvalidActions
			if *o, failure = j.score(ctx, q, memories[a.Memory].Trace); failure != nil && !concernsOneQuestion(ctx, failure) {
				return failure
			}
		}
		if failure != nil {
			*o = outcome{failure: failure.Error(), tooLong: errors.Is(failure, fault.ErrTooLong), unjudged: a != nil, em: o.em, f1: o.f1}
			line.Error = o.failure
		} else if j.headline() == byReward {
			line.EM, line.F1, line.Reward = nil, nil, &o.headline
		} else {
			line.Correct, line.Why = &o.correct, o.why
			line.OracleCorrect, line.EvidenceRecall, line.EvidencePreserved = o.oracle, o.recall, o.preserved
		}
		o.line, err = j.results.append(line)
		return err
	})
}

// concernsOneQuestion tells a judge that fails on one answer from one that would fail on all.
func concernsOneQuestion(ctx context.Context, err error) bool {
	return ctx.Err() == nil && fault.IsIsolated(err)
}

func (j *job) score(ctx context.Context, q int, trace *Trace) (o outcome, err error) {
	question, a := j.task.Questions[q], j.answers[q]
	if j.headline() == byReward {
		return outcome{headline: a.Reward, overflowed: a.Overflowed}, nil
	}
	o.blank, o.recall, o.preserved = a.Text == "", a.Recall, a.Preserved
	o.overflowed, o.trimmed = a.Overflowed, a.Usage.Trimmed > 0
	o.em, o.f1 = reward.Measure(j.task.Dataset, question, a.text())
	if o.correct, err = j.judge.correct(ctx, j.task, question, a.text()); err != nil {
		return o, err
	}
	o.headline = credit(o.correct)
	if j.headline() == reward.MetricF1 {
		o.headline = o.f1
	}
	// The oracle and the class are extras, whose failure must not cost the answer its score.
	extra := func(what string, err error) error {
		if err == nil || !concernsOneQuestion(ctx, err) {
			return err
		}
		j.log.Warn(fmt.Sprintf("%s, task %s: %s is left out: %v", j.row.Name, j.task.ID, what, err))
		return nil
	}
	if oracle := j.oracles[q]; oracle != nil {
		correct, err := j.judge.correct(ctx, j.task, question, oracle.text())
		if err == nil {
			o.oracle = &correct
		} else if err := extra("the oracle's answer", err); err != nil {
			return o, err
		}
	}
	switch {
	case o.correct || trace == nil:
		return o, nil
	case o.overflowed:
		o.why = diagnose.Overflowed
		return o, nil
	case o.blank:
		o.why = diagnose.NoAnswer
		return o, nil
	case question.Unanswerable: // there was nothing to keep
		o.why = diagnose.AnsweredWrongly
		return o, nil
	}
	var enough diagnose.Test
	if j.row.Config.Eval.Diagnose == byJudge {
		enough = diagnose.ByModel(j.task, question, j.judge.agrees)
	} else {
		enough = j.corpus().ByStrings(question)
	}
	why, err := diagnose.Classify(ctx, trace.texts(a, j.row.system.AnswersItself), enough)
	if err == nil {
		o.why = why
	}
	return o, extra("the class of a wrong answer", err)
}

// cost counts one building of the memory, even if a resume took two.
func (j *job) cost(memories map[string]*Memory) *Cost {
	var answering memsys.Usage
	longest := 0.0
	for _, a := range j.answers {
		if a == nil {
			return nil
		}
		answering.Add(a.Usage)
		longest = max(longest, a.WallSeconds)
	}
	m, u := memories[j.answers[0].Memory], answering
	u.Add(m.Usage)
	return &Cost{
		Calls: float64(u.Calls), ReadingCalls: float64(m.Usage.Calls), PromptTokens: float64(u.PromptTokens), CompletionTokens: float64(u.CompletionTokens),
		Cut: float64(u.Cut), Embedded: float64(u.Embedded), Reranked: float64(u.Reranked), WebCalls: float64(u.WebCalls),
		Seconds: u.InCalls.Seconds(), WallSeconds: m.WallSeconds + longest, StoreUnits: float64(m.Units), StoreTokens: float64(m.Tokens),
	}
}
