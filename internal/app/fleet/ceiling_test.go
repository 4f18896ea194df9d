package fleet

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http/httptest"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/memroll/memroll/internal/config"
	"github.com/memroll/memroll/internal/inference/replicas"
	"github.com/memroll/memroll/internal/inference/tokenizer/tokenizertest"
	"github.com/memroll/memroll/internal/platform/progress"
	"github.com/memroll/memroll/internal/platform/release"
	"github.com/memroll/memroll/internal/rollout/runner"
	"github.com/memroll/memroll/internal/runfolder"
	"github.com/memroll/memroll/internal/testkit/simvllm"
	"github.com/memroll/memroll/internal/wire"
	"github.com/memroll/memroll/task"
	"github.com/memroll/memroll/trainer_bridge"
	"github.com/memroll/memroll/trajectory"
)

// BenchmarkCeiling measures how fast a coordinator hands out 200-document tasks
// and stores their groups. Its one worker, in another process, samples nothing:
// it answers each lease with a ready-made group of the paper's size.
func BenchmarkCeiling(b *testing.B) {
	policy := httptest.NewServer(simvllm.New(simvllm.Options{Tokenizer: tokenizertest.New(b)}))
	defer policy.Close()
	c, log := config.Default(), progress.NewDisplay(io.Discard).Logger()
	c.Policy.URLs, c.Policy.Tokenizer, c.Fleet.Address = []string{policy.URL}, tokenizertest.Dir(b), ":0"
	r := must(wire.OpenEngine(b.Context(), c, new(wire.Hooks), false, log))
	defer r.Close()
	folder := must(runfolder.Open(b.TempDir(), must(r.Spec.Manifest(""))))
	defer folder.Close()
	head := must(Coordinate(b.Context(), Options{Spec: r.Spec, Pool: r.Replicas.Pool, Clock: r.Clock, Log: log, Progress: folder.Progress}))
	defer head.Close(true)

	worker := exec.CommandContext(b.Context(), os.Args[0], "-test.run=TestInstantWorker")
	worker.Env = append(os.Environ(), "INSTANT_WORKER="+head.address(), "INSTANT_METADATA="+string(must(json.Marshal(r.Spec.Metadata))))
	if err := worker.Start(); err != nil {
		b.Fatal(err)
	}
	b.Cleanup(func() { _ = worker.Wait() })
	t := task.Task{ID: "t", Questions: []task.Question{{ID: "q", Text: "Who?", Answers: []string{"Ada"}}}}
	for i := range 200 {
		t.Documents = append(t.Documents, task.Document{ID: fmt.Sprint(i), Text: strings.Repeat("some words ", 55)})
	}
	run := runner.New(runner.Options{
		Folder: folder, Source: head, Task: func(int) (task.Task, error) { return t, nil },
		Groups: b.N, Places: runner.Unlimited, Allowed: runner.Unlimited, Ahead: runner.Unlimited, MaxFailures: 1, Log: log,
	})
	for len(head.Status().Workers) == 0 {
		time.Sleep(time.Millisecond)
	}
	b.ResetTimer()
	if err := run.Run(b.Context()); err != nil {
		b.Fatal(err)
	}
	b.StopTimer()
	b.ReportMetric(float64(b.N)/b.Elapsed().Seconds(), "groups/s")
}

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

// paperSizedGroup has 16 members of 12 steps: 7 that share a chunk, and 5 answers.
func paperSizedGroup() trajectory.Group {
	r := rand.New(rand.NewPCG(1, 1))
	ids := func(n int) (ids []int32) {
		for range n {
			ids = append(ids, int32(r.ExpFloat64()*5000))
		}
		return ids
	}
	g := trajectory.Group{TaskID: "t", Members: make([]trajectory.Trajectory, 16)}
	for step := range 12 {
		s := trajectory.Step{Phase: trajectory.PhaseRead, Chunk: step, PrefixID: step, SharedPrefixLen: 4700, MaxTokens: 4096, FinishReason: trajectory.FinishStop}
		if step >= 7 {
			s.Phase, s.Chunk, s.QuestionID, s.SharedPrefixLen = trajectory.PhaseAnswer, 0, "q", 300
		}
		shared := ids(s.SharedPrefixLen)
		for m := range g.Members {
			s.PromptIDs, s.CompletionIDs, s.Logprobs = slices.Concat(shared, ids(600)), ids(570), nil
			for range s.CompletionIDs {
				s.Logprobs = append(s.Logprobs, -r.Float32())
			}
			s.Completion = fmt.Sprint(s.CompletionIDs)
			g.Members[m].Steps = append(g.Members[m].Steps, s)
		}
	}
	return g
}

// TestInstantWorker is the other process of BenchmarkCeiling.
func TestInstantWorker(t *testing.T) {
	if os.Getenv("INSTANT_WORKER") == "" {
		t.Skip("only BenchmarkCeiling runs this")
	}
	var m trainer_bridge.Metadata
	if err := json.Unmarshal([]byte(os.Getenv("INSTANT_METADATA")), &m); err != nil {
		t.Fatal(err)
	}
	ctx, g := context.Background(), paperSizedGroup()
	l := must(dial(ctx, os.Getenv("INSTANT_WORKER"), DefaultName, false, progress.NewDisplay(io.Discard).Logger()))
	b := heartbeat{
		buildInfo: buildInfo{Release: release.Name, Name: "instant"}, ID: "instant", Capacity: 8,
		Replicas: &replicas.Report{Drained: []bool{true}, Down: []bool{false}},
	}
	for o := (assignment{}); !o.Finished; {
		b.Seq, b.Session, b.Outcomes = b.Seq+1, o.Session, map[string]outcome{}
		for _, lease := range o.Leases {
			must(l.get(ctx, lease.Task))
			var file bytes.Buffer
			w := must(trainer_bridge.NewWriter(&file, m))
			g.ID, g.Place = fmt.Sprint(lease.Place), lease.Place
			if err := errors.Join(w.Write(g), w.Close(), l.put(ctx, groupObject(lease.Lease), file.Bytes(), time.Minute, func(context.Context) {})); err != nil {
				t.Fatal(err)
			}
			b.Outcomes[lease.Lease] = outcome{}
		}
		time.Sleep(time.Millisecond)
		o = assignment{}
		if err := l.ask(ctx, heartbeatSubject, time.Minute, b, &o); err != nil {
			t.Fatal(err)
		}
	}
}
