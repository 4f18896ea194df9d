package service

import (
	"context"
	"log/slog"

	"github.com/memroll/memroll/internal/config"
	"github.com/memroll/memroll/internal/fault"
	"github.com/memroll/memroll/internal/rig"
)

// rigWithoutPolicy has all that an environment needs, for callers who sample
// themselves. Its judge does not wait out an outage: the caller repeats the request.
func rigWithoutPolicy(ctx context.Context, c config.Config, log *slog.Logger) (*rig.Rig, error) {
	if c.Policy.Tokenizer == "" {
		return nil, fault.Inputf("give --policy URL to serve groups and environments, or --tokenizer DIR|HUB-ID for environments alone")
	}
	assets, err := rig.ReadAssets(ctx, &c, c.Policy.Tokenizer)
	if err != nil {
		return nil, err
	}
	r, err := rig.OpenEmbedder(ctx, c, log)
	if err != nil {
		return nil, err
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
		return nil, err
	}
	return r, nil
}
