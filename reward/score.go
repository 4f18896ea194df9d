// Package reward turns finished trajectories into what a trainer learns from,
// in three stages. [Scorer.Grade] scores a trajectory, [Settings.AddTerms] adds
// the reward [Terms] that are switched on to the score, or to what a user's
// function gave in its place, and [Settings.SetAdvantages] compares
// a group's rewards and gives each step its advantage, by one of the [Credits].
// It knows nothing of models, servers or files.
package reward

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/memroll/memroll/task"
	"github.com/memroll/memroll/trajectory"
)

// Metric is a way to score one answer. The zero value is [MetricEM].
type Metric string

// The metrics.
const (
	MetricEM       Metric = "em"       // 1 for an [ExactMatch]
	MetricF1       Metric = "f1"       // [F1]
	MetricContains Metric = "contains" // 1 if a gold is among the answer's words
	MetricJudge    Metric = "judge"    // 1 for an exact match or an answer that the [Judge] accepts
)

// Judge decides whether a prediction answers a question. For an unanswerable
// question it decides whether the prediction abstains. It is called from
// several goroutines at once.
type Judge interface {
	Correct(ctx context.Context, q task.Question, prediction string) (bool, error)
}

// Version numbers the scoring rules. It rises whenever an answer's score can
// change, and runs record it, so that their rewards can be computed again.
//
// Version 1 scores a task of no known benchmark as HotpotQA does, and its
// rewards are the benchmarks' own scores even where those pay for a hedge.
const Version = 2

// Scorer scores a trajectory's answers. The zero value scores by exact match.
type Scorer struct {
	Metric Metric
	// Judge is needed by [MetricJudge] and ignored by the other metrics.
	Judge Judge
	// Version selects the rules of an earlier [Version]. Zero means the latest.
	Version int
	// Official makes the scores those of [Measure] even where that pays for a
	// hedge. It is for evaluation, and not for rewards.
	Official bool
}

// judgedAtOnce bounds the judge calls of one Score; a conversation can have
// hundreds of questions.
const judgedAtOnce = 16

// Score returns the mean score of t's questions, from 0 to 1. Predictions are
// keyed by question id, and each is compared with its own question's golds
// only, taking the best. An absent or blank prediction scores 0. An
// unanswerable question scores 1 if the prediction abstains in words, such as
// "unknown". Exact match and F1 are those of [Measure] for t.Dataset.
//
// Unless s is Official, a hedge gains nothing: a guess beside an abstention
// scores 0, and several guesses earn no more than one of them would on average.
//
// The judge is not asked about a blank prediction, an exact match, a plain
// abstention from an unanswerable question, or PersonaMem's multiple choice.
// If it fails, Score fails.
func (s Scorer) Score(ctx context.Context, t task.Task, predictions map[string]string) (float64, error) {
	scores, err := s.byQuestion(ctx, t, predictions)
	if err != nil {
		return 0, err
	}
	return meanScore(scores), nil
}

// Grade sets m's reward to the built-in one, and records that in its details if
// it has any. It is the [Scorer.Score] of its answers or, in an environment that
// gives its own rewards, the sum of those.
func (s Scorer) Grade(ctx context.Context, t task.Task, m *trajectory.Trajectory) error {
	score, byID := m.Return(), map[string]float64(nil)
	if task.BuiltIn(t.Env) {
		scores, err := s.byQuestion(ctx, t, m.Predictions())
		if err != nil {
			return err
		}
		score, byID = meanScore(scores), map[string]float64{}
		for i, q := range t.Questions {
			byID[q.ID] = scores[i]
		}
	}
	m.Reward = score
	if m.Details != nil {
		m.Details.Score, m.Details.Scores = score, byID
	}
	return nil
}

// meanScore sorts, so that the same scores give the same bits whichever questions earned them.
func meanScore(scores []float64) float64 { return mean(slices.Sorted(slices.Values(scores))) }

func (s Scorer) byQuestion(ctx context.Context, t task.Task, predictions map[string]string) ([]float64, error) {
	if err := s.check(t); err != nil {
		return nil, err
	}
	scores := make([]float64, len(t.Questions))
	judging, ctx := errgroup.WithContext(ctx)
	judging.SetLimit(judgedAtOnce)
	for i, q := range t.Questions {
		prediction := predictions[q.ID]
		if strings.TrimSpace(prediction) == "" {
			continue
		}
		var final bool
		scores[i], final = s.byText(t.Dataset, q, prediction)
		if final {
			continue
		}
		judging.Go(func() error {
			if err := ctx.Err(); err != nil {
				return err
			}
			correct, err := s.Judge.Correct(ctx, q, prediction)
			if err != nil {
				return fmt.Errorf("judging question %s of task %s: %w", q.ID, t.ID, err)
			}
			scores[i] = oneIf(correct)
			return nil
		})
	}
	return scores, judging.Wait()
}

// byText returns an answer's score without the judge, and whether that is final.
func (s Scorer) byText(dataset string, q task.Question, prediction string) (score float64, final bool) {
	if s.Version == 1 && !official(dataset) {
		dataset = hotpotQA
	}
	em, f1 := Measure(dataset, q, prediction)
	mayHedge := em < 1 && !s.Official && s.Version != 1 && dataset != personaMem
	switch {
	case s.Metric == MetricF1 && mayHedge && f1 > 0:
		return min(f1, hedgeLimit(dataset, q, prediction)), true
	case s.Metric == MetricF1:
		return f1, true
	case s.Metric == MetricContains && em < 1 && !q.Unanswerable && dataset != personaMem:
		return oneIf(containsGold(q, prediction, !s.Official)), true
	case s.Metric != MetricJudge || em == 1 || dataset == personaMem:
		return em, true
	}
	return 0, mayHedge && !q.Unanswerable && (abstainsInPart(q, prediction) || goldAmongGuesses(dataset, q, prediction))
}

func (s Scorer) check(t task.Task) error {
	switch s.Metric {
	case "", MetricEM, MetricF1, MetricContains:
	case MetricJudge:
		if s.Judge == nil {
			return errors.New(`the metric "judge" needs a judge; name one or choose "em" or "f1"`)
		}
	default:
		return fmt.Errorf(`unknown metric %q; choose "em", "f1", "contains" or "judge"`, s.Metric)
	}
	if s.Version < 0 || s.Version > Version {
		return fmt.Errorf("scoring version %d is unknown to this program, whose latest is %d; use a newer release", s.Version, Version)
	}
	if len(t.Questions) == 0 {
		return fmt.Errorf("task %s has no questions to score", t.ID)
	}
	for _, q := range t.Questions {
		if len(q.Answers) == 0 && !q.Unanswerable {
			return fmt.Errorf("question %s of task %s has no answers and is not marked unanswerable", q.ID, t.ID)
		}
	}
	return nil
}

func oneIf(right bool) float64 {
	if right {
		return 1
	}
	return 0
}

func mean(xs []float64) float64 {
	sum := 0.0
	for _, x := range xs {
		sum += x
	}
	return sum / float64(len(xs))
}
