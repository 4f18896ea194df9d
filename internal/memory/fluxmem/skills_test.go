package fluxmem

import (
	"context"
	"errors"
	"fmt"
	"math"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/memroll/memroll/internal/memory/ask"
	"github.com/memroll/memroll/internal/memory/fluxmem/fluxtest"
	"github.com/memroll/memroll/internal/platform/fault"
)

func near(a, b float64) bool { return math.Abs(a-b) < 1e-6 }

// The values in this file are Python's: eta / math.log(l) * (1 - delta).
func TestPEMSFollowsTheFormula(t *testing.T) {
	for _, c := range []struct {
		success      float64
		tokens       int
		change, want float64
	}{
		{1, 100, 0, 0.21714724095162588},
		{0.75, 42, 0.1, 0.18059381083286144},
		{0.5, 2, 0, 0.7213475204444817},
		{2.0 / 3, 150, 0.25, 0.09978774559567752},
		{0, 50, 0, 0}, {1, 50, 1, 0}, {1, 1, 0, 0}, {1, 0, 0, 0},
	} {
		if got := pems(c.success, c.tokens, c.change); !(math.Abs(got-c.want) < 1e-15) {
			t.Errorf("%+v gave %v", c, got)
		}
	}
}

func TestSkillsAreRewrittenUntilTheGainIsBelowEpsilonAndTheBestIsKept(t *testing.T) {
	// A draft's first word is how many of the four replays it gets right. The
	// cosines from one to the next are 0.8, 0.96, 1 and 1.
	drafts := []string{"1 a a a a a a a", "3 b b b b b b b", "4 c c c c c", "4 d d d d d", "2 e e e e e", "4 f f"}
	scores := []float64{0.12022459, 0.28853901, 0.53578620, 0.55811063, 0.27905531}
	for _, c := range []struct {
		epsilon                float64
		rounds, versions, best int
	}{
		{0.01, 9, 5, 3}, // the fifth is worse
		{0.03, 9, 4, 3}, // the fourth gains 0.022
		{0.17, 9, 2, 1}, // the second gains 0.168
		{0.01, 3, 3, 2},
		{0.01, 1, 1, 0},
	} {
		w := newWorld(t)
		w.Epsilon, w.SkillRounds, w.Stage2 = c.epsilon, c.rounds, false
		w.Embedder = vectors{drafts[0]: {1, 0}, drafts[1]: {4, 3}, drafts[2]: {3, 4}, drafts[3]: {3, 4}, drafts[4]: {6, 8}}
		written := 0
		w.reply = func(call ask.Call) (string, error) {
			if call.Stage != stageInduce && call.Stage != stageRevise {
				return "", nil
			}
			written++
			return fmt.Sprintf(`{"text": %q}`, drafts[written-1]), nil
		}
		g, stage := w.trained("", postals...)
		stage.Replay = func(_ context.Context, r Replay) (Outcome, bool, error) {
			return Outcome{}, int(r.Task[len("postal-")]-'G') < int(r.pinned[0].Text[0]-'0'), nil
		}
		must(g.Consolidate(t.Context(), stage))(t)
		versions := g.Skills()[0]
		if best := Best(versions); len(versions) != c.versions || written != c.versions || best.Text != drafts[c.best] {
			t.Errorf("%+v gave %d versions, and kept %q", c, len(versions), best.Text)
		}
		for i, n := range versions {
			if !near(n.Skill.PEMS, scores[i]) {
				t.Errorf("version %d scored %+v; want %v", i, n.Skill, scores[i])
			}
		}
	}
}

func TestAReplayHasTheSkillAndItsPassagesAndNoEpisode(t *testing.T) {
	w := newWorld(t)
	g, c := w.trained("", postals[0])
	w.calls = nil
	must(g.Consolidate(t.Context(), c))(t)
	first := w.heard(stageAnswer)[0]
	if !strings.Contains(first, fluxtest.Vague) || !strings.Contains(first, "Gus lives in Bern.") || strings.Contains(first, "Asked:") || w.heard(stageVerify) != nil {
		t.Errorf("the replay was:\n%s", first)
	}
	if prompt := w.heard(stageRevise)[0]; !strings.Contains(prompt, "Answered: Bern (wrong)") || strings.Contains(prompt, "Bern City") {
		t.Errorf("the rewriter saw:\n%s", prompt)
	}
}

func TestAStoppedConsolidationGoesOnToTheSameGraph(t *testing.T) {
	whole := newWorld(t)
	want := whole.learn("", postals...).Export()

	w, path, down := newWorld(t), filepath.Join(t.TempDir(), "graph.db"), errors.New("down")
	g, c := w.trained(path, postals...)
	replay := c.Replay
	c.Replay = func(ctx context.Context, r Replay) (Outcome, bool, error) {
		if r.pinned[0].Version == 2 && r.Task == "postal-Ida" {
			return Outcome{}, false, down
		}
		return replay(ctx, r)
	}
	if _, err := g.Consolidate(t.Context(), c); !errors.Is(err, down) || g.Ready() == nil || len(in(Procedural, g.Nodes())) != 2 {
		t.Fatalf("a failed replay gave %v, and left %d versions", err, len(in(Procedural, g.Nodes())))
	}
	w.must(g.Close())
	g, c = w.trained(path, postals...)
	w.calls = nil
	must(g.Consolidate(t.Context(), c))(t)
	if got := g.Export(); !reflect.DeepEqual(got, want) || w.heard(stageInduce) != nil || len(w.heard(stageRevise)) != 2 {
		t.Errorf("after %d rewrites, got\n%+v\nwant\n%+v", len(w.heard(stageRevise)), got, want)
	}
	w.calls = nil
	if must(g.Consolidate(t.Context(), c))(t); len(w.calls) > 0 {
		t.Errorf("a finished consolidation made %d more calls", len(w.calls))
	}
}

func TestNewEpisodesReplaceTheSkillOfTheirCluster(t *testing.T) {
	w, path := newWorld(t), filepath.Join(t.TempDir(), "graph.db")
	w.must(w.learn(path, postals[:2]...).Close())
	before := w.Experience.Digest
	w.Experience = Experience{}
	all := w.learn(path, postals...).Skills()
	if len(all) != 1 || len(all[0][0].Skill.Members) != 4 || w.Experience.Digest == before {
		t.Errorf("there are %d skills, the first from %v", len(all), all[0][0].Skill.Members)
	}
}

func TestAnUnreadableSkillIsCountedAndEndsNothing(t *testing.T) {
	for stage, versions := range map[string]int{stageInduce: 0, stageRevise: 1} {
		w := newWorld(t)
		w.says(stage, "I cannot.")
		g, c := w.trained("", postals...)
		ctx, meter := ask.Meter(t.Context())
		must(g.Consolidate(ctx, c))(t)
		if got := len(in(Procedural, g.Nodes())); got != versions || meter.Unparsed != 1 || g.Ready() != nil {
			t.Errorf("with no reply to %s there are %d versions, and %+v", stage, got, *meter)
		}
	}
}

func TestClustersFollowDirectionAndNotLength(t *testing.T) {
	var points [][]float32
	for i := range 18 {
		v := []float32{0.1, 0.1, float32(i) / 100}
		v[i%3]++
		size := float32(1 + 10*(i%2))
		points = append(points, []float32{v[0] * size, v[1] * size, v[2] * size})
	}
	for seed := range int64(20) {
		groups := cluster(points, 0, seed)
		if len(groups) != 3 || slices.ContainsFunc(groups, func(g []int) bool {
			return len(g) != 6 || slices.ContainsFunc(g, func(i int) bool { return i%3 != g[0]%3 })
		}) {
			t.Errorf("seed %d gave %v", seed, groups)
		}
	}
	if groups := cluster([][]float32{{1, 0}, {2, 0}, {1, 0}}, 50, 1); len(groups) != 1 || cluster(nil, 0, 1) != nil || len(cluster([][]float32{{0, 0}}, 0, 1)) != 1 {
		t.Errorf("one direction gave %v", groups)
	}
}

func TestAGraphFollowsTheStoppingRuleOfItsLastConsolidation(t *testing.T) {
	for name, set := range map[string]func(*Consolidation){
		"fewer rounds":     func(c *Consolidation) { c.SkillRounds = 1 },
		"a higher epsilon": func(c *Consolidation) { c.Epsilon = 1 },
	} {
		fresh, c := newWorld(t).trained("", postals...)
		set(&c)
		must(fresh.Consolidate(t.Context(), c))(t)

		w := newWorld(t)
		g, c := w.trained("", postals...)
		must(g.Consolidate(t.Context(), c))(t)
		set(&c)
		w.calls = nil
		must(g.Consolidate(t.Context(), c))(t)
		if !reflect.DeepEqual(g.Export(), fresh.Export()) || len(w.calls) > 0 {
			t.Errorf("with %s and after %d calls, there are %d versions; a new graph has %d", name, len(w.calls), len(in(Procedural, g.Nodes())), len(in(Procedural, fresh.Nodes())))
		}
	}
}

func TestWhatDoesNotFitTheContextIsCountedAndPassedOver(t *testing.T) {
	for _, c := range []struct {
		stage, holds              string // of the prompts that do not fit
		versions, trials, tooLong int
	}{
		{stageAnswer, "town of Ida", 2, 3, 2},
		{stageAnswer, fluxtest.Exact, 1, 4, 4},
		{stageAnswer, "", 0, 0, 4},
		{stageInduce, "Episode 2: ", 2, 4, 0},
		{stageInduce, "", 0, 0, 1},
		{stageRevise, "Replay 2: ", 2, 4, 0},
		{stageRevise, "", 1, 4, 1},
	} {
		w := newWorld(t)
		w.SkillRounds = 2
		g, stage := w.trained("", postals...)
		var tooLong atomic.Int64
		stage.TooLong = func() { tooLong.Add(1) }
		w.reply = func(call ask.Call) (string, error) {
			if call.Stage == c.stage && strings.Contains(call.Prompt.String(), c.holds) {
				return "", fault.ErrTooLong
			}
			return "", nil
		}
		must(g.Consolidate(t.Context(), stage))(t)
		versions := in(Procedural, g.Nodes())
		if len(versions) != c.versions || int(tooLong.Load()) != c.tooLong || g.Ready() != nil {
			t.Errorf("%+v gave %d versions, and counted %d", c, len(versions), tooLong.Load())
		}
		for _, n := range versions {
			if len(n.Skill.Trials) != c.trials || (n.Skill.Success == 1) != (n.Text == fluxtest.Exact) {
				t.Errorf("%+v: %q scored %+v", c, n.Text, n.Skill)
			}
		}
	}
}
