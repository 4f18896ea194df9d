package report

import (
	"fmt"
	"io"
	"maps"
	"math"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/memroll/memroll/internal/app/audit"
	"github.com/memroll/memroll/internal/app/eval"
	"github.com/memroll/memroll/internal/app/eval/ablate"
	"github.com/memroll/memroll/internal/platform/fault"
	"github.com/memroll/memroll/internal/platform/progress"
	"github.com/memroll/memroll/internal/runfolder"
	"github.com/memroll/memroll/internal/runfolder/runtest"
	"github.com/memroll/memroll/internal/testkit/scripted"
	"github.com/memroll/memroll/internal/testkit/simvllm"
)

// trained is a training run in progress, with the last lines of two logs half written.
func trained(t *testing.T, dir string) string {
	runtest.Write(t, dir, runtest.Manifest(), nil)
	metrics := filepath.Join(dir, runfolder.MetricsFile)
	writeFile(t, metrics, strings.ReplaceAll(string(must(os.ReadFile(metrics))), `"seconds":1.5`,
		`"seconds":{"policy":3,"trainer":1,"judge":0,"wall":4},"staleness":1`)+`{"format":1,"bat`)
	writeFile(t, filepath.Join(dir, "trainer.jsonl"), `{"format":1,"batch":1,"skipped":null,"entropy":0.5,"kl":null}`+"\n"+
		`{"format":1,"batch":1,"update":2,"entropy":0.4}`+"\n"+`{"format":1,"ba`)
	writeFile(t, filepath.Join(dir, "eval.jsonl"), "\ufeff"+`{"format":1,"version":0,"reward":0.9,"setup":"old"}
{"format":1,"version":2,"reward":0.75,"standard_error":0.125,"tasks":9,"setup":"new"}`+"\r\n\r\n"+`{"format":1,"version":0,"reward":0.25,"setup":"new"}`)
	return dir
}

// The first line is an earlier release's, and the second a resume's.
func TestWorkAndCacheHitsAreDrawnForTheBatchesThatHaveThem(t *testing.T) {
	dir := trained(t, t.TempDir())
	if page := fmt.Sprint(report(t, Options{Dirs: []string{dir}}).Tabs); strings.Contains(page, "Work in all") || strings.Contains(page, cacheHits.Title) {
		t.Error("what no line records is drawn")
	}
	metrics := filepath.Join(dir, runfolder.MetricsFile)
	first, rest, _ := strings.Cut(string(must(os.ReadFile(metrics))), "\n")
	writeFile(t, metrics, first+"\n"+strings.Replace(rest, `"staleness"`,
		`"activity":{"sampling":3,"training":4,"handoff":1,"idle":0},"requests_in_flight":7,"cache_hit_rate":0,"staleness"`, 1))
	w := report(t, Options{Dirs: []string{dir}})
	const want = "[{sampling [75 0 0 0] [] 3 s []} {training [0 100 0 0] [] 4 s []} {handoff [0 0 25 0] [] 1 s []} {idle [0 0 0 0] [] 0 s []}]"
	if got := fmt.Sprint(w.chart("Work in all").Bars); got != want {
		t.Errorf("got %s, want %s", got, want)
	}
	for c, want := range map[*chart]string{batchWork: "{{sampling 0} [[2 3]]}", inFlight: "{{ 0} [[2 7]]}", cacheHits: "{{hits 0} [[2 0]]}"} {
		if got := fmt.Sprint(w.chart(c.Title).Lines[0]); got != want {
			t.Errorf("%s: got %s, want %s", c.Title, got, want)
		}
	}
}

func TestARunInProgressIsDrawnFromItsLogsAndLeftAsItIs(t *testing.T) {
	dir := trained(t, t.TempDir())
	before := runtest.Snapshot(t, dir)
	w := report(t, Options{Dirs: []string{dir}})
	after := runtest.Snapshot(t, dir)
	if delete(after, File); !maps.Equal(before, after) || w.Warnings != nil {
		t.Errorf("the folder changed, or there are warnings: %q", w.Warnings)
	}
	for title, want := range map[string]string{
		"Held-out reward": "[{{ 0} [[0 0.25 0.25 0.25] [2 0.75 0.505 0.995]]}]",
		rewards.Title:     "[{{ 0} [[1 0.25] [2 0.25]]}]",
		operations.Title:  "[{{create 0} [[1 1] [2 1]]} {{delete 3} [[1 0] [2 0]]} {{answer 5} [[1 0.75] [2 0.75]]}]",
		"Edits":           "[{{delete 3} [[1 0] [2 0]]}]",
		completions.Title: "[{{ 0} [[1 2.5] [2 2.5]]}]",
		staleness.Title:   "[{{largest 0} [[1 1] [2 1]]}]",
		entropy.Title:     "[{{ 0} [[1 0.5]]}]",
	} {
		if got := fmt.Sprint(w.chart(title).Lines); got != want {
			t.Errorf("%s: got %s, want %s", title, got, want)
		}
	}
	if b := w.chart("Waits in all").Bars[0]; fmt.Sprint(b.Values, b.Text) != "[75 25]8 s" {
		t.Errorf("%+v", b)
	}
	mentions(t, append(w.Tabs[0].Notes, fmt.Sprint(w.Tabs[0])),
		"still going", "1 finished group in no batch", "1 task failed", "the prompt cannot fit", "1 held-out score under other", "0.250 → 0.750",
		"up to the last batch's commit")
	for id, want := range map[string]string{"1": "set aside: the prompt cannot fit", "6": "in no batch yet", "5": "none of its 2 batches", "x": "neither an id"} {
		if _, err := Write(t.Context(), Options{Dirs: []string{dir}, Groups: []string{id}}); !fault.IsInput(err) || !strings.Contains(err.Error(), want) {
			t.Errorf("--group %s: got %v, want %q", id, err, want)
		}
	}
	writeFile(t, filepath.Join(dir, "eval.jsonl"), `{"format":2}`+"\n")
	mentions(t, report(t, Options{Dirs: []string{dir}}).Written.Warnings, "eval.jsonl:1 has format 2")

	// Damage is named, also on a last line with no end, and costs no other line.
	for _, text := range []string{"{oops\n" + `{"version":1}`, `{"version":1}` + "\n{}\r{}"} {
		writeFile(t, filepath.Join(dir, "eval.jsonl"), text)
		w = report(t, Options{Dirs: []string{dir}})
		mentions(t, append(w.Warnings, w.Tabs[0].Tiles[0].Detail), "is damaged", "version 1,")
	}
}

func TestARunThatHasJustBegunHasAReport(t *testing.T) {
	dir := t.TempDir()
	run := must(runfolder.Open(dir, runtest.Manifest()))
	defer run.Close()
	writeFile(t, filepath.Join(dir, "control.json"), "{}")
	w := report(t, Options{Dirs: []string{dir}})
	mentions(t, append(w.Tabs[0].Notes, w.chart("Held-out reward").Empty), "It has 0 batches", "--eval-tasks")
}

func TestRunsAreComparedLineByLine(t *testing.T) {
	root := t.TempDir()
	a, b := trained(t, filepath.Join(root, "a", "run")), trained(t, filepath.Join(root, "b", "run"))
	writeFile(t, filepath.Join(b, runfolder.ConfigFile), "seed: 8\npolicy.stop_token_ids: 5\npolicy.urls: a.invalid\n")
	w := report(t, Options{Dirs: []string{a, b, a + "/"}})
	if got := fmt.Sprint(w.chart(operations.Title + ": create").Lines); got != "[{{a/run 0} [[1 1] [2 1]]} {{b/run 1} [[1 1] [2 1]]}]" {
		t.Error(got)
	}
	mentions(t, []string{fmt.Sprint(w.Tabs[0].Sections)}, "{Settings that differ [[setting a/run b/run] [policy.stop_token_ids [] [5]] [seed 7 8]] false}")
	if notes := fmt.Sprint(w.Tabs[0].Notes); strings.Contains(notes, "different tasks") {
		t.Error(notes)
	}

	writeFile(t, filepath.Join(b, runfolder.ConfigFile), "policy: {thinking: \"off\", api: chat}\nweb: {backend: local, corpus: c.json}\neval: {temperature: 0.3, repeats: 7, limit: 9}\n")
	writeFile(t, filepath.Join(b, "eval.jsonl"), `{"format":1,"version":0,"reward":0.9,"setup":"other"}`)
	w = report(t, Options{Dirs: []string{a, b}})
	mentions(t, append(w.Tabs[0].Notes, fmt.Sprint(w.Tabs[0].Sections)),
		"different tasks", "[policy.thinking ", "[policy.api ", "[web.backend ", "[eval.temperature ", "[eval.repeats ", "[eval.limit ")
}

func TestACurveKeepsItsMeanAndItsPeaksInBoundedSpace(t *testing.T) {
	mean, peak := curve{}, curve{peak: true}
	for i := range 1 << 17 {
		mean.add(float64(i), float64(i%2))
		mean.add(0, math.NaN())
		peak.add(float64(i), float64(min(i%70001, 1)^1))
	}
	peaks := 0.0
	for i, p := range mean.points() {
		if peaks += peak.points()[i][1]; p[1] != 0.5 || p[0] != float64(512*i)+255.5 {
			t.Fatalf("point %d is %v", i, p)
		}
	}
	if len(mean.buckets) != 256 || peaks != 2 {
		t.Errorf("%d points, %v peaks", len(mean.buckets), peaks)
	}
}

func TestAnEvaluationIsDrawnWithItsRowsSideBySide(t *testing.T) {
	// Retrieval is right about Ada alone, and crud forgets her.
	c := simulate(t, scripted.Tasks(t, 0, 3), func(c simvllm.Call) string {
		if strings.Contains(c.Prompt, "# Passages") {
			return "<answer>Lima0</answer>"
		}
		return strings.ReplaceAll(scripted.Retriever(c), "<create_memory>Ada", "<x>")
	}, "eval.systems=crud,rag", "env.chunk_documents=1")
	dir := evaluate(t, c)
	trained(t, filepath.Join(dir, "train", "full"))
	w, s := report(t, Options{Dirs: []string{dir}}), must(eval.ReadSummary(dir))
	crud := w.chart("Exact match on tasks").Bars[0]
	if i := s.Systems["crud"].AccuracyInterval; crud.Name != "crud" || fmt.Sprint(crud.Interval) != fmt.Sprint([]float64{50, 100 * i[0], 100 * i[1]}) {
		t.Errorf("%+v", crud)
	}
	if got := fmt.Sprintf("%.0f %.0f", w.chart("Against rag").Bars[0].Values, w.chart("Wrong answers by cause").Bars[0].Values); got != "[50 -17] [0 0 0 0 0 50 0]" {
		t.Error(got)
	}
	if len(w.Tabs) != 2 || w.Tabs[0].Notes != nil || w.Tabs[1].Name != "Training" {
		t.Errorf("the evaluation comes first, and then what it trained: %+v", w.Tabs)
	}
	mentions(t, []string{fmt.Sprint(w.Tabs[0].Sections)}, "[crud 3 6 0 50.0 [")
	var out strings.Builder
	g := must(Find(t.Context(), dir, "t0/q0", ""))
	for i := range g.Members {
		_ = g.Print(&out, i, false)
	}
	mentions(t, []string{out.String()}, "crud: wrong: no answer", "⟦Ada0 lives in Lima0.⟧", "create #1      │ Bo0 lives in Oslo0.", "rag: correct", "retrieved *")
	if _, rag, _ := strings.Cut(out.String(), "rag: correct"); strings.Contains(rag, "the store ends") || !strings.Contains(rag, "evidence       │ document") {
		t.Errorf("a row that has no read steps shows no store, and still the evidence:\n%s", rag)
	}

	// A failed answer is not a wrong one.
	results := filepath.Join(dir, eval.ResultsFile)
	writeFile(t, results, strings.ReplaceAll(string(must(os.ReadFile(results))), `"correct":false`, `"correct":null`))
	if failed := must(Find(t.Context(), dir, "t0/q0", "")); g.Title != "t0/q0 · 1 of 2 right" || failed.Title != "t0/q0 · 1 of 1 right, 1 failed" {
		t.Errorf("%q, then %q", g.Title, failed.Title)
	}

	// Missing traces cost the steps alone, and an evaluation with no summary has a report too.
	writeFile(t, filepath.Join(dir, s.Systems["crud"].Answers), "")
	mentions(t, []string{must(Find(t.Context(), dir, "t1", "")).Members[0].Steps[0].Warning}, "Steps are missing")
	_ = os.Remove(filepath.Join(dir, eval.SummaryFile))
	mentions(t, report(t, Options{Dirs: []string{dir}}).Tabs[0].Notes, "still going")

	// A newer release may keep its results elsewhere, so such a folder is not taken for an unfinished one.
	writeFile(t, filepath.Join(dir, eval.ManifestFile), `{"format": 2}`)
	if _, err := Write(t.Context(), Options{Dirs: []string{dir}}); !fault.IsInput(err) || !strings.Contains(err.Error(), "eval.json has format 2") {
		t.Error(err)
	}
}

func TestAFixedAnswerersVerdictIsNotPinnedOnThePolicy(t *testing.T) {
	answerer := simulate(t, "", func(simvllm.Call) string { return "<answer>Oslo</answer>" }).Policy
	dir := evaluate(t, simulate(t, scripted.Tasks(t, 0, 1), scripted.Retriever,
		"systems.answerer.url="+answerer.URLs[0], "systems.answerer.tokenizer="+answerer.Tokenizer))
	steps := must(Find(t.Context(), dir, "t0/q0", "")).Members[0].Steps
	if own, last := steps[len(steps)-2], steps[len(steps)-1]; own.Actions[0].Text != "Lima0" || own.Verdict != "" || last.Actions[0].Text != "Oslo" || last.Verdict != "wrong" {
		t.Errorf("%+v", steps)
	}
}

func TestAFinishedRunStillVerifiesWithItsReport(t *testing.T) {
	dir := rollOut(t, simulate(t, scripted.Tasks(t, 0, 2), scripted.Fallible))
	if w := report(t, Options{Dirs: []string{dir}}); w.Tabs[0].Name != "Rollouts" || w.Tabs[0].Notes != nil || !strings.Contains(w.Sampled[0], "all of") || !must(audit.Verify(t.Context(), dir)).OK {
		t.Errorf("%+v", w.Tabs[0])
	}
}

func TestAnAblationIsDrawnAgainstItsFullVariant(t *testing.T) {
	c, dir := simulate(t, scripted.Tasks(t, 0, 2), scripted.Retriever, "env.chunk_documents=1"), filepath.Join(t.TempDir(), "ablation")
	must(ablate.Run(t.Context(), c, ablate.Options{Variants: []string{"no-read"}}, dir, progress.NewDisplay(io.Discard)))
	w := report(t, Options{Dirs: []string{dir}})
	bars := w.chart("Against full").Bars
	if got := fmt.Sprintf("%s: %s %.0f", w.Tabs[0].Name, bars[0].Name, bars[0].Values); got != "Ablation: no-read [0 -100]" {
		t.Error(got)
	}
}

func TestTheBandIsCutOnlyForRewardsFromZeroToOne(t *testing.T) {
	for reward, want := range map[float64]string{0.5: "[0 0.5 0 1]", 3: "[0 3 2.02 3.98]", -2: "[0 -2 -2.98 -1.02]"} {
		if got := fmt.Sprint(heldOutPoint(runfolder.Evaluation{Reward: reward, StandardError: 0.5})); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}
