package audit

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"slices"

	"github.com/memroll/memroll/internal/config"
	"github.com/memroll/memroll/internal/inference/judge"
	"github.com/memroll/memroll/internal/inference/tokenizer"
	"github.com/memroll/memroll/internal/platform/fault"
	"github.com/memroll/memroll/internal/platform/settings"
	"github.com/memroll/memroll/internal/runfolder"
	"github.com/memroll/memroll/internal/wire"
	"github.com/memroll/memroll/reward"
)

// ScoreOptions says how to score again. An empty Metric or Advantage is the run's own.
type ScoreOptions struct {
	Metric    reward.Metric
	Advantage reward.Baseline
	// Config has the settings that the user gave this command, and Given their
	// keys. Of the section reward, only those replace the run's. It may be nil.
	Config *config.Config
	Given  []string
	// Judge is needed to score by judge. Without it and without a Metric, a
	// judged run keeps its scores.
	Judge reward.Judge
	// JudgeURL and JudgeModel go into the new folder's settings.
	JudgeURL, JudgeModel string
	// Tokenizer, if not nil, is tried before those that the run names.
	Tokenizer *tokenizer.Tokenizer
	// Out is a new run folder to write, if it is not empty.
	Out string
}

// keepsScores reports whether the run's own scores stand, as only a judge could give them again.
func (o ScoreOptions) keepsScores(metric reward.Metric) bool {
	return metric == reward.MetricJudge && o.Judge == nil
}

// namesFunction reports whether the user chose a function, or chose to have none.
func (o ScoreOptions) namesFunction() bool {
	return slices.Contains(o.Given, wire.FunctionKey) || slices.Contains(o.Given, wire.URLKey)
}

// over returns the run's rules with the user's changes.
func (o ScoreOptions) over(rules reward.Settings) (reward.Settings, error) {
	for _, s := range settings.Of("reward", &rules) {
		if slices.Contains(o.Given, s.Key) {
			given, _ := o.Config.Settings().Find(s.Key) // a Config has every setting
			s.Take(given)
		}
	}
	rules.Metric, rules.Advantage = cmp.Or(o.Metric, rules.Metric), cmp.Or(o.Advantage, rules.Advantage)
	if rules.Function != "" && rules.URL != "" {
		return rules, fault.Inputf("give reward.function or reward.url, and not both")
	}
	return rules, nil
}

// checkKeptFunction is for a run whose function is not named again. Its stored
// results stand as long as the scores that it was given do.
func checkKeptFunction(f *runfolder.Folder, s Scores, o ScoreOptions) error {
	if f.Metadata().Function == "" || o.namesFunction() {
		return nil
	}
	if s.Old.Metric != s.New.Metric || !slices.Equal(s.Old.Versions, s.New.Versions) || o.Judge != nil {
		return fault.Inputf("a function made the rewards of %s from its old scores, and is run only when you name it; "+
			"add --set reward.function=FILE.py:NAME or --set reward.url=URL, or --set reward.function= to score without one", f.Dir())
	}
	slog.Info(fmt.Sprintf("a function made the rewards of %s, and its stored results are kept; name it with --set to run it again", f.Dir()))
	return nil
}

// ScoreWithJudge is [Score] with the judge that o.Config names, if o asks for its verdicts.
func ScoreWithJudge(ctx context.Context, dir string, o ScoreOptions) (Scores, error) {
	if c := o.Config; c.Judge.URL != "" && o.Metric == reward.MetricJudge {
		j, err := judge.Open(ctx, c.Judge, wire.Remote(c, nil))
		if err != nil {
			return Scores{}, err
		}
		defer j.Close()
		j.FailFast = true
		o.Judge, o.JudgeURL, o.JudgeModel = j.Judge, j.Server.URL(), j.Served.ID
	}
	return Score(ctx, dir, o)
}
