package service

import (
	"context"
	"log/slog"

	"github.com/memroll/memroll/internal/config"
	"github.com/memroll/memroll/internal/platform/fault"
	"github.com/memroll/memroll/internal/wire"
)

// rigWithoutPolicy has all that an environment needs, for callers who sample
// themselves. Its judge does not wait out an outage: the caller repeats the request.
func rigWithoutPolicy(ctx context.Context, c config.Config, log *slog.Logger) (*wire.Rig, error) {
	if c.Policy.Tokenizer == "" {
		return nil, fault.Inputf("give --policy URL to serve groups and environments, or --tokenizer DIR|HUB-ID for environments alone")
	}
	assets, err := wire.ReadAssets(ctx, &c, c.Policy.Tokenizer)
	if err != nil {
		return nil, err
	}
	r, err := wire.OpenEmbedder(ctx, c, log)
	if err != nil {
		return nil, err
	}
	r.ContextTokens = c.Policy.ContextTokens
	if err = r.OpenJudge(ctx, false); err == nil {
		r.Prompts, err = wire.NewPromptsWith(&c, assets, r.Embedder, r.Tools())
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
