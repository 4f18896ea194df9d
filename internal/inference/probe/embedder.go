package probe

import (
	"context"
	"slices"

	"github.com/memroll/memroll/internal/inference/client"
	"github.com/memroll/memroll/internal/platform/fault"
)

// An EmbedderReport is what a run needs to know of its embedding server.
type EmbedderReport struct {
	Model string
	Size  int   // of its vectors
	Err   error // the cause of the check that failed, or nil
}

// Embedder checks an embedding server. Model "" is the one that embeds.
func Embedder(ctx context.Context, s *client.Server, model string) (EmbedderReport, []Check) {
	ctx = impatient(ctx)
	c, err := reach(ctx, s)
	report, checks := EmbedderReport{Err: err}, []Check{c.named("embedder server")}
	if err != nil {
		return report, checks
	}
	ctx, cancel := withProbeTimeout(ctx)
	defer cancel()
	if report.Model, report.Err = s.EmbeddingModel(ctx, model); report.Err != nil {
		return report, append(checks, result(Fail, "%v", report.Err).named("embedder model"))
	}
	checks = append(checks, result(OK, "%q", report.Model).named("embedder model"))

	vectors, err := s.Embed(ctx, report.Model, []string{"Ada lives in Lima.", "Copper conducts heat well."}, true)
	if err == nil && slices.Equal(vectors[0], vectors[1]) {
		err = fault.Errorf(fault.Fatal, "%s gives unrelated texts the same vector, so retrieval would be blind; check its model and pooling", s.URL())
	}
	if report.Err = err; err != nil {
		return report, append(checks, result(Fail, "%v", err).named("embedder vectors"))
	}
	report.Size = len(vectors[0])
	return report, append(checks, result(OK, "%d values each", report.Size).named("embedder vectors"))
}
