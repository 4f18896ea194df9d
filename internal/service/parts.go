package service

import (
	"context"
	"fmt"
	"log/slog"

	"golang.org/x/sync/semaphore"

	"github.com/memroll/memroll/internal/config"
	"github.com/memroll/memroll/internal/fault"
	"github.com/memroll/memroll/internal/judge"
	"github.com/memroll/memroll/internal/rig"
	"github.com/memroll/memroll/reward"
)

// parts are all that an environment needs.
type parts struct {
	*rig.Prompts
	scorer        reward.Scorer
	contextTokens int // 0 if unknown
	embedderName  string
	release       func()
}

func partsOf(r *rig.Rig) parts {
	return parts{Prompts: r.Prompts, scorer: r.Scorer, contextTokens: r.ContextTokens, embedderName: r.EmbedderName, release: r.Close}
}

// partsWithoutPolicy is for callers who sample themselves. Unlike a rig's, its
// judge does not wait out an outage: the caller repeats the request.
func partsWithoutPolicy(ctx context.Context, c config.Config, log *slog.Logger) (parts, error) {
	if c.Policy.Tokenizer == "" {
		return parts{}, fault.Inputf("give --policy URL to serve groups and environments, or --tokenizer DIR|HUB-ID for environments alone")
	}
	assets, err := rig.ReadAssets(ctx, &c, c.Policy.Tokenizer)
	if err != nil {
		return parts{}, err
	}
	scorer := reward.Scorer{Metric: c.Reward.Metric}
	if c.Reward.Metric == reward.MetricJudge {
		if scorer.Judge, err = openJudge(ctx, c.Judge); err != nil {
			return parts{}, fmt.Errorf("the judge: %w", err)
		}
	}
	r, err := rig.OpenEmbedder(ctx, c, log)
	if err != nil {
		return parts{}, err
	}
	r.Scorer, r.ContextTokens = scorer, c.Policy.ContextTokens
	if r.Prompts, err = rig.NewPromptsWith(&c, assets, r.Embedder, r.Tools()); err == nil {
		err = r.OpenWeb(ctx)
	}
	if err != nil {
		r.Close()
	}
	return partsOf(r), err
}

func openJudge(ctx context.Context, c config.Judge) (reward.Judge, error) {
	server, err := rig.Dial("JUDGE", c.URL, c.Timeout, c.Attempts)
	if err != nil {
		return nil, err
	}
	ask, err := server.Asker(ctx, c.Model)
	if err != nil {
		return nil, err
	}
	if _, err := ask(ctx, "Reply with the one word OK."); err != nil {
		return nil, err
	}
	slots := semaphore.NewWeighted(int64(c.Concurrency))
	return judge.New(func(ctx context.Context, prompt string) (string, error) {
		if err := slots.Acquire(ctx, 1); err != nil {
			return "", err
		}
		defer slots.Release(1)
		return ask(ctx, prompt)
	}), nil
}
