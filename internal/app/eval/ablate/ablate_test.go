package ablate_test

import (
	"context"
	"errors"
	"io"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/memroll/memroll/internal/app/eval"
	"github.com/memroll/memroll/internal/app/eval/ablate"
	"github.com/memroll/memroll/internal/config"
	"github.com/memroll/memroll/internal/inference/tokenizer/tokenizertest"
	"github.com/memroll/memroll/internal/platform/fault"
	"github.com/memroll/memroll/internal/platform/progress"
	"github.com/memroll/memroll/internal/runfolder"
	"github.com/memroll/memroll/internal/testkit/scripted"
	"github.com/memroll/memroll/internal/testkit/simvllm"
	"github.com/memroll/memroll/internal/web"
)

func serve(t *testing.T, o simvllm.Options) (*simvllm.Server, string) {
	o.Tokenizer = tokenizertest.New(t)
	sim := simvllm.New(o)
	server := httptest.NewServer(sim)
	t.Cleanup(server.Close)
	return sim, server.URL
}

func setUp(t *testing.T, policy func(simvllm.Call) string) (config.Config, *simvllm.Server) {
	t.Parallel()
	sim, url := serve(t, simvllm.Options{Policy: policy})
	c := config.Default()
	c.Policy.URLs, c.Policy.Tokenizer, c.Eval.Files = []string{url}, tokenizertest.Dir(t), []string{scripted.Tasks(t, 0, 6)}
	return c, sim
}

func run(t *testing.T, c config.Config, o ablate.Options, dir string) eval.Summary {
	t.Helper()
	s, err := ablate.Run(t.Context(), c, o, dir, progress.NewDisplay(io.Discard))
	if err != nil {
		t.Fatal(err)
	}
	return s
}

func TestDroppingWhatThePolicyUsesCostsItEverything(t *testing.T) {
	c, _ := setUp(t, scripted.Fallible)
	s := run(t, c, ablate.Options{}, t.TempDir())
	if want := strings.Fields("full no-create no-read no-update no-delete no-scratchpad no-store no-memory"); !slices.Equal(s.Order, want) {
		t.Fatalf("the variants are %q", s.Order)
	}
	full := *s.Systems["full"].Accuracy
	if full == 0 || full == 1 {
		t.Fatalf("an accuracy of %v cannot show that the seeds are shared", full)
	}
	for name, r := range s.Systems {
		// The policy errs by its seed alone, so what it does not use must change no answer.
		tax := 0.0
		if slices.Contains([]string{"no-create", "no-read", "no-store", "no-memory"}, name) {
			tax = full
		}
		if r.Baseline != "full" || *r.Tax != tax || *r.Benefit != 0 || r.Questions != 12 {
			t.Errorf("%s: benefit %v, tax %v against %s; want a tax of %v", name, *r.Benefit, *r.Tax, r.Baseline, tax)
		}
	}
}

func TestSweepsAreCrossedAndComparedWithTheSettingsAsTheyAre(t *testing.T) {
	c, _ := setUp(t, scripted.Retriever)
	s := run(t, c, ablate.Options{Sweeps: []string{"env.capacity=1,0", "env.top_k=1, 6"}}, t.TempDir())
	if want := []string{"capacity=1,top_k=1", "capacity=1,top_k=6", "capacity=0,top_k=1", "capacity=0,top_k=6"}; !slices.Equal(s.Order, want) {
		t.Fatalf("the variants are %q", s.Order)
	}
	if r := s.Systems[s.Order[0]]; r.Baseline != s.Order[3] || *r.Net != -0.5 {
		t.Errorf("%v against %s", *r.Net, r.Baseline)
	}
}

func TestEmbeddersAndRandomRetrievalInOneCommand(t *testing.T) {
	c, _ := setUp(t, scripted.Retriever)
	c.Env.TopK, c.Env.ExtraAnswerTries = 1, 1
	small, first := serve(t, simvllm.Options{Model: "small"})
	large, second := serve(t, simvllm.Options{Model: "large"})
	s := run(t, c, ablate.Options{
		Sweeps: []string{"embedder.url=" + first + "," + second}, Variants: []string{"random:systems.random_retrieval=true"},
	}, t.TempDir())
	for i, embedder := range []string{"small", "large", "random"} {
		if r := s.Systems[s.Order[i]]; r.Settings["uses embedder"] != embedder || (*r.Accuracy == 1) == (embedder == "random") {
			t.Errorf("%s: accuracy %v with %s", s.Order[i], *r.Accuracy, r.Settings["uses embedder"])
		}
	}
	if small.Stats().EmbeddedTexts < 18 || large.Stats().EmbeddedTexts < 18 {
		t.Error("an embedder was not used")
	}
}

func TestAVariantDoesWhatItsNameSays(t *testing.T) {
	c, _ := setUp(t, scripted.Retriever)
	c.Eval.Limit = 1
	if s := run(t, c, ablate.Options{Variants: []string{"no-read:env.top_k=2"}}, t.TempDir()).Systems["no-read"].Settings; s["env.drop"] != "[read]" || s["env.top_k"] != "2" {
		t.Errorf("no-read drops %s, with a top_k of %s", s["env.drop"], s["env.top_k"])
	}
	_, err := ablate.Run(t.Context(), c, ablate.Options{Variants: []string{"no-read,mine:env.top_k=2"}}, t.TempDir(), progress.NewDisplay(io.Discard))
	if !fault.IsInput(err) || !strings.Contains(err.Error(), "its own --variant") {
		t.Error(err)
	}
}

func TestASweepOverServers(t *testing.T) {
	c, _ := setUp(t, scripted.Retriever)
	_, mute := serve(t, simvllm.Options{Model: "mute"})
	s := run(t, c, ablate.Options{Variants: []string{"other:policy.urls=" + mute}}, t.TempDir())
	if r := s.Systems["other"]; *r.Net != -1 || r.Unanswered != 12 {
		t.Errorf("%+v", r.Scores)
	}
}

// trainer publishes an adapter for each batch of each variant until ctx ends.
func trainer(ctx context.Context, dir string) {
	for ; ctx.Err() == nil; time.Sleep(2 * time.Millisecond) {
		batches, _ := filepath.Glob(filepath.Join(dir, "train", "*", runfolder.BatchName(1)))
		for _, batch := range batches {
			run := filepath.Dir(filepath.Dir(batch))
			if done, _ := runfolder.Checkpoints(run); len(done) == 0 {
				draft := filepath.Join(run, runfolder.CheckpointsDir, ".draft")
				_ = os.MkdirAll(draft, 0o777)
				_ = os.WriteFile(filepath.Join(draft, "adapter_config.json"), []byte(`{"of": "`+filepath.Base(run)+`"}`), 0o666)
				_ = os.Rename(draft, filepath.Join(run, runfolder.CheckpointName(1)))
			}
		}
	}
}

func TestRetrainingShowsItsCostAndScoresEachVariantsOwnWeights(t *testing.T) {
	c, sim := setUp(t, func(c simvllm.Call) string {
		if strings.HasSuffix(c.Weights, "/no-delete/checkpoints/1") && !strings.Contains(c.Prompt, "<delete_memory>") {
			return scripted.Retriever(c)
		}
		return "<answer>no</answer>"
	})
	c.Tasks.Files, c.Eval.Limit = []string{scripted.Tasks(t, 10, 12)}, 2
	c.Train.Batches, c.Train.StartTrainer, c.Trainer.LoRARank, c.Rollout.GroupSize, c.Rollout.GroupsPerBatch = 1, false, 4, 2, 1
	dir, refused := filepath.Join(t.TempDir(), "out"), errors.New("too dear")

	var bill ablate.Bill
	o := ablate.Options{Train: true, Approve: func(b ablate.Bill) error { bill = b; return refused }}
	_, err := ablate.Run(t.Context(), c, o, dir, progress.NewDisplay(io.Discard))
	if _, left := os.Stat(dir); !errors.Is(err, refused) || left == nil || len(sim.Stats().Requests) > 0 {
		t.Fatalf("%v, after the requests %v", err, sim.Stats().Requests)
	}
	if want := strings.Fields("full no-update no-delete no-scratchpad no-store no-memory"); !slices.Equal(bill.Names, want) || bill.Plans[5].Rollouts.Trajectories != 2 {
		t.Errorf("%+v", bill)
	}

	overlapping := c
	overlapping.Tasks.Files = c.Eval.Files
	if _, err := ablate.Run(t.Context(), overlapping, o, dir, progress.NewDisplay(io.Discard)); !fault.IsInput(err) {
		t.Errorf("training on the scored tasks: %v", err)
	}

	staged := c
	staged.Train.Stages = []config.Stage{{UntilReward: new(0.5)}}
	if _, err := ablate.Run(t.Context(), staged, o, dir, progress.NewDisplay(io.Discard)); !fault.IsInput(err) {
		t.Errorf("a level on the scored tasks: %v", err)
	}
	staged.Train.Stages[0].EvalFiles = []string{scripted.Tasks(t, 20, 22)}
	if _, err := ablate.Run(t.Context(), staged, o, dir, progress.NewDisplay(io.Discard)); !errors.Is(err, refused) || len(bill.Plans[5].Stages) != 2 {
		t.Errorf("a level on tasks of its own: %v", err)
	}

	ctx, stop := context.WithCancel(t.Context())
	var training sync.WaitGroup
	defer training.Wait()
	defer stop()
	training.Go(func() { trainer(ctx, dir) })
	o.Variants, o.Approve = []string{"no-delete"}, func(ablate.Bill) error { return nil }
	s := run(t, c, o, dir)
	settings, _ := config.Load(filepath.Join(dir, "train", "no-delete", runfolder.ConfigFile))
	if *s.Systems["no-delete"].Net != 1 || !slices.Equal(settings.Env.Drop, []string{"delete"}) || len(sim.Adapters()) > 0 {
		t.Errorf("net %v, trained without %v, adapters left: %v", *s.Systems["no-delete"].Net, settings.Env.Drop, sim.Adapters())
	}
	if again := run(t, c, o, dir); again.Reused != 8 {
		t.Errorf("%d answers were reused", again.Reused)
	}
}

func TestAVariantWithNoSignalIsMarkedAndTheNextIsTrained(t *testing.T) {
	c, _ := setUp(t, func(c simvllm.Call) string {
		if !strings.Contains(c.Prompt, "<delete_memory>") && !strings.Contains(c.Prompt, "<answer>") {
			return "nothing to save"
		}
		return scripted.Fallible(c)
	})
	c.Tasks.Files, c.Eval.Limit = []string{scripted.Tasks(t, 10, 12)}, 2
	c.Train.Batches, c.Train.StartTrainer, c.Trainer.LoRARank, c.Rollout.GroupSize, c.Rollout.GroupsPerBatch = 1, false, 4, 8, 1
	dir := t.TempDir()
	ctx, stop := context.WithCancel(t.Context())
	var training sync.WaitGroup
	defer training.Wait()
	defer stop()
	training.Go(func() { trainer(ctx, dir) })
	s := run(t, c, ablate.Options{Variants: []string{"no-delete,no-update"}, Train: true, Approve: func(ablate.Bill) error { return nil }}, dir)
	printed := s.Text("")
	if s.Systems["no-delete"].NoSignal == "" || s.Systems["no-update"].NoSignal != "" || !strings.Contains(printed, "  no-delete (no signal)  ") {
		t.Errorf("no-update: %q\n%s", s.Systems["no-update"].NoSignal, printed)
	}
}

func TestOnWebTasksEitherMemoryCarriesTheFirstHop(t *testing.T) {
	w := scripted.NewWeb(t, 4)
	c, _ := setUp(t, w.Policy)
	c.Eval.Files, c.Env.WebCalls, c.Web.Backend, c.Web.Corpus = []string{w.Tasks}, 6, web.BackendLocal, w.Corpus
	other := scripted.NewWeb(t, 1).Corpus
	s := run(t, c, ablate.Options{Variants: []string{"no-store,no-scratchpad,no-memory", "short:env.web_calls=3", "other:web.corpus=" + other}}, t.TempDir())
	full := *s.Systems["full"].Accuracy
	for name, want := range map[string][2]float64{"no-store": {full, 4}, "no-scratchpad": {full, 4}, "no-memory": {0, 6}, "short": {0, 3}} {
		if r := s.Systems[name]; *r.Accuracy != want[0] || r.Cost.WebCalls != want[1] || full == 0 {
			t.Errorf("%s: accuracy %v in %v calls, want %v", name, *r.Accuracy, r.Cost.WebCalls, want)
		}
	}
	if r := s.Systems["other"]; *r.Accuracy > 0.25 || r.Answers == s.Systems["full"].Answers {
		t.Errorf("with another corpus: %v, from %s", *r.Accuracy, r.Answers)
	}
	for _, system := range []string{"rag", "crud+source"} {
		c.Eval.Systems = []string{system}
		_, err := ablate.Run(t.Context(), c, ablate.Options{Sweeps: []string{"eval.temperature=1"}}, t.TempDir(), progress.NewDisplay(io.Discard))
		if !fault.IsInput(err) || !strings.Contains(err.Error(), system+" cannot") {
			t.Errorf("%s: %v", system, err)
		}
	}
}
