// Package forest is `rollout memforest`: it keeps one user's MemForest in a file.
// It knows no flags, and leaves all about trees to package memforest.
package forest

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"

	"github.com/memroll/memroll/datasets"
	"github.com/memroll/memroll/internal/config"
	"github.com/memroll/memroll/internal/memory/ask"
	"github.com/memroll/memroll/internal/memory/memforest"
	"github.com/memroll/memroll/internal/memory/memsys"
	"github.com/memroll/memroll/internal/platform/fault"
	"github.com/memroll/memroll/internal/wire"
	"github.com/memroll/memroll/reward"
	"github.com/memroll/memroll/task"
)

// File is a forest's file, for one command. It must be closed afterwards.
type File struct {
	Path   string
	Config config.Config
	Log    *slog.Logger

	forest  *memforest.Forest
	servers *wire.Servers
	systems *wire.Systems
	models  *memforest.Answerer
}

// Close frees whatever the command has opened, and returns its outcome, which was err.
func (f *File) Close(err error) error {
	if f.systems != nil {
		f.systems.Close()
	}
	// After an interrupt, err says best what was done.
	explained := err
	f.servers.Close(&explained)
	if !errors.Is(explained, context.Canceled) {
		err = explained
	}
	if f.forest == nil {
		return err
	}
	return errors.Join(err, f.forest.Close())
}

func (f *File) open(ctx context.Context) (err error) {
	f.forest, err = memforest.Open(ctx, f.Path, f.Config.Systems.MemForest)
	return err
}

// connect returns the context for the calls to models.
func (f *File) connect(ctx context.Context) (_ context.Context, err error) {
	// Nothing is trained, scored or searched on the web, so no server or warning for that applies.
	c := f.Config
	c.Sampling.Temperature, c.Reward.Metric, c.Web, c.Systems.Answerer.URL = 1, reward.MetricEM, config.Default().Web, ""
	ctx, f.servers, err = wire.Launch(ctx, &c, wire.LaunchOptions{Job: wire.PolicyJob(&c)}, f.Log)
	if err != nil {
		return ctx, err
	}
	f.systems, err = wire.OpenSystems(ctx, c, f.Log, wire.Want{})
	if err != nil {
		return ctx, err
	}
	c.Sampling.Temperature = c.Eval.Temperature
	system, err := f.systems.Build(ctx, "memforest", c)
	if err != nil {
		return ctx, err
	}
	f.models = memforest.NewAnswerer(system.Parts, memsys.Attempt{})
	return ctx, nil
}

func (f *File) openAndConnect(ctx context.Context) (context.Context, error) {
	if err := f.open(ctx); err != nil {
		return ctx, err
	}
	return f.connect(ctx)
}

func (f *File) process(ctx context.Context) (memsys.Usage, error) {
	f.forest.Progress = func(stage string) { f.Log.Info(stage) }
	return f.forest.Process(ctx, f.models.Models)
}

// finish has the models, if there are any, do the work that a change has left.
func (f *File) finish(ctx context.Context, c Change) (_ Change, err error) {
	if f.models != nil {
		c.Usage, err = f.process(ctx)
		if err != nil {
			return c, err
		}
	}
	f.warnUnparsed(c.Usage)
	c.path, c.Forest = f.Path, f.forest.Counts()
	return c, nil
}

func (f *File) warnUnparsed(u memsys.Usage) {
	if u.Unparsed > 0 {
		f.Log.Warn(fmt.Sprintf("%d requests got no usable reply, also when asked again; a cell without facts is still searched as text", u.Unparsed))
	}
}

// Ingest adds the documents of a file's task, whose id may be empty if it is the
// only one. With restore, it also adds the turns that were forgotten.
func (f *File) Ingest(ctx context.Context, tasks, id string, restore bool) (Change, error) {
	documents, err := f.documents(tasks, id)
	if err != nil {
		return Change{}, err
	}
	// The servers come first, so that a wrong address leaves no file.
	ctx, err = f.connect(ctx)
	if err != nil {
		return Change{}, err
	}
	f.forest, err = memforest.Create(ctx, f.Path, f.Config.Systems.MemForest)
	if err != nil {
		return Change{}, err
	}
	if err := f.forest.CheckEmbedder(f.models.Models); err != nil {
		return Change{}, err
	}
	if restore {
		f.forest.Restore(documents)
	}
	added, err := f.forest.Add(ctx, documents)
	if err != nil {
		return Change{}, fmt.Errorf("%s: %w", tasks, err)
	}
	return f.finish(ctx, Change{Added: &added.Turns, Skipped: added.Forgotten})
}

// documents returns those of the one task that is meant, as tasks are of different users.
func (f *File) documents(file, id string) ([]task.Document, error) {
	c := f.Config.Tasks
	set, err := datasets.Open(file, datasets.Options{Seed: f.Config.Seed, Documents: c.Documents, MinQuestions: c.MinQuestions, MaxQuestions: c.MaxQuestions})
	if err != nil {
		return nil, err
	}
	defer set.Close()
	var ids []string
	for i := 0; i < set.Len() && (id != "" || i <= listed); i++ {
		t, err := set.Task(i)
		if err != nil || t.ID == id || id == "" && set.Len() == 1 {
			return t.Documents, err
		}
		ids = append(ids, t.ID)
	}
	if id != "" {
		return nil, fault.Inputf("%s has no task %q; it has %s", file, id, someOf(ids))
	}
	return nil, fault.Inputf("%s has %d tasks and a forest is one user's; choose with --task from %s", file, set.Len(), someOf(ids))
}

// Ask answers a question, after any work that an earlier command left.
func (f *File) Ask(ctx context.Context, question string, mode memforest.Mode) (Answer, error) {
	if strings.TrimSpace(question) == "" {
		return Answer{}, fault.Inputf("give the question, in quotes, after the flags")
	}
	ctx, err := f.openAndConnect(ctx)
	if err != nil {
		return Answer{}, err
	}
	if _, err := f.process(ctx); err != nil {
		return Answer{}, err
	}
	ctx, used := ask.Meter(ctx)
	a, shown, err := f.models.Answer(ctx, f.forest, mode, memsys.Query{Text: question})
	if err != nil {
		return Answer{}, err
	}
	if a.Text == "" {
		f.Log.Warn("the model gave no answer")
	}
	f.warnUnparsed(*used)
	return Answer{a.Text, append([]memforest.Evidence{}, shown...), *used}, nil
}

// Forget erases turns, or with none named a whole session. It needs no server,
// but makes the summaries anew if the settings name one.
func (f *File) Forget(ctx context.Context, session string, turns []string) (c Change, _ error) {
	if session == "" && len(turns) == 0 {
		return c, fault.Inputf("say what to forget, with --session NAME, --turn ID or both")
	}
	if err := f.open(ctx); err != nil {
		return c, err
	}
	gone := func(ref memforest.Ref) bool {
		return (session == "" || ref.Session == session) && (len(turns) == 0 || slices.Contains(turns, ref.Turn))
	}
	if err := f.checkSelection(session, turns, gone); err != nil {
		return c, err
	}
	forgotten, err := f.forest.Forget(ctx, gone)
	if err != nil {
		return c, err
	}
	if len(f.Config.Policy.URLs) > 0 || f.Config.LaunchesPolicy() {
		ctx, err = f.connect(ctx)
	}
	if err == nil {
		c, err = f.finish(ctx, Change{Forgotten: &forgotten})
	}
	if errors.Is(err, context.Canceled) {
		err = errors.New("interrupted")
	}
	if err != nil {
		return c, fmt.Errorf("the turns are erased, and the next command with servers will rewrite the summaries: %w", err)
	}
	return c, nil
}

// checkSelection refuses a name that selects nothing, or the turns of several sessions.
func (f *File) checkSelection(session string, turns []string, selected func(memforest.Ref) bool) error {
	sessionsOf := map[string][]string{}
	for _, ref := range f.forest.Turns() {
		if selected(ref) {
			sessionsOf[ref.Turn] = append(sessionsOf[ref.Turn], ref.Session)
		}
	}
	const hint = "nothing was changed, and `rollout memforest show` lists what it has"
	for _, turn := range turns {
		in := sessionsOf[turn]
		switch {
		case len(in) > 1:
			return fault.Inputf("the sessions %s each have a turn %q; choose with --session", someOf(in), turn)
		case len(in) == 0 && session != "":
			return fault.Inputf("%s has no turn %q in a session %q; %s", f.Path, turn, session, hint)
		case len(in) == 0:
			return fault.Inputf("%s has no turn %q; %s", f.Path, turn, hint)
		}
	}
	if len(sessionsOf) == 0 {
		return fault.Inputf("%s has no session %q; %s", f.Path, session, hint)
	}
	return nil
}

// Merge adds all that the forest at another path holds.
func (f *File) Merge(ctx context.Context, from string) (Change, error) {
	other, err := memforest.Open(ctx, from, f.Config.Systems.MemForest)
	if err != nil {
		return Change{}, err
	}
	defer other.Close()
	ctx, err = f.openAndConnect(ctx)
	if err != nil {
		return Change{}, err
	}
	if err := f.forest.CheckEmbedder(f.models.Models); err != nil {
		return Change{}, err
	}
	merged, err := f.forest.Merge(ctx, other, f.models.EmbedderName)
	if err != nil {
		return Change{}, err
	}
	return f.finish(ctx, Change{Added: &merged.Turns, Skipped: merged.Forgotten, Renamed: merged.Renamed})
}

// Rebuild makes all summaries and embeddings anew.
func (f *File) Rebuild(ctx context.Context) (Change, error) {
	ctx, err := f.openAndConnect(ctx)
	if err != nil {
		return Change{}, err
	}
	if err := f.forest.Rebuild(ctx, f.models.EmbedderName); err != nil {
		return Change{}, err
	}
	return f.finish(ctx, Change{})
}

// Show returns every tree, or only the one with a number. It needs no settings.
func (f *File) Show(ctx context.Context, number *int) (View, error) {
	if err := f.open(ctx); err != nil {
		return View{}, err
	}
	v := View{Forest: f.forest.Counts(), Trees: append([]memforest.Tree{}, f.forest.Trees()...), path: f.Path, one: number != nil}
	if v.one {
		v.Trees = slices.DeleteFunc(v.Trees, func(t memforest.Tree) bool { return t.ID != *number })
		if len(v.Trees) == 0 {
			return v, fault.Inputf("%s has no tree %d; leave out --tree to list them", f.Path, *number)
		}
	}
	return v, nil
}
