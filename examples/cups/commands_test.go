package cups_test

import (
	"context"
	"encoding/json"
	"io"
	"log/slog"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/memroll/memroll/datasets"
	"github.com/memroll/memroll/env/registry"
	"github.com/memroll/memroll/internal/app/audit"
	"github.com/memroll/memroll/internal/app/eval"
	"github.com/memroll/memroll/internal/app/report"
	"github.com/memroll/memroll/internal/app/sample"
	"github.com/memroll/memroll/internal/app/service"
	"github.com/memroll/memroll/internal/config"
	"github.com/memroll/memroll/internal/data/tasklist"
	"github.com/memroll/memroll/internal/inference/tokenizer/tokenizertest"
	"github.com/memroll/memroll/internal/platform/fault"
	"github.com/memroll/memroll/internal/platform/progress"
	"github.com/memroll/memroll/internal/testkit/scripted"
	"github.com/memroll/memroll/internal/testkit/simvllm"
	"github.com/memroll/memroll/internal/testkit/testenv"
	"github.com/memroll/memroll/internal/testkit/testenv/simtest"
	"github.com/memroll/memroll/trajectory"
)

// These tests hold memroll's commands to any environment, so a new one needs none like them.

var (
	shown = regexp.MustCompile(`<text>\nThe (\w+) goes under (cup \d+)`)
	asked = regexp.MustCompile(`<text>\nWhat is under (cup \d+)`)
)

// player knows only what its prompt shows.
func player(c simvllm.Call) string {
	if m := shown.FindStringSubmatch(c.Prompt); m != nil {
		return "<create_memory>" + m[2] + " hides " + m[1] + "</create_memory><read_memory>cup</read_memory><action>next</action>"
	}
	if m := asked.FindStringSubmatch(c.Prompt); m != nil {
		if known := regexp.MustCompile(m[1] + ` hides (\w+)`).FindStringSubmatch(c.Prompt); known != nil {
			return "<action>" + known[1] + "</action>"
		}
	}
	return "<action>ball</action>"
}

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func configured(t *testing.T, policy func(simvllm.Call) string, settings ...string) config.Config {
	_, server := simtest.Serve(t, simvllm.Options{Policy: policy})
	c := config.Default()
	c.Policy.URLs, c.Policy.Tokenizer, c.Tasks.Files = []string{server.URL}, tokenizertest.Dir(t), []string{"tasks.jsonl"}
	testenv.Set(t, &c, append([]string{"rollout.group_size=4", "rollout.groups_per_batch=2", "tasks.shuffle=false"}, settings...)...)
	return c
}

func run(t *testing.T, c config.Config, dir string) (sample.Summary, error) {
	return sample.Run(t.Context(), c, dir, progress.NewDisplay(io.Discard))
}

func save(t *testing.T, lines string) string {
	path := filepath.Join(t.TempDir(), "tasks.jsonl")
	if err := os.WriteFile(path, []byte(lines), 0o644); err != nil {
		t.Fatal(err)
	}
	return path
}

func TestTheGameIsWonOnlyByRemembering(t *testing.T) {
	with, without := must(run(t, configured(t, player), t.TempDir())), must(run(t, configured(t, player, "env.drop=[memory]"), t.TempDir()))
	if with.Reward != 1 || without.Reward != 0 || with.Steps != 4*20 || with.Ops[trajectory.Act].Count != with.Steps {
		t.Errorf("with a memory: %+v\nwithout: %+v", with, without)
	}
}

func TestARunIsVerifiedShownAndPinnedToItsTasks(t *testing.T) {
	forgetful := func(c simvllm.Call) string {
		if c.Seed%3 == 0 {
			return "<action>next</action>"
		}
		return player(c)
	}
	c, dir := configured(t, forgetful), t.TempDir()
	c.Tasks.Files = append(c.Tasks.Files, scripted.Tasks(t, 0, 2)) // beside document QA
	if s := must(run(t, c, dir)); s.Groups != 6 || s.NoSignalGroups > 3 {
		t.Errorf("%+v", s)
	}
	if verdict := must(audit.Verify(t.Context(), dir)); len(verdict.Problems) > 0 {
		t.Error(verdict.Problems)
	}
	if _, err := os.Stat(filepath.Join(dir, "templates", "play.tmpl")); err != nil {
		t.Error(err)
	}
	var printed strings.Builder
	if err := must(report.Find(t.Context(), dir, "g000000", c.Policy.Tokenizer)).Print(&printed, 0, false); err != nil {
		t.Fatal(err)
	}
	if text := printed.String(); !strings.Contains(text, "The coin goes under cup 2.") || strings.Contains(text, "unanswered") {
		t.Error(text)
	}

	c.Tasks.Files[0] = save(t, strings.Replace(string(must(os.ReadFile("tasks.jsonl"))), "coin", "cork", 1))
	if _, err := run(t, c, dir); !fault.IsInput(err) {
		t.Errorf("going on with another field in one task: %v", err)
	}
}

func TestAnEvaluationGivesTheMeanRewardAndIsReported(t *testing.T) {
	evaluate := func(dir string, settings ...string) (eval.Summary, error) {
		p := must(eval.NewPlan(configured(t, player, settings...), nil, nil))
		p.Rows[len(p.Rows)-1].Baseline = p.Rows[0].Name
		return eval.Run(t.Context(), p, dir, progress.NewDisplay(io.Discard))
	}
	dir, runDir := t.TempDir(), t.TempDir()
	for _, reused := range []int{0, 8} {
		s := must(evaluate(dir, "eval.systems=[memagent, crud]"))
		tables := s.Text("")
		want := regexp.MustCompile(`crud +4 +0 +1.000 \[1.000, 1.000\] +memagent +1.000 .* 0.125\n`)
		if !want.MatchString(tables) || strings.Contains(tables, "exact match") || s.Systems["crud"].Accuracy != nil || s.Reused != reused {
			t.Errorf("%d reused:\n%s", s.Reused, tables)
		}
	}
	if table := string(must(os.ReadFile(filepath.Join(dir, "results.csv")))); !strings.Contains(table, ",reward\n") || !strings.HasSuffix(table, ",1\n") {
		t.Errorf("results.csv lacks the rewards:\n%s", table)
	}
	must(run(t, configured(t, player), runDir))
	page := filepath.Join(t.TempDir(), "report.html")
	must(report.Write(t.Context(), report.Options{Dirs: []string{runDir, dir}, Out: page}))
	if g := must(report.Find(t.Context(), dir, "g1", "")); g.Members[1].Result != "reward 1.00" || len(g.Members[1].Steps) != 5 {
		t.Errorf("%+v", g.Members[1])
	}

	for setting, want := range map[string]string{
		"eval.systems=[full-context]":                               "use one of crud, memagent",
		"eval.files=[tasks.jsonl, " + scripted.Tasks(t, 0, 1) + "]": "evaluate them apart",
	} {
		if _, err := evaluate(t.TempDir(), setting); !fault.IsInput(err) || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: %v", setting, err)
		}
	}
}

func TestTheServiceStepsAGame(t *testing.T) {
	c, ready, ended := configured(t, player, "serve.listen=127.0.0.1:0"), make(chan string), make(chan error, 1)
	ctx, stop := context.WithCancel(t.Context())
	go func() {
		ended <- service.Run(ctx, c, "", slog.New(slog.DiscardHandler), func(url string) { ready <- url })
		close(ready)
	}()
	url := <-ready
	var state struct {
		ID     string
		Reward *float64
	}
	post := func(path, body string) {
		reply, err := http.Post(url+path, "application/json", strings.NewReader(body))
		if err != nil {
			t.Fatal(err)
		}
		defer reply.Body.Close()
		text := must(io.ReadAll(reply.Body))
		if err := json.Unmarshal(text, &state); err != nil || reply.StatusCode >= 300 {
			t.Fatalf("%s: %s", path, text)
		}
	}
	post("/v1/environments", `{"task": {"id": "g", "env": "cups", "hidden": ["key"], "ask": [1, 1]}}`)
	steps := "/v1/environments/" + state.ID + "/step"
	post(steps, `{"step": 0, "completion": "<action>next</action>"}`)
	post(steps, `{"step": 1, "completion": "<action>key</action>"}`)
	post(steps, `{"step": 2, "completion": "<action>coin</action>"}`)
	stop()
	if err := <-ended; err != nil || state.Reward == nil || *state.Reward != 0.5 {
		t.Errorf("%+v, %v", state, err)
	}
}

func TestABadOrATrainedTaskIsRefusedBeforeAnyIsPlayed(t *testing.T) {
	const good = `{"id": "g1", "env": "cups", "ask": [3, 1], "hidden": ["key", "coin", "ring"]}` + "\n"
	for line, want := range map[string]string{
		`{"id": "g2", "env": "cups", "hidden": ["key"], "ask": [2]}`: `:2: environment cups: "ask" names cup 2`,
		`{"id": "g2", "env": "cups"}`:                                `:2: environment cups: give "hidden" and "ask"`,
		`{"id": "g2", "env": "cup"}`:                                 `:2: there is no environment named "cup"`,
	} {
		if _, err := datasets.Open(save(t, good+line), datasets.Options{Environments: registry.Kinds()}); !fault.IsInput(err) || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: %v", line, err)
		}
	}
	open := func(path string) *datasets.Set {
		set := must(datasets.Open(path, datasets.Options{}))
		t.Cleanup(func() { set.Close() })
		return set
	}
	training := open("tasks.jsonl")
	same, other := tasklist.Disjoint(training, open(save(t, good))), tasklist.Disjoint(training, open(save(t, strings.Replace(good, "key", "pin", 1))))
	if !fault.IsInput(same) || other != nil {
		t.Errorf("the same task held out: %v; another: %v", same, other)
	}
}
