package release

import (
	"context"
	"net/http/httptest"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/memroll/memroll/internal/app/sample"
	"github.com/memroll/memroll/internal/app/train"
	"github.com/memroll/memroll/internal/config"
	"github.com/memroll/memroll/internal/inference/tokenizer"
	"github.com/memroll/memroll/internal/inference/tokenizer/tokenizertest"
	"github.com/memroll/memroll/internal/runfolder"
	"github.com/memroll/memroll/internal/testkit/scripted"
	"github.com/memroll/memroll/internal/testkit/simvllm"
	"github.com/memroll/memroll/internal/testkit/testenv/simtest"
)

// resumeWeb finishes the run in web/ from the cache, and counts the steps of tasks that were done.
func resumeWeb(t *testing.T, c config.Config, dir string) (repeated int64) {
	t.Helper()
	var again atomic.Int64
	browse := scripted.NewWeb(t, 4).Policy
	_, server := simtest.Serve(t, simvllm.Options{Policy: func(call simvllm.Call) string {
		if strings.Contains(call.Prompt, "friend of Ada") && !strings.Contains(call.Prompt, "friend of Ada2") {
			again.Add(1)
		}
		return browse(call)
	}})
	c.Policy.URLs, c.Policy.Tokenizer = []string{server.URL}, tokenizertest.Dir(t)
	if _, err := sample.Run(t.Context(), c, dir, display(t)); err != nil {
		t.Fatal(err)
	}
	return again.Load()
}

func TestAKilledRunGoesOnFromTheWebCache(t *testing.T) {
	c := enter(t, "web.yaml")
	verify(t, "web", 1, 1)
	first := read(t, "web/"+runfolder.BatchName(1))
	if n := resumeWeb(t, c, "web"); n > 0 {
		t.Errorf("%d steps of finished groups were taken again", n)
	}
	verify(t, "web", 2, 0)
	if _, err := os.Stat("web/" + runfolder.AsideFile); err == nil {
		t.Errorf("the cache missed: %s", read(t, "web/"+runfolder.AsideFile))
	}
	if read(t, "web/"+runfolder.BatchName(1)) != first {
		t.Error("the first batch has changed")
	}
}

// serveModel simulates a server of model/, and returns its address.
func serveModel(t *testing.T) string {
	t.Helper()
	tok, err := tokenizer.Load(t.Context(), "model")
	if err != nil {
		t.Fatal(err)
	}
	server := httptest.NewServer(simvllm.New(simvllm.Options{
		Model: "model", Tokenizer: tok, MaxLen: 256,
		Policy: func(call simvllm.Call) string {
			return "<answer>" + []string{"Lima", "Oslo"}[call.Seed%2] + "</answer>"
		},
	}))
	t.Cleanup(server.Close)
	return server.URL
}

// resumeTraining takes train/ to batch 3, with a simulated server and an empty checkpoint for a trainer.
func resumeTraining(t *testing.T, c config.Config) train.Summary {
	t.Helper()
	c.Policy.URLs, c.Train.Batches, c.Train.StartTrainer = []string{serveModel(t)}, 3, false

	ctx, stop := context.WithCancel(t.Context())
	var trainer sync.WaitGroup
	defer trainer.Wait()
	defer stop()
	trainer.Go(func() {
		for ; ctx.Err() == nil; time.Sleep(3 * time.Millisecond) {
			if _, err := os.Stat("train/" + runfolder.BatchName(3)); err == nil {
				_ = os.MkdirAll("train/"+runfolder.CheckpointName(3), 0o777)
			}
		}
	})
	s, err := train.Run(ctx, c, "train", display(t))
	if err != nil {
		t.Fatal(err)
	}
	return s
}

func TestATrainingRunGoesOn(t *testing.T) {
	c := enter(t, "train.yaml")
	verify(t, "train", 2, 0)
	scores := read(t, "train/"+runfolder.EvalFile)
	s := resumeTraining(t, c)
	verify(t, "train", 3, 0)
	if s.MaxPolicyVersion != 2 || s.EvalBefore == nil || s.EvalAfter == nil || !strings.HasPrefix(read(t, "train/"+runfolder.EvalFile), scores) {
		t.Errorf("%+v\n%s", s, read(t, "train/"+runfolder.EvalFile))
	}
}
