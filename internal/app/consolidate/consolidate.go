// Package consolidate is `rollout fluxmem`. Mainly it plays training tasks into
// a graph, and has Stage III induce skills from their episodes. Gold answers
// stay in this package, which tells the graph only whether an answer was right.
//
// Its invariant: an episode depends on its own question alone, and is in the
// file as soon as it is scored. So the graph is the same in whatever order the
// calls return, and a kill loses only the questions and versions in flight.
package consolidate

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"sync/atomic"

	"github.com/memroll/memroll/internal/config"
	"github.com/memroll/memroll/internal/data/tasklist"
	"github.com/memroll/memroll/internal/inference/judge"
	"github.com/memroll/memroll/internal/memory/ask"
	"github.com/memroll/memroll/internal/memory/factory"
	"github.com/memroll/memroll/internal/memory/fluxmem"
	"github.com/memroll/memroll/internal/memory/memsys"
	"github.com/memroll/memroll/internal/platform/fault"
	"github.com/memroll/memroll/internal/platform/progress"
	"github.com/memroll/memroll/internal/wire"
	"github.com/memroll/memroll/task"
)

// known is what stays in memory of a training task.
type known struct {
	record  fluxmem.Task
	attempt memsys.Attempt
	// golds is the task without its documents.
	golds task.Task
}

type consolidation struct {
	config.Config
	display *progress.Display
	log     *slog.Logger
	list    *tasklist.List
	tasks   []*known
	byKey   map[string]*known

	graph  *fluxmem.Graph
	policy wire.Policy
	judge  judge.Model
	parts  *factory.Parts

	unjudged, tooLong atomic.Int64
}

// Run consolidates the tasks that c names into the graph at path, going on from what it holds.
func Run(ctx context.Context, c config.Config, path string, display *progress.Display) (s Summary, err error) {
	if err := check(&c); err != nil {
		return s, err
	}
	w := &consolidation{Config: c, display: display, log: display.Logger(), byKey: map[string]*known{}}
	w.list, err = wire.OpenTasks(&c, c.Tasks)
	if err != nil {
		return s, err
	}
	defer w.list.Close()
	if err := w.readTasks(ctx); err != nil {
		return s, err
	}
	ctx, launched, err := wire.Launch(ctx, &c, wire.LaunchOptions{Job: wire.PolicyJob(&c)}, w.log)
	if err != nil {
		return s, err
	}
	defer launched.Close(&err)
	servers, err := wire.OpenSystems(ctx, c, w.log, wire.Want{Judge: &w.judge})
	if err != nil {
		return s, err
	}
	defer servers.Close()
	// Training tasks are played with no graph, and with the policy's own answers.
	c.Sampling.Temperature, c.Systems.FluxMem.Graph, c.Systems.Answerer.URL = c.Eval.Temperature, "", ""
	system, err := servers.Build(ctx, fluxmem.Name, c)
	if err != nil {
		return s, err
	}
	w.policy, w.parts = servers.Policy, system.Parts
	w.graph, err = fluxmem.Create(ctx, path)
	if err != nil {
		return s, err
	}
	defer func() { err = errors.Join(err, w.graph.Close()) }()
	if err := w.checkGraph(ctx, path, fluxmem.TrainingSettings(system.Parts, system.Builds)); err != nil {
		return s, err
	}

	ctx, meter := ask.Meter(ctx)
	s.Reused, s.Failed, err = w.play(ctx)
	if err != nil {
		return s, err
	}
	s.Clusters, err = w.induce(ctx)
	if err != nil {
		return s, err
	}
	s.Usage, s.Unjudged, s.TooLong = *meter, int(w.unjudged.Load()), int(w.tooLong.Load())
	s.count(w.graph)
	return s, nil
}

func check(c *config.Config) error {
	switch {
	case c.Reward.Metric == "f1":
		return fault.Inputf("reward.metric is f1, and a replay must be right or wrong; use em, or --judge URL")
	case c.Eval.Temperature > 0 && c.Eval.Temperature < 0.01:
		return fault.Inputf("eval.temperature is %v, which vLLM raises to 0.01; use 0 or at least 0.01", c.Eval.Temperature)
	}
	return nil
}

// readTasks also refuses an overlap with the held-out tasks, if any are named.
func (w *consolidation) readTasks(ctx context.Context) error {
	for _, note := range w.list.Notes() {
		w.log.Info(note)
	}
	var seen tasklist.Seen
	for place := range w.list.Len() {
		t, err := w.list.Task(place)
		err = cmp.Or(err, ctx.Err())
		if err != nil {
			return err
		}
		if !task.BuiltIn(t.Env) {
			return fault.Inputf("tasks of the environment %s have no questions to consolidate; give tasks with documents, or web tasks", t.Env)
		}
		k := &known{record: fluxmem.Task{ID: t.ID}, attempt: memsys.Attempt{Place: place, Env: t.Env}, golds: t}
		keyed, err := w.list.ByLayout(place)
		if err != nil {
			return err
		}
		keyed.ID = "" // it changes with the number of files
		content, err := json.Marshal(keyed)
		if err != nil {
			return err
		}
		k.record.Key, k.golds.Documents = fmt.Sprintf("%.8x", sha256.Sum256(content)), nil
		k.record.Questions, k.record.Sessions = tasklist.Digests(t)
		if w.byKey[k.record.Key] == nil {
			w.byKey[k.record.Key], w.tasks = k, append(w.tasks, k)
			seen.Add(k.record.ID, k.record.Questions, k.record.Sessions)
		}
	}
	if len(w.Eval.Files) == 0 || w.Eval.AllowOverlap {
		return nil
	}
	held := w.Tasks
	held.Files, held.Limit, held.Shuffle, held.ConversationQuestions = w.Eval.Files, w.Eval.Limit, false, 0
	heldOut, err := tasklist.Open(held, w.Seed)
	if err != nil {
		return err
	}
	defer heldOut.Close()
	return seen.DisjointAll(heldOut)
}

// checkGraph refuses a graph whose episodes were played otherwise, or cannot be replayed.
func (w *consolidation) checkGraph(ctx context.Context, path string, settings map[string]string) error {
	settings["model"], settings["reward.metric"], settings["judge"] = cmp.Or(w.policy.Model.Root, w.policy.Model.ID), string(w.Reward.Metric), w.judge.Served.ID
	if err := w.graph.Train(ctx, settings); err != nil {
		return err
	}
	for _, t := range w.graph.Tasks() {
		k := w.byKey[t.Key]
		if k == nil {
			return fault.Inputf("%s has episodes of task %s, which is not among these tasks or has changed; give it too, or remove it with `rollout fluxmem forget --task`", path, t.ID)
		}
		k.record = t
	}
	return nil
}
