package report

import (
	"encoding/json"
	"fmt"
	"io"
	"path/filepath"
	"strings"
	"testing"

	"github.com/samber/lo"

	"github.com/memroll/memroll/internal/app/eval/ablate"
	"github.com/memroll/memroll/internal/config"
	"github.com/memroll/memroll/internal/platform/progress"
	"github.com/memroll/memroll/internal/runfolder"
	"github.com/memroll/memroll/internal/testkit/scripted"
	"github.com/memroll/memroll/internal/testkit/simvllm"
)

// hook writes a user's file, and returns the setting that names it.
func hook(t *testing.T, key, name, code string) (setting, path string) {
	path = writeFile(t, filepath.Join(t.TempDir(), "hook.py"), code)
	return key + "=" + path + ":" + name, path
}

func TestEachTermHasItsOwnCurveAndTheScoreLiesBesideTheReward(t *testing.T) {
	function, path := hook(t, "reward.function", "pay", `
def pay(t):
    late = {"largest": 2} if "1" in t["task"]["id"] else {}
    return {"<b>size</b>": -3, "tiny": 1 / 256, **late}
`)
	dir := rollOut(t, simulate(t, scripted.Tasks(t, 0, 2), scripted.Retriever, function, "rollout.groups_per_batch=1", "tasks.shuffle=false"))
	writeFile(t, path, "raise SystemExit('a report runs no code')")
	writeFile(t, filepath.Join(dir, runfolder.EvalFile), `{"format":1,"version":0,"reward":-3,"score":0.5,"terms":{"tiny":0.25}}
{"format":1,"version":2,"reward":-1,"score":0.75,"terms":{"largest":2}}`)
	w := report(t, Options{Dirs: []string{dir}})
	for title, want := range map[string]string{
		"Reward":                 "[{{reward 0} [[1 -2.99609375] [2 -0.99609375]]} {{built-in score 1} [[1 1] [2 1]]}]",
		"Held-out reward":        "[{{reward 0} [[0 -3 -3 -3] [2 -1 -1 -1]]} {{built-in score 1} [[0 0.5] [2 0.75]]}]",
		"Term: <b>size</b>":      "[{{ 0} [[1 -3] [2 -3]]}]",
		"Term: largest":          "[{{ 0} [[1 0] [2 2]]}]",
		"Held-out term: largest": "[{{ 0} [[0 0] [2 2]]}]",
	} {
		if got := fmt.Sprint(w.chart(title).Lines); got != want {
			t.Errorf("%s: %s", title, got)
		}
	}
	if g := w.group(0); !g.Shaped || !strings.Contains(g.Members[0].Result, "reward -3.00 (<b>size</b> -3.00, tiny +0.004, in place of the score 1.00)") {
		t.Errorf("%v: %s", g.Shaped, g.Members[0].Result)
	}
}

// corridor returns settings for an environment that never ends by itself, and charges for each move.
func corridor(t *testing.T, sign string, settings ...string) config.Config {
	class, _ := hook(t, "env.module", "Corridor", `
class Corridor:
    max_moves = 2
    def reset(self, task):
        return task["sign"]
    def step(self, action):
        return "You went " + action, -2.5 if action == "left" else -1, False
`)
	tasks := writeFile(t, filepath.Join(t.TempDir(), "halls.jsonl"), fmt.Sprintf(`{"id": "a", "sign": %[1]s}`+"\n"+`{"id": "b", "sign": %[1]s}`, must(json.Marshal(sign))))
	return simulate(t, tasks, func(c simvllm.Call) string {
		if strings.Contains(c.Prompt, "<delete_memory>") {
			return "<action>left</action>"
		}
		return "<action>right</action>"
	}, append(settings, class)...)
}

func TestAnEnvironmentsEpisodesShowEachObservationMoveAndReward(t *testing.T) {
	c := corridor(t, "Mind the step")
	evaluation := t.TempDir()
	must(ablate.Run(t.Context(), c, ablate.Options{Variants: []string{"no-delete"}}, evaluation, progress.NewDisplay(io.Discard)))
	for dir, member := range map[string]string{rollOut(t, c): "0", evaluation: "full"} {
		var out strings.Builder
		g := must(Find(t.Context(), dir, "", ""))
		if err := g.Print(&out, must(g.FindMember(member)), false); err != nil {
			t.Fatal(err)
		}
		printed := strings.Join(strings.Fields(out.String()), " ")
		mentions(t, []string{printed}, "reward -5.00", "shown │ Mind the step action │ left reward │ -2.5 step 1",
			"shown │ You went left action │ left reward │ -2.5 warning │ The limit on moves")
		if strings.Contains(printed, "question") || strings.Contains(printed, "gold") {
			t.Error(printed)
		}
	}

	w := report(t, Options{Dirs: []string{evaluation}})
	if got := fmt.Sprint(w.chart("Reward on halls").Bars[0].Values, w.chart("Against full").Bars[0].Values, w.Tabs[0].Tiles[:2]); got !=
		"[-5] [3] [{Highest reward -2.000 no-delete} {Tasks 2 played once}]" {
		t.Error(got)
	}
	if got := lo.Map(w.Tabs[0].Sections, func(s section, _ int) string { return s.Title }); fmt.Sprint(got) != "[Scores Differences in reward Tables]" {
		t.Error(got)
	}
}
