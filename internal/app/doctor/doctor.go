// Package doctor is `rollout doctor`: every check of a run's servers,
// tokenizer and data, going on after a failure so that one look shows them all.
package doctor

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"log/slog"
	"strings"

	"github.com/memroll/memroll/env"
	"github.com/memroll/memroll/internal/config"
	"github.com/memroll/memroll/internal/data/tasklist"
	"github.com/memroll/memroll/internal/inference/embed"
	"github.com/memroll/memroll/internal/inference/llm"
	"github.com/memroll/memroll/internal/inference/policy"
	"github.com/memroll/memroll/internal/inference/probe"
	"github.com/memroll/memroll/internal/wire"
	"github.com/memroll/memroll/task"
)

// measured is how many tasks have their prompts measured, spread over the list.
const measured = 32

// Report is the checks in the order made, and the first failure.
type Report struct {
	Checks []probe.Check
	Err    error
	// onlyHooks says that no run's servers were named, so none is planned here yet.
	onlyHooks bool
}

func (r *Report) add(name, status, detail string) {
	r.Checks = append(r.Checks, probe.Check{Name: name, Status: status, Detail: detail})
}

// include records a probe's checks, and the cause of the one that failed, if any.
func (r *Report) include(checks []probe.Check, err error) {
	r.Checks = append(r.Checks, checks...)
	r.Err = cmp.Or(r.Err, err)
}

// failed records err, if there is one.
func (r *Report) failed(name string, err error) bool {
	if err != nil {
		r.add(name, probe.Fail, err.Error())
		r.Err = cmp.Or(r.Err, err)
	}
	return err != nil
}

// Run makes the checks. The error is for settings that allow none.
func Run(ctx context.Context, c config.Config) (r Report, err error) {
	if hasHook(&c) && len(c.Policy.URLs) == 0 && !c.LaunchesPolicy() {
		r.onlyHooks = true
		r.offline(ctx, &c, nil)
		r.add("servers", probe.Skip, "no --policy is given")
		return r, ctx.Err()
	}
	ctx, launched, err := wire.Launch(ctx, &c, wire.LaunchOptions{Job: wire.PolicyJob(&c)}, slog.Default())
	if err != nil {
		return r, err
	}
	defer launched.Close(&err)
	servers, err := wire.DialPolicy(&c)
	if err != nil {
		return r, err
	}
	prompts, id, size := r.offline(ctx, &c, servers)

	o := thorough(&c, prompts)
	o.Uses = otherUses(&c, o)
	var reports []probe.PolicyReport
	for _, s := range servers {
		report, checks := probe.Policy(ctx, s, o)
		r.include(checks, report.Err)
		if report.Err == nil {
			reports = append(reports, report)
		}
	}
	if len(reports) == len(servers) {
		info, err := policy.Agree(servers, reports, c.Policy.ContextTokens)
		if !r.failed("replicas", err) && size.Longest > 0 {
			r.fit(id, size, c.Sampling.MaxTokens, info.ContextTokens)
		}
	}
	r.embedder(ctx, &c)
	r.judge(ctx, &c)
	r.answerer(ctx, &c)
	r.reranker(ctx, &c)
	r.web(ctx, c)
	return r, ctx.Err()
}

// offline makes the checks that call no model, and returns the task with the longest prompt.
func (r *Report) offline(ctx context.Context, c *config.Config, servers []*llm.Server) (prompts *wire.Prompts, id string, size env.Size) {
	if !r.onlyHooks || c.Policy.Tokenizer != "" {
		prompts = r.prompts(ctx, c, servers)
	}
	tasks := r.tasks(c)
	if hasHook(c) && !r.hooks(ctx, *c, tasks, prompts) && c.Env.Module != "" {
		return prompts, "", size
	}
	id, size = r.longest(tasks, prompts)
	return prompts, id, size
}

func (r *Report) prompts(ctx context.Context, c *config.Config, servers []*llm.Server) *wire.Prompts {
	prompts, err := wire.ServedPrompts(ctx, c, servers)
	if r.failed("prompts", err) {
		return nil
	}
	r.add("prompts", probe.OK, fmt.Sprintf("the templates render; the tokenizer from %s has %d tokens", prompts.Assets.Tokenizer.Source, prompts.Tokenizer.Size()))
	if warning := prompts.Assets.MemoryWarning(c); warning != "" {
		r.add("prompts", probe.Warn, warning)
	}
	return prompts
}

// tasks returns those that are to be measured, or none if one cannot be read.
func (r *Report) tasks(c *config.Config) (sample []task.Task) {
	if len(c.Tasks.Files) == 0 {
		if hasHook(c) {
			r.add("tasks", probe.Skip, "no --tasks is given, so the hooks get a made-up one")
		} else {
			r.add("tasks", probe.Skip, "no --tasks is given, so the context is checked against one full chunk")
		}
		if c.Env.Module != "" {
			return []task.Task{madeUpTask(true)}
		}
		filler := strings.Repeat(" a", min(c.Env.ChunkTokens, 1<<20))
		return []task.Task{{ID: "of one full chunk", Documents: []task.Document{{Text: filler}}, Questions: []task.Question{{Text: "Who?"}}}}
	}
	open := tasklist.Open
	if c.Env.Module != "" {
		open = tasklist.OpenModule
	}
	list, err := open(c.Tasks, c.Seed)
	if r.failed("tasks", err) {
		return nil
	}
	defer list.Close()
	n := min(measured, list.Len())
	for i := range n {
		t, err := list.Task(i * list.Len() / n)
		if r.failed("tasks", err) {
			return nil
		}
		sample = append(sample, t)
	}
	r.add("tasks", probe.OK, fmt.Sprintf("%d tasks", list.Len()))
	r.failed("web", c.Web.Serves(env.NeedTools(list.Environments()...)))
	for _, note := range list.Notes() {
		r.add("tasks", probe.Warn, note)
	}
	return sample
}

// longest returns the task with the longest prompt. prompts may be nil.
func (r *Report) longest(tasks []task.Task, prompts *wire.Prompts) (id string, largest env.Size) {
	if prompts == nil {
		return "", env.Size{}
	}
	for _, t := range tasks {
		size, err := prompts.Measure(t)
		if r.failed("prompts", err) {
			return "", env.Size{}
		}
		if size.Longest > largest.Longest {
			id, largest = t.ID, size
		}
	}
	return id, largest
}

func (r *Report) fit(id string, size env.Size, completion, context int) {
	warning, err := wire.Fit(id, size, completion, context)
	switch {
	case r.failed("budget", err):
	case warning != "":
		r.add("budget", probe.Warn, warning)
	default:
		r.add("budget", probe.OK, fmt.Sprintf("with a full memory, prompt and completion take about %d of %d tokens", size.LongestFull+completion, context))
	}
}

// web opens the back end as a run does. On the live web that makes two paid calls.
func (r *Report) web(ctx context.Context, c config.Config) {
	if !c.Web.On() {
		return
	}
	log := slog.New(warnings{slog.DiscardHandler, r})
	embedder, err := embed.Open(ctx, c.Embedder, wire.Remote(&c, log))
	if err != nil {
		r.add("web", probe.Skip, "needs the embedder")
		return
	}
	defer embedder.Close()
	tools, err := wire.OpenTools(ctx, &c, embedder, log)
	if !r.failed("web", err) {
		tools.Close()
		r.add("web", probe.OK, tools.About)
	}
}

// warnings makes checks of what opening the web warns of.
type warnings struct {
	slog.Handler
	report *Report
}

func (warnings) Enabled(_ context.Context, l slog.Level) bool { return l >= slog.LevelWarn }

func (w warnings) Handle(_ context.Context, record slog.Record) error {
	w.report.add("web", probe.Warn, record.Message)
	return nil
}

// Print writes a line for each check.
func (r Report) Print(w io.Writer) error { return probe.Print(w, r.Checks) }

// MarshalJSON gives the checks, and whether all passed.
func (r Report) MarshalJSON() ([]byte, error) {
	return json.Marshal(map[string]any{"ok": r.Err == nil, "checks": r.Checks})
}
