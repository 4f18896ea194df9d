package report

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/memroll/memroll/internal/platform/fault"
	"github.com/memroll/memroll/internal/runfolder"
	"github.com/memroll/memroll/internal/runfolder/runtest"
	"github.com/memroll/memroll/internal/testkit/scripted"
)

// seedRun writes a run whose held-out rewards are those of versions 0, 1 and so on.
func seedRun(t *testing.T, root, name string, seed int, settings string, heldOut ...float64) string {
	dir, m := filepath.Join(root, name), runtest.Manifest()
	m.Config = fmt.Appendf(nil, "seed: %d\n%s\n", seed, settings)
	m.Pinned = map[string]string{"seed": fmt.Sprint(seed)}
	if model, own := strings.CutPrefix(settings, "trainer.model: "); own {
		m.Pinned["trainer.model"] = model
	}
	runtest.Write(t, dir, m, nil)
	lines := ""
	for version, reward := range heldOut {
		lines += fmt.Sprintf(`{"format":1,"version":%d,"reward":%v,"tasks":9,"setup":"9 tasks, settings %d"}`+"\n", version, reward, seed)
	}
	writeFile(t, filepath.Join(dir, runfolder.EvalFile), lines)
	return dir
}

func TestRunsThatDifferOnlyInTheirSeedAreOneSetting(t *testing.T) {
	root, fast := t.TempDir(), "trainer.learning_rate: 0.1"
	w := report(t, Options{Dirs: []string{
		seedRun(t, root, "slow-3", 3, "", 0, 3), seedRun(t, root, "fast-1", 1, fast, 0, 5), seedRun(t, root, "slow-1", 1, "", 0, 1),
		seedRun(t, root, "fast-2", 2, fast, 0, 7), seedRun(t, root, "slow-2", 2, "trainer.threads: 2", 0, 2), seedRun(t, root, "again", 2, "", 0, 9),
	}})
	c := w.chart("Held-out reward")
	if got := fmt.Sprint(c.Lines[0]); got != "{{slow-* 0} [[0 0 0 0] [1 2 1 3]]}" || len(c.Lines) != 3 || len(c.Seeds) != 5 || c.Seeds[4].Color != 1 {
		t.Errorf("%v, with the seeds %v", c.Lines, c.Seeds)
	}
	printed := strings.Join(strings.Fields(w.Written.Text()), " ")
	mentions(t, []string{printed}, "slow-* 3 1 2.000 ± 1.000 1, 2, 3 1.000, 2.000, 3.000 - -", "fast-* 2 1 6.000 ± 1.414 1, 2 5.000, 7.000 +4.000 [-1.", "again 1 1 9.000 2")
	if notes := fmt.Sprint(w.Tabs[0].Notes); strings.Contains(notes, " tasks") {
		t.Error(notes)
	}
}

func TestSeedsThatTieAreNoCertainty(t *testing.T) {
	root, wide := t.TempDir(), "env.top_k: 9"
	text := report(t, Options{Dirs: []string{
		seedRun(t, root, "a1", 1, "", 0.5), seedRun(t, root, "a2", 2, "", 0.5), seedRun(t, root, "b1", 1, wide, 0.6), seedRun(t, root, "b2", 2, wide, 0.6),
	}}).Written.Text()
	if !strings.Contains(text, "+0.100\n") || strings.Contains(text, "Welch") {
		t.Error(text)
	}
}

func TestSeedsWithTheirOwnModelsAreJoinedOnlyOnRequest(t *testing.T) {
	root := t.TempDir()
	o := Options{Dirs: []string{
		seedRun(t, root, "q-1", 1, "trainer.model: a", 0, 0.5), seedRun(t, root, "q-2", 2, "trainer.model: b", 0, 0.7),
		seedRun(t, root, "wide", 3, "env.top_k: 9", 0, 1),
	}}
	if w := report(t, o).Written; w.Settings != nil || !strings.Contains(w.Text(), "add --as-seeds") {
		t.Error(w.Text())
	}
	o.AsSeeds = true
	if w := report(t, o).Written; len(w.Settings) != 2 || w.Settings[0].Reward.Mean != 0.6 || !strings.Contains(w.Text(), "differ in env.top_k") {
		t.Error(w.Text())
	}
	o.Dirs = append(o.Dirs, seedRun(t, root, "large-1", 1, "trainer.model: c", 0, 1))
	if _, err := Write(t.Context(), o); !fault.IsInput(err) || !strings.Contains(err.Error(), "both have the seed 1") {
		t.Error(err)
	}
}

func TestASeedThatStoppedEarlyIsInNoLaterMean(t *testing.T) {
	root := t.TempDir()
	w := report(t, Options{Dirs: []string{seedRun(t, root, "s1", 1, "", 0, 1, 2), seedRun(t, root, "s2", 2, "", 0, 1, 4), seedRun(t, root, "s3", 3, "", 0, 1)}})
	if mean := w.chart("Held-out reward").Lines[0]; len(mean.Points) != 2 {
		t.Error(mean)
	}
	mentions(t, []string{w.Written.Text()}, "2 of 3", "3.000 ± 1.414", "2.000, 4.000, -", "s3 has not come as far")
}

func TestALongerCurveLinesUpWithAShorterOne(t *testing.T) {
	short, long := &curve{}, &curve{}
	for x := range 4 * mostPoints {
		long.add(float64(x), float64(x%7))
		if x < mostPoints {
			short.add(float64(x), float64(x%7))
		}
	}
	got := short.widened(long.width).points()
	if !slices.EqualFunc(got, long.points()[:mostPoints/4], slices.Equal) {
		t.Error(got)
	}
}

func TestEachSeedOfAnEvaluationIsDrawnAndCanBeRead(t *testing.T) {
	dir := evaluate(t, simulate(t, scripted.Tasks(t, 0, 3), scripted.Fallible, "eval.seeds=3"))
	w := report(t, Options{Dirs: []string{dir}})
	b := w.Tabs[0].Sections[0].Charts[0].Bars[0]
	if len(b.Seeds) != 3 || !strings.Contains(b.Text, " ± ") || !strings.HasSuffix(b.Text, "n = 3") {
		t.Errorf("%+v", b)
	}
	// The first group is one on which the seeds differ, so each must be read from its own records.
	g := must(Find(t.Context(), dir, "", ""))
	best, worst := g.Members[must(g.FindMember("best"))], g.Members[must(g.FindMember("worst"))]
	if _, err := g.FindMember("crud.seed44"); err != nil || *best.Score == *worst.Score || len(best.Steps) != len(worst.Steps) ||
		best.Steps[len(best.Steps)-1].Reply == worst.Steps[len(worst.Steps)-1].Reply {
		t.Errorf("%v: %+v", err, g.Members)
	}
}
