package main

import (
	"cmp"
	"fmt"
	"io"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"syscall"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/memroll/memroll/bench/internal/workload"
	"github.com/memroll/memroll/env"
	"github.com/memroll/memroll/internal/hooks"
	"github.com/memroll/memroll/internal/hooks/python"
	"github.com/memroll/memroll/internal/platform/settings"
	"github.com/memroll/memroll/internal/runfolder"
	"github.com/memroll/memroll/reward"
	"github.com/memroll/memroll/task"
)

const (
	rewardHook, gameHook = "bench/hooks.py:reward", "bench/hooks.py:Game"
	hooksInFlight        = 1024
)

func hooksRow(b *bench) []figure {
	small, large := b.rewardedGroup(10, 1), b.rewardedGroup(200, even.questions)
	if b.err != nil {
		return nil
	}
	cost := func(what string, ms float64) figure {
		return note("CPU of a trivial "+what+", in Go and Python together", "%.2f ms", ms).wants("under 1 ms", ms < 1)
	}
	smallCost, largeCost, gameCost := b.rewardCost(small), b.rewardCost(large), b.gameCost()
	others, waiters := b.waitBeside()
	prompt, slow := b.run(b.games("", "hooks that return at once")), b.run(b.games(`, "wait": 1`, "hooks that wait"))
	added := (slow.wall - prompt.wall).Seconds()
	return []figure{
		cost("reward on 10 documents", smallCost), cost("reward on 200 documents", largeCost), cost("environment's call", gameCost),
		note("calls that wait 1 s, 1,023 at once", "%.2f s for all", waiters.Seconds()).wants("under 2 s", waiters < 2*time.Second),
		note("the slowest quick call meanwhile", "%.3f s", others.Seconds()).wants("under 0.5 s", others < time.Second/2),
		note("time that a run of 1,024 trajectories gains when each waits 1 s twice", "%.2f s (%.1f against %.1f s)", added, slow.wall.Seconds(), prompt.wall.Seconds()).
			wants("under 3 s", added < 3),
	}
}

// rewardedGroup samples one group, with the details that a function is given.
func (b *bench) rewardedGroup(documents, questions int) (item runfolder.Item) {
	b.run(scenario{
		name: fmt.Sprint("a rewarded group of ", documents, " documents"), tasks: taskFile{documents: documents, questions: questions},
		groups: 1, inFlight: 16, servers: quick, settings: []string{"reward.function=" + rewardHook},
		after: func(dir string) error {
			folder, err := runfolder.Inspect(dir)
			if err != nil {
				return err
			}
			for item, err = range folder.Items(1) {
				break
			}
			return err
		},
	})
	return item
}

// games is a run in which both hooks are used, and the tasks have those further fields.
func (b *bench) games(fields, name string) scenario {
	const groups = hooksInFlight / workload.GroupSize
	var lines strings.Builder
	for i := range groups {
		fmt.Fprintf(&lines, "{\"id\": \"g%d\", \"moves\": 2%s}\n", i, fields)
	}
	file := filepath.Join(b.scratch, name+".jsonl")
	b.failed(os.WriteFile(file, []byte(lines.String()), 0o666))
	return scenario{
		name: name, tasks: taskFile{given: file}, groups: groups, inFlight: hooksInFlight,
		servers:  servers(workload.Options{Median: 2 * time.Second}),
		settings: []string{"reward.function=" + rewardHook, "env.module=" + gameHook, "env.extra_answer_tries=0"},
	}
}

// rewardCost includes building each argument, and encoding the task once for each group.
func (b *bench) rewardCost(item runfolder.Item) float64 {
	const rounds = 8
	began := cpuSoFar()
	f, err := python.LoadFunction(b.ctx, rewardHook, settings.Default[python.Settings](), slog.Default())
	if b.failed(err) {
		return 0
	}
	var calls errgroup.Group
	calls.SetLimit(hooksInFlight)
	for range rounds * hooksInFlight / workload.GroupSize {
		encoded := hooks.NewTask(item.Task)
		for _, m := range item.Group.Members {
			m.Details = new(*m.Details)
			calls.Go(func() error {
				return encoded.Reward(b.ctx, f, reward.Settings{}, hooks.Attempt{Trajectory: &m, Origin: &hooks.Origin{}})
			})
		}
	}
	b.failed(calls.Wait())
	f.Close()
	return (cpuSoFar() - began).Seconds() * 1000 / (rounds * hooksInFlight)
}

// gameCost counts resets and steps as calls, and includes closing the instances.
func (b *bench) gameCost() float64 {
	const moves = 15
	began := cpuSoFar()
	class, err := python.LoadClass(b.ctx, gameHook, settings.Default[python.Settings](), slog.Default())
	if b.failed(err) {
		return 0
	}
	var episodes errgroup.Group
	for range hooksInFlight {
		episodes.Go(func() error {
			game, err := hooks.Kind(class).New(task.View{Fields: fmt.Appendf(nil, `{"moves": %d}`, moves)})
			for done := false; err == nil && !done; {
				_, err = game.Observe(b.ctx)
				if err == nil {
					_, done, err = game.Step(b.ctx, env.Move{Text: "next"})
				}
			}
			return cmp.Or(err, game.(io.Closer).Close())
		})
	}
	b.failed(episodes.Wait())
	class.Close()
	return (cpuSoFar() - began).Seconds() * 1000 / ((1 + moves) * hooksInFlight)
}

// waitBeside makes quick calls one after another, for as long as 1,023 others wait a second each.
func (b *bench) waitBeside() (slowestQuick, allWaiting time.Duration) {
	f, err := python.LoadFunction(b.ctx, rewardHook, settings.Default[python.Settings](), slog.Default())
	if b.failed(err) {
		return 0, 0
	}
	defer f.Close()
	call := func(task string) error {
		_, err := f.Reward(b.ctx, python.Argument{Task: []byte(task), Rest: []byte(`{"score": 1, "memory": []}`)})
		return err
	}
	var waiting errgroup.Group
	var ended atomic.Int64
	began := time.Now()
	for range hooksInFlight - 1 {
		waiting.Go(func() error {
			defer ended.Add(1)
			return call(`{"wait": 1}`)
		})
	}
	for ended.Load() < hooksInFlight-1 && b.err == nil {
		asked := time.Now()
		b.failed(call("{}"))
		slowestQuick = max(slowestQuick, time.Since(asked))
	}
	b.failed(waiting.Wait())
	return slowestQuick, time.Since(began)
}

// cpuSoFar is the CPU time of this process and of its children that have ended.
func cpuSoFar() (sum time.Duration) {
	for _, who := range []int{syscall.RUSAGE_SELF, syscall.RUSAGE_CHILDREN} {
		var usage syscall.Rusage
		_ = syscall.Getrusage(who, &usage) // which fails only for another who
		sum += time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
	}
	return sum
}
