package eval_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/memroll/memroll/internal/app/eval"
	"github.com/memroll/memroll/internal/testkit/scripted"
	"github.com/memroll/memroll/internal/testkit/simvllm"
	"github.com/memroll/memroll/internal/testkit/testenv"
)

func forgettingBench(t *testing.T, o simvllm.Options, settings ...string) *bench {
	o.Policy = func(c simvllm.Call) string {
		if isCRUD(c) {
			return scripted.Forgetful(c)
		}
		return player(c)
	}
	b := newBench(t, 1, o, append(settings, "env.scratchpad_tokens=64")...)
	b.Eval.Files = []string{scripted.WithdrawingTasks(t)}
	return b
}

func TestForgottenValuesAreMeasuredBesideTheOtherAnswers(t *testing.T) {
	b := forgettingBench(t, simvllm.Options{}, "eval.systems=crud,rag", "eval.seeds=2")
	s := b.run()
	for name, want := range map[string][3]float64{"crud": {5.0 / 8, 2.0 / 8, 1}, "rag": {1, 1, 1}} {
		f := s.Systems[name].Forgetting
		for i, rate := range []eval.Rate{f.Kept, f.Said, f.OtherAccuracy} {
			b.want(fmt.Sprint(name, "'s rate ", i), rate.Value, want[i])
			if f.Withdrawn != 8 || rate.Interval[0] >= want[i] || rate.Interval[1] < want[i] || !reflect.DeepEqual(rate.Seeds.Known(), []float64{want[i], want[i]}) {
				t.Errorf("%s has %d values, and rate %d is in %v with %+v", name, f.Withdrawn, i, rate.Interval, rate.Seeds)
			}
		}
	}
	lines := strings.Split(b.read(eval.ForgettingFile), "\n")
	for n, lapse := range scripted.Lapses {
		var w eval.Withdrawal
		testenv.Must(t, json.Unmarshal([]byte(lines[n]), &w))
		if w.System != "crud" || w.Value != fmt.Sprint("Lima", n) || *w.Kept != lapse.Kept || *w.Said != lapse.Said {
			t.Errorf("got %s, want %+v", lines[n], lapse)
		}
	}
	for file, want := range map[string]string{"summary.md": "| crud | 8 | 62.5 [", "summary.csv": ",withdrawn_kept,withdrawn_kept_low,", "seeds.csv": ",0.625,0.25,1\n"} {
		if !strings.Contains(b.read(file), want) {
			t.Errorf("%s lacks %q:\n%s", file, want, b.read(file))
		}
	}
	if again := b.run(); b.calls.Load() > 0 || !reflect.DeepEqual(again.Systems["crud"].Forgetting, s.Systems["crud"].Forgetting) {
		t.Errorf("after %d calls, a resume gives %+v", b.calls.Load(), again.Systems["crud"].Forgetting)
	}

	b.tasks(scripted.Task(0))
	b.run()
	_, err := os.Stat(filepath.Join(b.dir, eval.ForgettingFile))
	if all := b.read("summary.md") + b.read("summary.csv") + b.read("seeds.csv") + b.read(eval.SummaryFile); err == nil || strings.Contains(all, "ithdrawn") {
		t.Errorf("tasks with no label have the measure: %v\n%s", err, all)
	}
}

func TestAnAnswerThatFailedIsNotTakenForOneWithoutTheValue(t *testing.T) {
	var mended atomic.Bool
	b := forgettingBench(t, simvllm.Options{Fault: func(c simvllm.Call) simvllm.Fault {
		if !mended.Load() && strings.Contains(c.Prompt, "# Question\nWhere does Ada6") {
			return simvllm.Status400
		}
		return simvllm.NoFault
	}}, "eval.systems=crud")
	b.want("said, of those without a failure", b.run().Systems["crud"].Forgetting.Said.Value, 1.0/7)
	mended.Store(true)
	f := b.run().Systems["crud"].Forgetting
	b.want("said", f.Said.Value, 2.0/8)
	b.want("kept", f.Kept.Value, 5.0/8)
}

func TestOnlyAnOutsideSystemThatListsItsContentsIsMeasured(t *testing.T) {
	const none, some = `{"units":[]}`, `{"units":[{"text":"Ada0 lived in Lima0."}]}`
	for _, c := range []struct{ name, contents, search, want string }{
		{"lists", some, some, "12.5 ["},
		{"stores nothing", none, none, "0.0 ["},
		{"cannot list", `{"unlisted":true}`, none, "not measured"},
		{"finds what it does not list", none, some, "not measured"},
	} {
		t.Run(c.name, func(t *testing.T) {
			outside := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				reply, special := map[string]string{"/v1/contents": c.contents, "/v1/search": c.search}[r.URL.Path]
				if !special {
					reply = `{"protocol":1,"name":"outside"}`
				}
				fmt.Fprint(w, reply)
			}))
			defer outside.Close()
			b := forgettingBench(t, simvllm.Options{}, "eval.systems=http", "systems.http.url="+outside.URL)
			got := b.run().Systems["http"]
			b.want("the other accuracy", got.Forgetting.OtherAccuracy.Value, 0)
			if known := c.name != "cannot list"; (got.Cost.StoreUnits != nil) != known || strings.Contains(b.read("summary.md"), "units stored") != known {
				t.Errorf("the cost is %+v in\n%s", got.Cost, b.read("summary.md"))
			}
			if table := b.read("summary.md"); !strings.Contains(table, "| http | 8 | "+c.want) {
				t.Errorf("want %s kept in\n%s", c.want, table)
			}
		})
	}
}
