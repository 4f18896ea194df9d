package service

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/memroll/memroll/env"
	"github.com/memroll/memroll/internal/inference/embed"
	"github.com/memroll/memroll/internal/inference/tokenizer/tokenizertest"
	"github.com/memroll/memroll/internal/testkit/scripted"
)

func TestAnEnvironmentExpiresOnlyWhileIdle(t *testing.T) {
	rules, err := env.New(env.DefaultConfig(), env.Parts{Tokenizer: tokenizertest.New(t), Embedder: embed.Lexical(8)})
	if err != nil {
		t.Fatal(err)
	}
	synctest.Test(t, func(t *testing.T) {
		table := newEnvironments(1, time.Minute)
		e, err := table.open(nil, func() (p preparedTask, err error) {
			p.prepared, err = rules.Prepare(scripted.Task(0).View())
			return p, err
		})
		time.Sleep(time.Hour) // in one long request
		for range 3 {
			if err != nil {
				t.Fatal(err)
			}
			table.release(e)
			time.Sleep(59 * time.Second)
			e, err = table.hold(t.Context(), e.id)
		}
		table.release(e)
		time.Sleep(61 * time.Second)
		if _, err := table.hold(t.Context(), e.id); err == nil || table.counts() != (counts{expired: 1}) {
			t.Errorf("%v, %+v", err, table.counts())
		}
	})
}

// Routes lists "METHOD PATH" for the test of openapi.yaml.
func Routes() []string {
	s := &service{}
	s.metrics = newMetrics(s)
	patterns := []string{"GET /healthz"}
	for _, r := range s.routes() {
		patterns = append(patterns, r.method+" "+r.path)
	}
	return patterns
}
