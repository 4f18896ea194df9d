package ablate_test

import (
	"context"
	"errors"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/memroll/memroll/internal/app/eval"
	"github.com/memroll/memroll/internal/app/eval/ablate"
	"github.com/memroll/memroll/internal/config"
	"github.com/memroll/memroll/internal/platform/fault"
	"github.com/memroll/memroll/internal/platform/progress"
	"github.com/memroll/memroll/internal/runfolder"
	"github.com/memroll/memroll/internal/testkit/scripted"
	"github.com/memroll/memroll/internal/testkit/simvllm"
)

func TestEachSeedIsTrainedAndOneLuckyRunIsNoDifference(t *testing.T) {
	interrupted, interrupt := context.WithCancel(t.Context())
	defer interrupt()
	dir, display := t.TempDir(), progress.NewDisplay(io.Discard)
	c, _ := setUp(t, func(c simvllm.Call) string {
		if _, err := os.Stat(filepath.Join(dir, "train", "no-delete.seed43")); err == nil {
			interrupt()
		}
		if strings.HasSuffix(c.Weights, "/no-delete/checkpoints/1") {
			return scripted.Retriever(c)
		}
		return "<answer>no</answer>"
	})
	c.Tasks.Files = []string{scripted.Tasks(t, 10, 12)}
	c.Train.Batches, c.Train.StartTrainer, c.Trainer.LoRARank, c.Rollout.GroupSize, c.Rollout.GroupsPerBatch = 1, false, 4, 2, 1
	ctx, stop := context.WithCancel(t.Context())
	var training sync.WaitGroup
	defer training.Wait()
	defer stop()
	training.Go(func() { trainer(ctx, dir) })
	var bill ablate.Bill
	o := ablate.Options{Variants: []string{"no-delete"}, Train: true, Approve: func(b ablate.Bill) error { bill = b; return nil }}
	if p := *run(t, c, o, dir).Systems["no-delete"].P; p > 0.05 {
		t.Fatalf("under one seed, p is %v", p)
	}

	c.Eval.Seeds = 2
	if _, err := ablate.Run(interrupted, c, o, dir, display); !errors.Is(err, context.Canceled) {
		t.Fatalf("interrupted in its last training run: %v", err)
	}
	s := run(t, c, o, dir)
	r := s.Systems["no-delete"]
	folder := func(name string) string { return filepath.Join(dir, "train", name) }
	second, _ := config.Load(filepath.Join(folder("no-delete.seed43"), runfolder.ConfigFile))
	if s.Reused != 24 || len(bill.Names) != 4 || second.Seed != 43 || !strings.Contains(s.Methods["seeds"], "training") {
		t.Errorf("%d reused, the bill has %q, and the second run the seed %d", s.Reused, bill.Names, second.Seed)
	}
	if !slices.Equal(r.NetSeeds.Known(), []float64{1, 0}) || *r.P < 0.3 || r.NetInterval[0] > 0 {
		t.Errorf("net %v by seed, within %v, p %v", r.NetSeeds.Known(), r.NetInterval, *r.P)
	}

	// The same runs as folders, in any order.
	c.Eval.Seeds = 1
	runs := []string{folder("full.seed43"), folder("full"), folder("no-delete"), folder("no-delete.seed43")}
	if p, err := eval.NewPlan(c, runs, nil); err != nil || len(p.Rows) != 8 || !strings.Contains(p.Notes[0], "--as-seeds") {
		t.Errorf("without --as-seeds: %d rows, %q, %v", len(p.Rows), p.Notes, err)
	}
	p, err := eval.NewPlanOfSeeds(c, runs, nil)
	if err != nil {
		t.Fatal(err)
	}
	s, err = eval.Run(t.Context(), p, t.TempDir(), display)
	if err != nil || !slices.Equal(s.Order, strings.Fields("crud@full/0 crud@full/1 crud@no-delete/0 crud@no-delete/1")) {
		t.Fatalf("%q: %v", s.Order, err)
	}
	if r := s.Systems["crud@no-delete/1"]; !slices.Equal(r.Versus.NetSeeds.Known(), []float64{1, 0}) || r.Seeds[1].Seed != 43 {
		t.Errorf("%+v, %+v", r.Versus.NetSeeds, r.Seeds)
	}
	s = run(t, c, ablate.Options{SeedRuns: runs[2:], Variants: []string{"no-read"}}, t.TempDir())
	if net := s.Systems["no-read"].NetSeeds.Known(); !slices.Equal(net, []float64{-1, 0}) {
		t.Errorf("net %v by seed", net)
	}

	c.Eval.Seeds = 2
	for want, o := range map[string]ablate.Options{
		"differ in env.drop":    {SeedRuns: runs[1:3]},
		"these runs are of 2":   {SeedRuns: runs},
		"leave out --seeds":     {SeedRuns: runs[:2]},
		"has a seed of its own": {Sweeps: []string{"seed=1,2"}},
	} {
		if _, err := ablate.Run(t.Context(), c, o, t.TempDir(), display); !fault.IsInput(err) || !strings.Contains(err.Error(), want) {
			t.Errorf("want %q, got %v", want, err)
		}
	}
}
