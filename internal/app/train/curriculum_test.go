package train_test

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/samber/lo"

	"github.com/memroll/memroll/datasets"
	"github.com/memroll/memroll/internal/app/audit"
	"github.com/memroll/memroll/internal/app/fleet"
	"github.com/memroll/memroll/internal/app/train"
	"github.com/memroll/memroll/internal/data/tasklist"
	"github.com/memroll/memroll/internal/platform/atomicfile"
	"github.com/memroll/memroll/internal/platform/fault"
	"github.com/memroll/memroll/internal/platform/progress"
	"github.com/memroll/memroll/internal/runfolder"
	"github.com/memroll/memroll/internal/testkit/scripted"
	"github.com/memroll/memroll/internal/testkit/simvllm"
	"github.com/memroll/memroll/internal/testkit/testenv"
	"github.com/memroll/memroll/internal/testkit/testenv/simtest"
)

// stagedWorld has three stages. The first is batch 1, whose last place fails. The
// second ends when version 2 reaches its level, and the refill replaces t41 and t45.
// Both of those are slow, so that rollouts which may run ahead get the chance.
func stagedWorld(t *testing.T, onCall func(simvllm.Call), settings ...string) *world {
	mentions := func(c simvllm.Call, names ...string) bool {
		return slices.ContainsFunc(names, func(name string) bool { return strings.Contains(c.Prompt, name) })
	}
	w := newWorld(t, simvllm.Options{
		Policy: func(c simvllm.Call) string {
			if onCall != nil {
				onCall(c)
			}
			if mentions(c, "Ada41", "Bo41", "Ada45", "Bo45") {
				return "<answer>nowhere</answer>"
			}
			return rightAt("2")(c)
		},
		Fault: func(c simvllm.Call) simvllm.Fault {
			if mentions(c, "Ada21") {
				return simvllm.Status400
			}
			return simvllm.NoFault
		},
		Latency: func(c simvllm.Call) time.Duration {
			if mentions(c, "Ada21", "Ada41", "Ada45", "Ada9") {
				return 5 * time.Millisecond
			}
			return 0
		},
	}, append([]string{"train.batches=5", "train.refill=1", "rollout.group_size=6"}, settings...)...)
	w.set(fmt.Sprintf("train.stages=files=%s,until_batch=1; files=%s,until_reward=1,eval_files=%s",
		scripted.Tasks(t, 20, 30), scripted.Tasks(t, 40, 60), scripted.Tasks(t, 90, 92)))
	return w
}

// requireStaged finishes a [stagedWorld].
func (w *world) requireStaged() train.Summary {
	w.Helper()
	tasks, stages := "t20 t22, t40 t42, t43 t44, t0 t1, t2 t3", "[1 2 2 3 3]"
	if w.Train.MaxStaleness == 1 {
		tasks, stages = "t20 t22, t40 t42, t43 t44, t46 t47, t0 t1", "[1 2 2 2 3]"
	}
	s, batches := w.run()
	if got := stagesOf(w.T, w.dir); taskIDs(batches) != tasks || got != stages {
		w.Fatalf("tasks %s in stages %s, want %s in %s\n%s", taskIDs(batches), got, tasks, stages, &w.stderr)
	}
	return s
}

func stagesOf(t *testing.T, dir string) string {
	folder, err := runfolder.Inspect(dir)
	testenv.Must(t, err)
	var stages []int
	for line, err := range folder.Metrics() {
		testenv.Must(t, err)
		stages = append(stages, line.Stage)
	}
	return fmt.Sprint(stages)
}

func (w *world) remove(names ...string) {
	for _, name := range names {
		testenv.Must(w.T, os.RemoveAll(w.path(name)))
	}
}

func (w *world) requireRefusal(want string) {
	w.Helper()
	if _, err := w.try(w.Context()); !fault.IsInput(err) || !strings.Contains(err.Error(), want) {
		w.Errorf("got %v, want %q", err, want)
	}
}

// placements is [each] for what does not depend on the kind of weights.
func placements(t *testing.T, test func(t *testing.T, placement string)) {
	for _, placement := range []string{"train.placement=colocated", "train.max_staleness=0", "train.max_staleness=1"} {
		t.Run(placement, func(t *testing.T) { simtest.Simulated(t, func(t *testing.T) { test(t, placement) }) })
	}
}

func TestStagesEndAtTheirBatchOrLevelAndNoBatchMixesThem(t *testing.T) {
	placements(t, func(t *testing.T, placement string) {
		w := stagedWorld(t, nil, placement)
		w.Eval.Files = []string{scripted.Tasks(t, 70, 72)}
		s := w.requireStaged()
		for _, want := range []string{
			"stage 1 ends with batch 1, as its until_batch is 1",
			fmt.Sprintf("stage 2 ends with batch %d, as version 2 has a held-out reward of 1.000", 3+w.Train.MaxStaleness),
		} {
			if !strings.Contains(w.stderr.String(), want) {
				t.Errorf("the log lacks %q:\n%s", want, &w.stderr)
			}
		}
		curve, _ := os.ReadFile(w.path(runfolder.EvalFile))
		if s.Stage != 3 || s.Stages != 3 || strings.Count(string(curve), "\n") != 4 || len(w.control().Keep) != 1 {
			t.Errorf("stage %d of %d, keeping %v, with the curve\n%s", s.Stage, s.Stages, w.control().Keep, curve)
		}
		var seen tasklist.Seen
		testenv.Must(t, seen.AddTrained(w.path(tasklist.TrainedFile)))
		for _, n := range []int{0, 20, 40} {
			if seen.Disjoint(scripted.Task(n)) == nil {
				t.Errorf("the record of what was trained on lacks task %d", n)
			}
		}
		copied := filepath.Join(t.TempDir(), "copy")
		_, err := audit.Score(t.Context(), w.dir, audit.ScoreOptions{Metric: "f1", Out: copied})
		testenv.Must(t, err)
		if stagesOf(t, copied) != stagesOf(t, w.dir) {
			t.Errorf("a rescored copy has the stages %s", stagesOf(t, copied))
		}
	})
}

func TestARunThatIsCutOffAgainAndAgainKeepsItsStages(t *testing.T) {
	placements(t, func(t *testing.T, placement string) {
		var cut cutter
		w := stagedWorld(t, cut.count, placement)
		cuts := 0
		for n := int32(10); !w.exists(runfolder.SummaryFile); n += 7 {
			cuts += cut.try(w, n)
		}
		if w.requireStaged(); cuts < 5 {
			t.Errorf("only %d cuts", cuts)
		}
	})
}

func TestAnEndThatAKillLostFollowsFromTheRecordedEvaluation(t *testing.T) {
	simtest.Simulated(t, func(t *testing.T) {
		w := stagedWorld(t, nil, "train.batches=3")
		s, _ := w.run()
		if want := "the run ended in stage 2 of 3"; !strings.Contains(s.Text(w.dir), want) {
			t.Errorf("%q lacks %q", s.Text(w.dir), want)
		}
		text, _ := os.ReadFile(w.path(runfolder.StagesFile))
		var file struct {
			Format int              `json:"format"`
			Stages runfolder.Stages `json:"stages"`
		}
		testenv.Must(t, json.Unmarshal(text, &file))
		file.Stages[1].End = nil
		testenv.Must(t, atomicfile.WriteJSON(w.path(runfolder.StagesFile), file))
		w.remove(runfolder.MetricsFile, runfolder.CheckpointName(2))
		w.set("train.batches=5")
		w.requireStaged()

		// Batches that are sampled again keep their tasks, though nothing is left of the evaluation.
		w.remove(runfolder.CheckpointsDir, runfolder.StageEvalFile, "batches")
		w.requireStaged()
	})
}

func TestAFleetHasTheSameStages(t *testing.T) {
	t.Parallel()
	w := stagedWorld(t, nil, "train.max_staleness=1")
	w.Fleet.Address = fmt.Sprint("127.0.0.1:", testenv.FreePort(t))
	var workers sync.WaitGroup
	t.Cleanup(workers.Wait)
	for range 2 {
		workers.Go(func() {
			worker := fleet.Worker{Address: w.Fleet.Address, Fleet: w.Fleet.Name, Log: progress.NewDisplay(&w.stderr).Logger()}
			if err := worker.Run(t.Context()); err != nil {
				t.Error(err)
			}
		})
	}
	w.requireStaged()
}

func TestAResumeMayChangeOnlyWhatIsStillToCome(t *testing.T) {
	simtest.Simulated(t, func(t *testing.T) {
		w := newWorld(t, simvllm.Options{}, "train.batches=3")
		a, b, c := scripted.Tasks(t, 20, 30), scripted.Tasks(t, 40, 50), scripted.Tasks(t, 60, 70)
		stages := func(format string, files ...any) { w.set("train.stages=" + fmt.Sprintf(format, files...)) }
		stages("files=%s,until_batch=1;files=%s,until_batch=9", a, b)
		w.run()

		w.set("train.batches=6")
		stages("files=%s,until_batch=2;files=%s,until_batch=9", a, b)
		w.requireRefusal("stage 1 ran until batch 1 and is now to run until batch 2")
		stages("files=%s,until_batch=1;files=%s,until_batch=9", a, c)
		w.requireRefusal("stage 2 was begun on")
		stages("")
		w.requireRefusal("train.stages was set")

		// Stage 2 has passed its new end, and so has the next. The fourth goes on in the first one's file.
		stages("files=%s,until_batch=1;files=%s,until_batch=2;files=%s,until_batch=3;files=%[1]s,until_batch=4", a, b, c)
		_, batches := w.run()
		if got := taskIDs(batches) + stagesOf(t, w.dir); got != "t20 t21, t40 t41, t42 t43, t22 t23, t0 t1, t2 t3[1 2 2 4 5 5]" {
			t.Error(got)
		}
		var seen tasklist.Seen
		if err := seen.AddTrained(w.path(tasklist.TrainedFile)); err != nil || seen.Disjoint(scripted.Task(60)) == nil {
			t.Errorf("the record of what was trained on lacks the new stage: %v", err)
		}
	})
}

func TestALoweredEndLiesAfterEveryGroupThatWasSampled(t *testing.T) {
	simtest.Simulated(t, func(t *testing.T) {
		var resumed atomic.Bool
		firstBatch := regexp.MustCompile(`Ada2[01]`)
		w := newWorld(t, simvllm.Options{Latency: func(c simvllm.Call) time.Duration {
			if firstBatch.MatchString(c.Prompt) && !resumed.Load() {
				return 2 * time.Second
			}
			return 0
		}}, "train.batches=3", "train.max_staleness=1")
		early := scripted.Tasks(t, 20, 30)
		w.set("train.stages=until_batch=9,files=" + early)
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		if _, err := w.try(ctx); !errors.Is(err, context.DeadlineExceeded) {
			t.Fatal(err)
		}
		resumed.Store(true)
		time.Sleep(2 * time.Second)

		// Only the second batch has groups.
		w.set("train.stages=until_batch=1,files=" + early)
		_, batches := w.run()
		if got := taskIDs(batches) + stagesOf(t, w.dir); got != "t20 t21, t22 t23, t0 t1[1 1 2]" {
			t.Error(got)
		}
	})
}

func TestAStageGoesOnInAFileHoweverItsPathIsSpelled(t *testing.T) {
	simtest.Simulated(t, func(t *testing.T) {
		w := newWorld(t, simvllm.Options{}, "train.batches=2")
		dir, name := filepath.Split(w.Tasks.Files[0])
		w.set("train.stages=until_batch=1,limit=2,files=" + dir + "./" + name)
		if _, batches := w.run(); taskIDs(batches) != "t0 t1, t2 t3" {
			t.Error(taskIDs(batches))
		}
	})
}

func TestAStageIsRefusedBeforeAnythingIsSampled(t *testing.T) {
	t.Parallel()
	held, other := scripted.Tasks(t, 90, 92), scripted.Tasks(t, 20, 30)
	long := scripted.Task(30)
	long.Documents[0].Text = strings.Repeat("Ada lives in Lima. ", 500)
	var text bytes.Buffer
	testenv.Must(t, datasets.Write(&text, long))
	tooLong := filepath.Join(testenv.Folder(t, map[string][]byte{"long.jsonl": text.Bytes()}), "long.jsonl")
	for want, settings := range map[string][]string{
		"stage 1 has no end":                  {"train.stages=files=" + other},
		"stage 2 has until_batch 3":           {"train.stages=until_batch=3;until_batch=3"},
		"but no held-out tasks":               {"train.stages=until_reward=0"},
		"stage 1: it has until_reward 60,":    {"train.stages=until_reward=60", "eval.files=" + held},
		"eval.every is 0":                     {"train.stages=until_reward=0.5", "eval.files=" + held, "eval.every=0"},
		"stage 1: cannot read missing.jsonl":  {"train.stages=files=missing.jsonl,until_batch=1"},
		"stage 1: its files hold whole tasks": {"train.stages=documents=2,until_batch=1"},
		"stage 1: the training tasks ask":     {"train.stages=until_batch=1,files=" + held, "eval.files=" + held},
		"stage 2: the training tasks ask":     {"train.stages=until_reward=1,eval_files=" + other + ";until_batch=9,files=" + other},
		"stage 1: task t30 has a prompt of":   {"train.stages=until_batch=1,files=" + tooLong, "policy.context_tokens=1000", "sampling.max_tokens=100"},
	} {
		w := newWorld(t, simvllm.Options{}, settings...)
		w.requireRefusal(want)
		if _, err := train.DryRun(t.Context(), w.Config); !strings.Contains(fmt.Sprint(err), want) || w.exists(".") {
			t.Errorf("a dry run gives %v, want %q and no folder", err, want)
		}
	}
	w := newWorld(t, simvllm.Options{}, "train.stages=until_reward=1.1", "eval.files="+held, "reward.terms=tokens=-1")
	if _, err := train.DryRun(t.Context(), w.Config); err != nil {
		t.Errorf("a level above 1, with a term that adds to the score: %v", err)
	}
}

func TestNoSignalStopsAnEarlyStageOnlyIfItIsHopeless(t *testing.T) {
	for _, c := range []struct {
		name, until, wrongOn string
		batches              int
	}{
		{"mastered", "until_batch=4", "nobody", 5},
		{"mastered, with a level", "until_reward=1", "nobody", 5},
		{"all wrong", "until_batch=4", "Where does", 2},
		{"a level out of reach", "until_reward=1", "Ada9", 3},
	} {
		simtest.Simulated(t, func(t *testing.T) {
			early := regexp.MustCompile(`(Ada|Bo)[29]\d`)
			w := newWorld(t, simvllm.Options{Policy: func(call simvllm.Call) string {
				switch {
				case strings.Contains(call.Prompt, c.wrongOn), strings.Contains(call.Prompt, "Ada9") && filepath.Base(call.Weights) == "0":
					return "<answer>nowhere</answer>"
				case early.MatchString(call.Prompt):
					return scripted.Retriever(call)
				}
				return scripted.Fallible(call)
			}, Latency: func(call simvllm.Call) time.Duration {
				// An evaluation ends after the batch that is sampled beside it.
				return lo.Ternary(strings.Contains(call.Prompt, "Ada9"), time.Second, 0)
			}}, "train.batches=5", "train.max_no_signal=2", "rollout.group_size=6", "train.stages="+c.until+",files="+scripted.Tasks(t, 20, 30))
			w.Eval.Files = []string{scripted.Tasks(t, 90, 92)}
			if s, err := w.try(t.Context()); s.Batches != c.batches || strings.Contains(s.Text(w.dir), "--batches") {
				t.Errorf("%s: %q, want %d batches; %v\n%s", c.name, s.Text(w.dir), c.batches, err, &w.stderr)
			}
		})
	}
}
