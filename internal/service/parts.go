package service

import (
	"context"
	"log/slog"

	"github.com/memroll/memroll/internal/config"
	"github.com/memroll/memroll/internal/fault"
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
	r, err := rig.OpenEmbedder(ctx, c, log)
	if err != nil {
		return parts{}, err
	}
	r.ContextTokens = c.Policy.ContextTokens
	if err = r.OpenJudge(ctx, false); err == nil {
		r.Prompts, err = rig.NewPromptsWith(&c, assets, r.Embedder, r.Tools())
	}
	if err == nil {
		err = r.OpenWeb(ctx)
	}
	if err != nil {
		r.Close()
	}
	return partsOf(r), err
}
