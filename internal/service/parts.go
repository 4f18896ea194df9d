package service

import (
	"context"
	"fmt"

	"golang.org/x/sync/semaphore"

	"github.com/memroll/memroll/internal/config"
	"github.com/memroll/memroll/internal/doctor"
	"github.com/memroll/memroll/internal/embed"
	"github.com/memroll/memroll/internal/fault"
	"github.com/memroll/memroll/internal/judge"
	"github.com/memroll/memroll/internal/rig"
	"github.com/memroll/memroll/reward"
	"github.com/memroll/memroll/store"
)

// parts are all that an environment needs.
type parts struct {
	*rig.Prompts
	scorer        reward.Scorer
	contextTokens int // 0 if unknown
	embedderName  string
	release       func()
}

// partsWithoutPolicy is for callers who sample themselves. Unlike a rig's, its
// embedder and judge do not wait out an outage: the caller repeats the request.
func partsWithoutPolicy(ctx context.Context, c *config.Config) (p parts, err error) {
	if c.Policy.Tokenizer == "" {
		return p, fault.Inputf("give --policy URL to serve groups and environments, or --tokenizer DIR|HUB-ID for environments alone")
	}
	assets, err := rig.ReadAssets(ctx, c, c.Policy.Tokenizer)
	if err != nil {
		return p, err
	}
	p = parts{scorer: reward.Scorer{Metric: c.Reward.Metric}, contextTokens: c.Policy.ContextTokens, release: func() {}}
	if c.Reward.Metric == reward.MetricJudge {
		if p.scorer.Judge, err = openJudge(ctx, c.Judge); err != nil {
			return p, fmt.Errorf("the judge: %w", err)
		}
	}
	embedder, err := p.openEmbedder(ctx, c.Embedder)
	if err != nil {
		return p, fmt.Errorf("the embedder: %w", err)
	}
	if p.Prompts, err = rig.NewPrompts(c, assets, embedder); err != nil {
		p.release()
	}
	return p, err
}

func (p *parts) openEmbedder(ctx context.Context, c config.Embedder) (store.Embedder, error) {
	if c.URL == "" && c.Model != "" {
		return nil, fault.Inputf("embedder.model is %s, so give its server with --embedder URL", c.Model)
	}
	if c.URL == "" {
		p.embedderName = rig.LexicalName
		return embed.Lexical(embed.DefaultLexicalSize), nil
	}
	server, err := rig.Dial("EMBEDDER", c.URL, c.Timeout, c.Attempts)
	if err != nil {
		return nil, err
	}
	report, _ := doctor.Embedder(ctx, server, c.Model)
	if report.Err != nil {
		return nil, report.Err
	}
	batcher := embed.NewBatcher(func(ctx context.Context, texts []string) ([][]float32, error) {
		return server.Embed(ctx, report.Model, texts, c.Truncate)
	}, embed.BatcherOptions{MaxBatch: c.BatchSize, InFlight: c.Concurrency, CacheBytes: c.CacheMB << 20})
	p.embedderName, p.release = report.Model, batcher.Close
	return batcher, nil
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
