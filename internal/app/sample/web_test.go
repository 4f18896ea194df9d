package sample_test

import (
	"errors"
	"net/http"
	"reflect"
	"strings"
	"testing"

	"github.com/memroll/memroll/internal/inference/tokenizer/tokenizertest"
	"github.com/memroll/memroll/internal/platform/fault"
	"github.com/memroll/memroll/internal/platform/outage"
	"github.com/memroll/memroll/internal/testkit/scripted"
	"github.com/memroll/memroll/internal/testkit/simvllm"
	"github.com/memroll/memroll/internal/web/webtest"
	"github.com/memroll/memroll/trajectory"
)

func newWebBench(t *testing.T, tasks int) (*bench, *webtest.Services) {
	b, w := newBench(t, 1, "web.attempts=1"), scripted.NewWeb(t, tasks)
	b.Tasks.Files = []string{w.Tasks}
	b.policy(simvllm.Options{Policy: w.Policy})
	return b, webtest.New(t, &b.Web, w.Pages)
}

func TestAWebRunIsRecordedAndReplays(t *testing.T) {
	b, services := newWebBench(t, 2)
	s, live := b.run(), b.groups()
	if s.Steps != 2*4*5 || s.Ops[trajectory.Search].PerStep != 0.4 || s.Ops[trajectory.OpenURL].Count != 16 || s.Reward == 0 || s.Reward == 1 {
		t.Errorf("%+v", s)
	}
	for _, step := range live[0].Members[0].Steps {
		if step.Phase != trajectory.PhaseAct || step.QuestionID != "q" || !strings.Contains(tokenizertest.New(t).Decode(step.PromptIDs[:step.SharedPrefixLen]), "Ada0 live?") {
			t.Errorf("%+v", step)
		}
	}
	b.dir += "-again"
	b.set("web.backend=replay")
	if b.run(); !reflect.DeepEqual(b.groups(), live) {
		t.Error("the replay differs")
	}
	for asked, n := range services.Asked() {
		if n != 1 {
			t.Errorf("%s was asked for %d times", asked, n)
		}
	}

	b.dir += "-further"
	b.Policy.URLs = nil
	more := scripted.NewWeb(t, 3)
	b.Tasks.Files = []string{more.Tasks}
	b.policy(simvllm.Options{Policy: more.Policy})
	if b.run(); !reflect.DeepEqual(b.groups(), live) || !strings.Contains(b.stderr.String(), `does not hold "search Ada2"`) {
		t.Errorf("a miss must set its task aside:\n%s", b.stderr.String())
	}
}

func TestStepsOnOneLongPageShareIt(t *testing.T) {
	b, w := newBench(t, 1), scripted.NewWeb(t, 1)
	w.Pages["Ada0"] += strings.Repeat(" 7", 1000)
	b.Tasks.Files = []string{w.Tasks}
	b.policy(simvllm.Options{Policy: w.Policy})
	webtest.New(t, &b.Web, w.Pages)
	b.run()
	if steps := b.groups()[0].Members[3].Steps; steps[2].SharedPrefixLen < steps[0].SharedPrefixLen+1000 || steps[2].PrefixID == steps[0].PrefixID {
		t.Errorf("the page's step shares %d tokens, and the first %d", steps[2].SharedPrefixLen, steps[0].SharedPrefixLen)
	}
}

func TestAnOutageOrASpentCapStopsARunAndCostsNoReward(t *testing.T) {
	reference, _ := newWebBench(t, 2)
	reference.run()

	b, services := newWebBench(t, 2)
	b.set("web.max_paid_calls=3", "rollout.outage_timeout=50ms")
	if _, err := b.try(t.Context()); err == nil || !strings.Contains(err.Error(), "web.max_paid_calls is 3") {
		t.Fatal(err)
	}
	b.set("web.max_paid_calls=0")
	down := make(chan struct{})
	services.Inject(func(w http.ResponseWriter, _ *http.Request, asked string, n int) bool {
		if asked == "Bo1" && n == 1 {
			close(down)
		}
		select {
		case <-down:
			return webtest.Reply(w, http.StatusServiceUnavailable, "")
		default:
			return false
		}
	})
	if _, err := b.try(t.Context()); !isOutage(err) {
		t.Fatal(err)
	}
	services.Inject(nil)
	if b.run(); !reflect.DeepEqual(b.groups(), reference.groups()) {
		t.Error("the groups differ from an undisturbed run's")
	}
}

func TestAJudgeRewardsAWebTask(t *testing.T) {
	b, _ := newWebBench(t, 2)
	_, url := b.serve(simvllm.Options{Policy: func(simvllm.Call) string { return "CORRECT" }})
	b.set("reward.metric=judge", "judge.url="+url)
	if s := b.run(); s.Reward != 1 { // by exact match some are wrong
		t.Errorf("reward %v", s.Reward)
	}
}

func isOutage(err error) bool {
	_, ok := errors.AsType[*outage.Error](err)
	return ok
}

func TestWebTasksNeedABackEndAndKeepIt(t *testing.T) {
	t.Parallel()
	b, w := newBench(t, 1), scripted.NewWeb(t, 1)
	b.Tasks.Files = append(b.Tasks.Files, w.Tasks)
	b.policy(simvllm.Options{})
	if _, err := b.try(t.Context()); !fault.IsInput(err) || !strings.Contains(err.Error(), "web.backend") {
		t.Fatal(err)
	}
	b.set("web.backend=local", "web.corpus="+w.Corpus)
	b.run()
	b.set("web.corpus=" + scripted.NewWeb(t, 2).Corpus)
	if _, err := b.try(t.Context()); err == nil || !strings.Contains(err.Error(), "what is searched was") {
		t.Fatal(err)
	}
}
