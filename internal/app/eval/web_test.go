package eval_test

import (
	"io"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/memroll/memroll/internal/app/eval"
	"github.com/memroll/memroll/internal/inference/tokenizer/tokenizertest"
	"github.com/memroll/memroll/internal/platform/progress"
	"github.com/memroll/memroll/internal/testkit/scripted"
	"github.com/memroll/memroll/internal/testkit/simvllm"
	"github.com/memroll/memroll/internal/web"
	"github.com/memroll/memroll/internal/web/webtest"
)

func TestASpentCapOrAMissIsNoWrongAnswer(t *testing.T) {
	w, c := scripted.NewWeb(t, 2), defaults()
	policy := httptest.NewServer(simvllm.New(simvllm.Options{Tokenizer: tokenizertest.New(t), Policy: w.Policy}))
	defer policy.Close()
	c.Policy.URLs, c.Policy.Tokenizer, c.Eval.Files, c.Eval.Systems = []string{policy.URL}, tokenizertest.Dir(t), []string{w.Tasks}, []string{"crud", "memagent"}
	webtest.New(t, &c.Web, w.Pages)
	run := func() (eval.Summary, error) {
		p, err := eval.NewPlan(c, nil, nil)
		if err != nil {
			t.Fatal(err)
		}
		return eval.Run(t.Context(), p, t.TempDir(), progress.NewDisplay(io.Discard))
	}
	c.Eval.Limit, c.Web.MaxPaidCalls = 1, 3
	if _, err := run(); err == nil || !strings.Contains(err.Error(), "web.max_paid_calls") {
		t.Fatal(err)
	}
	c.Web.MaxPaidCalls = 0
	live, err := run()
	if err != nil {
		t.Fatal(err)
	}
	c.Eval.Limit, c.Web.Backend = 0, web.BackendReplay
	s, err := run()
	if err != nil {
		t.Fatal(err)
	}
	for name, r := range s.Systems {
		if r.Scored != 1 || r.Failed != 1 || *r.Accuracy != *live.Systems[name].Accuracy || r.Cost.WebCalls != 4 {
			t.Errorf("%s: %+v", name, r.Scores)
		}
	}
	tables := s.Text("")
	if !strings.Contains(tables, "web calls") {
		t.Error(tables)
	}
}
