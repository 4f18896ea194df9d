package sample_test

import (
	"math"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/memroll/memroll/datasets"
	"github.com/memroll/memroll/internal/app/audit"
	"github.com/memroll/memroll/internal/config"
	"github.com/memroll/memroll/internal/platform/fault"
	"github.com/memroll/memroll/internal/runfolder"
	"github.com/memroll/memroll/internal/runfolder/runtest"
	"github.com/memroll/memroll/internal/testkit/scripted"
	"github.com/memroll/memroll/internal/testkit/simvllm"
	"github.com/memroll/memroll/internal/testkit/testenv"
	"github.com/memroll/memroll/task"
	"github.com/memroll/memroll/trajectory"
)

// scoreWith is `grpo score DIR --set … --out`, and returns the new folder once it is verified.
func (b *bench) scoreWith(dir string, settings ...string) (string, error) {
	b.Helper()
	o := audit.ScoreOptions{Config: new(config.Default()), Out: filepath.Join(b.TempDir(), "scored")}
	testenv.Set(b.T, o.Config, settings...)
	for _, s := range settings {
		key, _, _ := strings.Cut(s, "=")
		o.Given = append(o.Given, key)
	}
	if _, err := audit.Score(b.Context(), dir, o); err != nil {
		return "", err
	}
	if v, err := audit.Verify(b.Context(), o.Out); err != nil || !v.OK {
		b.Fatalf("verify: %v %q", err, v.Problems)
	}
	_, err := config.Load(filepath.Join(o.Out, runfolder.ConfigFile))
	return o.Out, err
}

// playOnly makes one task the run's.
func (b *bench) playOnly(t task.Task) {
	var file strings.Builder
	testenv.Must(b, datasets.Write(&file, t))
	b.Tasks.Files = []string{filepath.Join(testenv.Folder(b, map[string][]byte{"tasks.jsonl": []byte(file.String())}), "tasks.jsonl")}
}

func stepAdvantages(groups []trajectory.Group) (all []float64) {
	for _, g := range groups {
		for _, m := range g.Members {
			for i := range m.Steps {
				all = append(all, m.StepAdvantage(i))
			}
		}
	}
	return all
}

// wantRescoredAlike requires `grpo score` to turn a plain run into b's with on, and b's into a plain one with off.
func (b *bench) wantRescoredAlike(on []string, off string) {
	b.Helper()
	plain := newBench(b.T, 2)
	plain.policy(simvllm.Options{})
	plain.run()
	added, err := b.scoreWith(plain.dir, on...)
	testenv.Must(b, err)
	if got, want := stepAdvantages(runtest.Groups(b.T, added)), stepAdvantages(b.groups()); !slices.Equal(got, want) {
		b.Errorf("with %s the advantages are %v, want %v", on, got, want)
	}
	removed, err := b.scoreWith(b.dir, off)
	testenv.Must(b, err)
	if !reflect.DeepEqual(runtest.Groups(b.T, removed), plain.groups()) {
		b.Errorf("with %s the groups are not those of a plain run", off)
	}
}

func TestQuestionCreditIsStoredPinnedAndComputedAgain(t *testing.T) {
	t.Parallel()
	settings := []string{"reward.credit=question", "reward.outcome_share=0.25"}
	b := newBench(t, 2, settings...)
	b.policy(simvllm.Options{})
	if s := b.run(); s.NoSignalGroups == s.Groups {
		t.Fatal("no group has a signal")
	}
	for _, g := range b.groups() {
		for i, m := range g.Members {
			lead := func(id string) (a float64) {
				for _, other := range g.Members {
					a += (m.Details.Scores[id] - other.Details.Scores[id]) / 4
				}
				return a
			}
			// Three chunks, of which the last has no evidence; a Read and an answer; an answer.
			for j, routed := range []float64{lead("q0"), lead("q1"), 0, lead("q0"), lead("q0"), lead("q1")} {
				if want := 0.25*(m.Reward-g.MeanReward()) + 0.75*routed; math.Abs(m.StepAdvantage(j)-want) > 1e-12 {
					t.Errorf("%s, member %d, step %d: advantage %v, want %v", g.ID, i, j, m.StepAdvantage(j), want)
				}
			}
		}
	}
	b.wantRescoredAlike(settings, "reward.credit=outcome")
	b.wantRefusedResume("reward.outcome_share=0.8", `reward.outcome_share was "0.25"`)

	path := filepath.Join(b.dir, runfolder.ManifestFile)
	manifest, err := os.ReadFile(path)
	testenv.Must(t, err)
	testenv.Must(t, os.WriteFile(path, []byte(strings.Replace(string(manifest), `"0.25"`, `"0.5"`, 1)), 0o666))
	b.wantProblem("but the credit question gives")
	b.wantProblem(`reward.outcome_share is "0.25"`)
}

func TestEvidenceLabelsChangeTheCreditAndNoPrompt(t *testing.T) {
	t.Parallel()
	sample := func(evidence string) trajectory.Group {
		b := newBench(t, 1, builtIn, "reward.credit=question", "rollout.group_size=8")
		labelled := scripted.Task(0)
		for i := range labelled.Questions {
			labelled.Questions[i].Evidence = []string{evidence}
		}
		b.playOnly(labelled)
		b.policy(simvllm.Options{})
		b.run()
		return b.groups()[0]
	}
	first, second := sample("d0"), sample("d2")
	if !slices.EqualFunc(first.Members, second.Members, func(a, b trajectory.Trajectory) bool { return reflect.DeepEqual(a.Steps, b.Steps) }) {
		t.Error("the labels changed a step")
	}
	if slices.Equal(stepAdvantages([]trajectory.Group{first}), stepAdvantages([]trajectory.Group{second})) {
		t.Error("the labels changed no advantage")
	}
}

func TestOnlyThePhasesStepsHaveAnAdvantage(t *testing.T) {
	t.Parallel()
	for _, phase := range []trajectory.Phase{trajectory.PhaseRead, trajectory.PhaseAnswer} {
		setting := "reward.phase=" + string(phase)
		b := newBench(t, 2, setting)
		b.policy(simvllm.Options{})
		if s := b.run(); s.NoSignalGroups == s.Groups {
			t.Fatal("no group has a signal")
		}
		for _, g := range b.groups() {
			for _, m := range g.Members {
				for j, step := range m.Steps {
					want := 0.0
					if step.Phase == phase {
						want = m.Reward - g.MeanReward()
					}
					if m.StepAdvantage(j) != want {
						t.Errorf("under %s, step %d has the advantage %v, want %v", setting, j, m.StepAdvantage(j), want)
					}
				}
			}
		}
		b.wantRescoredAlike([]string{setting}, "reward.phase=all")
		b.wantRefusedResume("reward.phase=all", "reward.phase was")
	}
}

func TestTasksWithNoSuchPhaseAreRefusedBeforeAnyCall(t *testing.T) {
	t.Parallel()
	b := newBench(t, 1, "reward.phase=read")
	b.playOnly(task.Task{ID: "w", Env: task.Web, Questions: []task.Question{{ID: "q", Text: "Where?", Answers: []string{"Lima"}}}})
	b.set("web.backend=local", "web.corpus="+b.Tasks.Files[0])
	sim := b.policy(simvllm.Options{})
	if _, err := b.try(t.Context()); !fault.IsInput(err) || !strings.Contains(err.Error(), "no such steps") || sim.Requests("/v1/models") > 0 {
		t.Errorf("got %v", err)
	}
}
