package consolidate_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/memroll/memroll/internal/memory/fluxmem"
	"github.com/memroll/memroll/internal/testkit/simvllm"
)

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
