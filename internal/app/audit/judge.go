package audit

import (
	"context"

	"github.com/memroll/memroll/internal/config"
	"github.com/memroll/memroll/internal/inference/judge"
	"github.com/memroll/memroll/internal/wire"
	"github.com/memroll/memroll/reward"
)

// ScoreWithJudge is [Score] with the judge that c names, if o asks for its verdicts.
func ScoreWithJudge(ctx context.Context, c config.Config, dir string, o ScoreOptions) (Scores, error) {
	if c.Judge.URL != "" && o.Metric == reward.MetricJudge {
		j, err := judge.Open(ctx, c.Judge, wire.Remote(&c, nil))
		if err != nil {
			return Scores{}, err
		}
		defer j.Close()
		j.FailFast = true
		o.Judge, o.JudgeURL, o.JudgeModel = j.Judge, j.Server.URL(), j.Served.ID
	}
	return Score(ctx, dir, o)
}
