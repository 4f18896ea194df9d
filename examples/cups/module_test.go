package cups_test

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/memroll/memroll/internal/app/audit"
	"github.com/memroll/memroll/internal/app/eval"
	"github.com/memroll/memroll/internal/app/eval/ablate"
	"github.com/memroll/memroll/internal/app/report"
	"github.com/memroll/memroll/internal/app/sample"
	"github.com/memroll/memroll/internal/app/service"
	"github.com/memroll/memroll/internal/config"
	"github.com/memroll/memroll/internal/platform/fault"
	"github.com/memroll/memroll/internal/platform/progress"
	"github.com/memroll/memroll/internal/testkit/testenv"
)

// oneCup is the game with one cup, as a class. It notes each call in the file "calls" beside it.
const oneCup = `
import pathlib

def note(call):
    with open(pathlib.Path(__file__).with_name("calls"), "a") as calls:
        calls.write(call + "\n")

note("load")

class Cup:
    prize = 1

    def reset(self, task):
        note("reset")
        self.thing, self.asked = task["answer"], False
        return f"The {self.thing} goes under cup 1."

    def step(self, action):
        note("step")
        if action == "smash":
            raise ValueError("the cup broke")
        if self.asked:
            return "", self.prize * (action == self.thing), True
        self.asked = True
        return "What is under cup 1?", 0.25, False

    def close(self):
        note("close")

class Rich(Cup):
    prize = 3

def bonus(trajectory):
    return {"score": trajectory["score"], "id": trajectory["task"]["id"]}
`

// class is the folder of [oneCup], which has two tasks for it.
type class string

func newClass(t *testing.T) class {
	testenv.Python(t)
	return class(testenv.Folder(t, map[string]string{
		"cup.py":      oneCup,
		"tasks.jsonl": `{"id": 10, "question": "?", "answer": "key", "env": "x.py:X"}` + "\n" + `{"id": 20, "answer": "pin", "documents": 1}`,
	}))
}

func (k class) at(name string) string { return filepath.Join(string(k), name) }

func (k class) configured(t *testing.T, settings ...string) config.Config {
	own := []string{"env.module=" + k.at("cup.py:Cup"), "tasks.files=" + k.at("tasks.jsonl")}
	return configured(t, player, append(own, settings...)...)
}

func (k class) calls(name string) int {
	text, _ := os.ReadFile(k.at("calls")) // there is none before the first
	return strings.Count(string(text), name+"\n")
}

func TestEachTrajectoryOfARunHasOneInstanceAndNoReaderRunsTheClass(t *testing.T) {
	t.Parallel()
	for _, api := range []string{"tokens", "chat"} {
		k, dir := newClass(t), t.TempDir()
		c := k.configured(t, "policy.api="+api, "reward.function="+k.at("cup.py:bonus"))
		if s := must(run(t, c, dir)); s.Reward != 1.25+15 || k.calls("reset") != 8 || k.calls("close") != 8 {
			t.Errorf("%s: %+v, with %d resets and %d closes", api, s, k.calls("reset"), k.calls("close"))
		}
		loads := k.calls("load")
		if verdict := must(audit.Verify(t.Context(), dir)); len(verdict.Problems) > 0 {
			t.Error(verdict.Problems)
		}
		must(report.Write(t.Context(), report.Options{Dirs: []string{dir}, Out: k.at("report.html")}))
		if _, err := os.Stat(filepath.Join(dir, "templates", "play.tmpl")); err != nil || k.calls("load") != loads {
			t.Errorf("%d loads by readers; the pinned template: %v", k.calls("load")-loads, err)
		}
	}
}

func TestARunSaysOnceThatTheLimitOnMovesEndsEpisodes(t *testing.T) {
	t.Parallel()
	k := newClass(t)
	var log testenv.Transcript
	s := must(sample.Run(t.Context(), k.configured(t, "env.max_moves=1"), t.TempDir(), progress.NewDisplay(&log)))
	if s.Reward != 0.25 || strings.Count(log.String(), "env.max_moves") != 1 || k.calls("close") != 8 {
		t.Errorf("%+v\n%s", s, &log)
	}
}

func TestAnAblationVariesTheClassAndReusesOnlyTheSameCodesAnswers(t *testing.T) {
	t.Parallel()
	k, dir := newClass(t), t.TempDir()
	options := ablate.Options{Variants: []string{"no-memory", "rich:env.module=" + k.at("cup.py:Rich")}}
	for _, want := range []string{"0 1.25 0.25 3.25", "6 1.25 0.25 3.25", "0 2.25 0.25 3.25"} {
		if want[2] == '2' {
			testenv.Must(t, os.WriteFile(k.at("cup.py"), []byte(strings.Replace(oneCup, "prize = 1", "prize = 2", 1)), 0o644))
		}
		s := must(ablate.Run(t.Context(), k.configured(t), options, dir, progress.NewDisplay(io.Discard)))
		got := fmt.Sprint(s.Reused)
		for _, name := range s.Order {
			got += fmt.Sprint(" ", *s.Systems[name].Headline.Value)
		}
		if got != want {
			t.Errorf("reused and rewards are %s, not %s", got, want)
		}
		if tables := fmt.Sprint(s.Tables()); strings.Contains(tables, "answer") {
			t.Errorf("the tables of episodes speak of answers: %s", tables)
		}
	}
	if k.calls("reset") != 12 || k.calls("close") != 12 {
		t.Errorf("%d resets and %d closes", k.calls("reset"), k.calls("close"))
	}
}

func TestACheckpointsClassIsNamedAndNotRun(t *testing.T) {
	t.Parallel()
	k := newClass(t)
	record := fmt.Sprintf(`{"format": 1, "settings": {"env.module": %q}, "hooks": {"env.module": {"name": "cup.py:Cup", "digest": "ab"}}}`, k.at("cup.py:Cup"))
	checkpoint := testenv.Folder(t, map[string]string{"config.json": "{}", "trained_with.json": record})
	p := must(eval.NewPlan(k.configured(t, "env.module="), []string{checkpoint}, nil))
	_, err := eval.Run(t.Context(), p, t.TempDir(), progress.NewDisplay(io.Discard))
	if !fault.IsInput(err) || !strings.Contains(err.Error(), "--set env.module=cup.py:Cup") || k.calls("load") > 0 {
		t.Errorf("after %d loads: %v", k.calls("load"), err)
	}
	named := k.configured(t, "env.module="+k.at("cup.py:Rich")) // as a --config file would, so not among the given keys
	if got := must(eval.NewPlan(named, []string{checkpoint}, nil)).Rows[0].Config.Env.Module; got != named.Env.Module {
		t.Errorf("the checkpoint chose %s", got)
	}
}

// serveClass returns a function that gives the status and body of a request, and one that stops the service.
func serveClass(t *testing.T, c config.Config) (call func(method, path, body string) string, stop func()) {
	c.Serve.Listen = "127.0.0.1:0"
	ready, ended := make(chan string), make(chan error, 1)
	ctx, cancel := context.WithCancel(t.Context())
	go func() {
		ended <- service.Run(ctx, c, "", slog.New(slog.DiscardHandler), func(url string) { ready <- url })
		close(ready)
	}()
	url := <-ready
	call = func(method, path, body string) string {
		request := must(http.NewRequest(method, url+path, strings.NewReader(body)))
		request.Header.Set("Content-Type", "application/json")
		reply, err := http.DefaultClient.Do(request)
		testenv.Must(t, err)
		defer reply.Body.Close()
		return fmt.Sprint(reply.StatusCode, " ", string(must(io.ReadAll(reply.Body))))
	}
	return call, func() { cancel(); testenv.Must(t, <-ended) }
}

const keyTask = `{"task": {"id": 1, "answer": "key"}}`

func openCup(t *testing.T, call func(method, path, body string) string) (path string) {
	var state struct{ ID string }
	testenv.Must(t, json.Unmarshal([]byte(strings.TrimPrefix(call("POST", "/v1/environments", keyTask), "201")), &state))
	return "/v1/environments/" + state.ID
}

func (k class) awaitCloses(t *testing.T, n int) {
	for deadline := time.Now().Add(time.Minute); k.calls("close") < n; time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("%d instances were closed, not %d", k.calls("close"), n)
		}
	}
}

func TestTheServiceStepsAnInstanceOnceAndAlwaysClosesIt(t *testing.T) {
	t.Parallel()
	k := newClass(t)
	call, stop := serveClass(t, k.configured(t))
	step := func(path string, n int, move string, want ...string) {
		for range 2 {
			got := call("POST", path+"/step", fmt.Sprintf(`{"step": %d, "completion": "<action>%s</action>"}`, n, move))
			for _, part := range want {
				if !strings.Contains(got, part) {
					t.Errorf("step %d lacks %s: %s", n, part, got)
				}
			}
		}
	}
	won := openCup(t, call)
	step(won, 0, "next", "200 ", `"reward":0.25`)
	step(won, 1, "key", `"done":true`, `"out_of_moves":false`, `"reward":1.25`)
	step(openCup(t, call), 0, "smash", "410 ", "environment_failed", "Cup.step", "the cup broke")
	call("DELETE", openCup(t, call), "")
	k.awaitCloses(t, 3)
	if k.calls("step") != 3 {
		t.Errorf("%d steps", k.calls("step"))
	}
	if got := call("POST", "/v1/groups", keyTask); !strings.Contains(got, `"rewards":[1.25,1.25,1.25,1.25]`) {
		t.Errorf("%.300s", got)
	}
	openCup(t, call)
	stop()
	if k.calls("reset") != 8 || k.calls("close") != 8 {
		t.Errorf("%d resets and %d closes", k.calls("reset"), k.calls("close"))
	}
}

func TestTheServiceClosesAnInstanceThatExpires(t *testing.T) {
	t.Parallel()
	k := newClass(t)
	c := k.configured(t)
	c.Serve.IdleTimeout = time.Millisecond
	call, stop := serveClass(t, c)
	defer stop()
	openCup(t, call)
	k.awaitCloses(t, 1)
}
