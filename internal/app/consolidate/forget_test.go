package consolidate_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/memroll/memroll/internal/app/consolidate"
	"github.com/memroll/memroll/internal/memory/fluxmem"
	"github.com/memroll/memroll/internal/platform/fault"
	"github.com/memroll/memroll/internal/testkit/simvllm"
)

func TestTasksWithoutQuestionsAreRefused(t *testing.T) {
	l := newLab(t, simvllm.Options{})
	l.Tasks.Files = []string{filepath.Join(t.TempDir(), "cups.jsonl")}
	l.must(os.WriteFile(l.Tasks.Files[0], []byte(`{"id": "g", "env": "cups", "hidden": ["pea", "die"], "ask": [1, 2]}`), 0o666))
	if _, err := consolidate.Run(t.Context(), l.Config, l.graph, quiet); !fault.IsInput(err) || !strings.Contains(err.Error(), "cups have no questions") {
		t.Errorf("got %v", err)
	}
}

func TestAForgottenTaskIsNotPlayedAgain(t *testing.T) {
	l := newLab(t, simvllm.Options{})
	l.run(training[:2]...)
	l.with(func(g *fluxmem.Graph) {
		_, err := g.Forget(t.Context(), []string{"postal-Gus"}, nil)
		l.must(err)
	})
	l.heard("")
	for range 2 {
		s := l.run(training...)
		if s.Episodes != len(training)-1 || strings.Contains(fmt.Sprint(l.heard(""), l.export()), "Gus") {
			t.Errorf("got %+v", s)
		}
	}
}
