package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/urfave/cli/v3"

	"github.com/memroll/memroll/datasets"
	"github.com/memroll/memroll/internal/app/command"
	"github.com/memroll/memroll/internal/memory/memforest"
	"github.com/memroll/memroll/internal/memory/memsys"
	"github.com/memroll/memroll/internal/platform/fault"
	"github.com/memroll/memroll/internal/platform/progress"
	"github.com/memroll/memroll/task"
)

func memforestCommand() *cli.Command {
	return &cli.Command{
		Name:  "memforest",
		Usage: "keep one user's memory in a file, and ask it",
		Description: `A command that is interrupted keeps its finished work. Example:

   rollout memforest ingest --forest ada.db --tasks chats.jsonl --policy localhost:8000
   rollout memforest ask --forest ada.db --policy localhost:8000 'Where did Ada live before Miami?'`,
		Commands: []*cli.Command{
			forestCommand(&cli.Command{
				Name: "ingest", Usage: "add sessions or documents, and make the forest if it is new",
				Description: `Turns that the forest has, or was told to forget, are skipped. Example:

   rollout memforest ingest --forest ada.db --tasks data/locomo/locomo10.json --task conv-26 --policy localhost:8000`,
				Flags: []cli.Flag{
					fileFlag("tasks", "a task `FILE` or a raw benchmark file"),
					&cli.StringFlag{Name: "task", Usage: "the `ID` of the task whose documents to add, if the file has several", OnlyOnce: true},
					&cli.BoolFlag{Name: "restore", Usage: "also add the turns that were forgotten"},
				},
			}, forestIngest),
			forestCommand(&cli.Command{
				Name: "ask", Usage: "answer a question, and list the evidence", ArgsUsage: "QUESTION",
				Description: `Example:

   rollout memforest ask --forest ada.db --policy localhost:8000 'Where did Ada live in March 2022?'`,
				Flags: []cli.Flag{&cli.BoolFlag{Name: "emb", Usage: "browse by embeddings, as memforest-emb does"}},
			}, forestAsk),
			forestCommand(&cli.Command{
				Name: "forget", Usage: "erase a session or a turn, and all that was made from it",
				Description: `The erasing comes first and needs no server. The models then mend the summaries:
now if --policy is given, else in the next command that has it. Example:

   rollout memforest forget --forest ada.db --session 3 --turn d41 --policy localhost:8000`,
				Flags: []cli.Flag{
					&cli.StringFlag{Name: "session", Usage: "the session's `NAME`", OnlyOnce: true},
					&cli.StringSliceFlag{Name: "turn", Usage: "a turn's or document's `ID`, in place of the whole session; repeatable"},
				},
			}, forestForget),
			forestCommand(&cli.Command{
				Name: "merge", Usage: "add all that another forest holds, without extracting it again",
				Description: `Example:

   rollout memforest merge --forest ada.db --from phone.db --policy localhost:8000`,
				Flags: []cli.Flag{fileFlag("from", "the other forest's `FILE`, which is only read")},
			}, forestMerge),
			forestCommand(&cli.Command{
				Name: "rebuild", Usage: "make all summaries and embeddings anew from the facts",
				Description: `For a new model, embedder or fan-out. Nothing is extracted again. Example:

   rollout memforest rebuild --forest ada.db --policy localhost:8000 --embedder localhost:8100`,
			}, forestRebuild),
			forestShowCommand(),
		},
	}
}

func forestIngest(ctx context.Context, r *forestRun) error {
	documents, err := r.documents()
	if err != nil {
		return err
	}
	// The servers come first, so that a wrong address leaves no file.
	if err := r.connect(ctx); err != nil {
		return err
	}
	if err := r.open(ctx, memforest.Create); err != nil {
		return err
	}
	if err := r.forest.CheckEmbedder(r.models.Models); err != nil {
		return err
	}
	if r.Bool("restore") {
		r.forest.Restore(documents)
	}
	skipped := r.forest.Forgotten(documents)
	added, err := r.forest.Add(ctx, documents)
	if err != nil {
		return fmt.Errorf("%s: %w", r.String("tasks"), err)
	}
	return r.finish(ctx, forestChange{Added: &added, Skipped: skipped})
}

// documents returns those of the one task that is meant, as tasks are of different users.
func (r *forestRun) documents() ([]task.Document, error) {
	file, id, c := r.String("tasks"), r.String("task"), r.config.Tasks
	set, err := datasets.Open(file, datasets.Options{Seed: r.config.Seed, Documents: c.Documents, MinQuestions: c.MinQuestions, MaxQuestions: c.MaxQuestions})
	if err != nil {
		return nil, err
	}
	defer set.Close()
	var ids []string
	for i := range set.Len() {
		t, err := set.Task(i)
		if err != nil || t.ID == id || id == "" && set.Len() == 1 {
			return t.Documents, err
		}
		if ids = append(ids, t.ID); id == "" && len(ids) > listed {
			break
		}
	}
	if id != "" {
		return nil, fault.Inputf("%s has no task %q; it has %s", file, id, someOf(ids))
	}
	return nil, fault.Inputf("%s has %d tasks and a forest is one user's; choose with --task from %s", file, set.Len(), someOf(ids))
}

// listed is how many names an error gives.
const listed = 10

func someOf(names []string) string {
	if len(names) > listed {
		names = append(names[:listed:listed], "…")
	}
	return strings.Join(names, ", ")
}

func forestAsk(ctx context.Context, r *forestRun) error {
	question := strings.Join(r.Args().Slice(), " ")
	if strings.TrimSpace(question) == "" {
		return fault.Inputf("give the question, in quotes, after the flags")
	}
	if err := r.openAndConnect(ctx); err != nil {
		return err
	}
	if _, err := r.forest.Process(ctx, r.models.Models); err != nil {
		return err
	}
	a, shown, err := r.models.Answer(ctx, r.forest, memsys.Query{Text: question})
	if err != nil {
		return err
	}
	if r.Bool("json") {
		return command.PrintJSON(r.Root().Writer, map[string]any{"answer": a.Text, "evidence": append([]memforest.Evidence{}, shown...), "usage": a.Usage})
	}
	if a.Text == "" {
		r.log.Warn("the model gave no answer")
	}
	r.warnUnparsed(a.Usage)
	lines := []string{progress.OneLine(a.Text), ""}
	for _, e := range shown[:min(len(shown), listed)] {
		lines = append(lines, fmt.Sprintf("  %s  (%s)", progress.OneLine(e.Text), cite(e.Turns)))
	}
	if len(shown) > listed {
		lines = append(lines, fmt.Sprintf("  and %d more, which --json lists", len(shown)-listed))
	}
	return r.print(lines...)
}

func forestForget(ctx context.Context, r *forestRun) error {
	session, turns := r.String("session"), r.StringSlice("turn")
	if session == "" && len(turns) == 0 {
		return fault.Inputf("say what to forget, with --session NAME, --turn ID or both")
	}
	if err := r.open(ctx, memforest.Open); err != nil {
		return err
	}
	gone := func(ref memforest.Ref) bool {
		return (session == "" || ref.Session == session) && (len(turns) == 0 || slices.Contains(turns, ref.Turn))
	}
	homes := map[string][]string{}
	for _, ref := range r.forest.Turns() {
		if gone(ref) {
			homes[ref.Turn] = append(homes[ref.Turn], ref.Session)
		}
	}
	const hint = "nothing was changed, and `rollout memforest show` lists what it has"
	for _, turn := range turns {
		switch in := homes[turn]; {
		case len(in) > 1:
			return fault.Inputf("the sessions %s each have a turn %q; choose with --session", someOf(in), turn)
		case len(in) == 0 && session != "":
			return fault.Inputf("%s has no turn %q in a session %q; %s", r.path(), turn, session, hint)
		case len(in) == 0:
			return fault.Inputf("%s has no turn %q; %s", r.path(), turn, hint)
		}
	}
	if len(homes) == 0 {
		return fault.Inputf("%s has no session %q; %s", r.path(), session, hint)
	}
	forgotten, err := r.forest.Forget(ctx, gone)
	if err != nil {
		return err
	}
	if len(r.config.Policy.URLs) > 0 {
		err = r.connect(ctx)
	}
	if err == nil {
		err = r.finish(ctx, forestChange{Forgotten: &forgotten})
	}
	if errors.Is(err, context.Canceled) {
		err = errors.New("interrupted")
	}
	if err != nil {
		return fmt.Errorf("the turns are erased, and the next command with servers will mend the summaries: %w", err)
	}
	return nil
}

func forestMerge(ctx context.Context, r *forestRun) error {
	other, err := memforest.Open(ctx, r.String("from"), r.config.Systems.MemForest)
	if err != nil {
		return err
	}
	defer other.Close()
	if err := r.openAndConnect(ctx); err != nil {
		return err
	}
	if err := r.forest.CheckEmbedder(r.models.Models); err != nil {
		return err
	}
	merged, err := r.forest.Merge(ctx, other, r.models.EmbedderName)
	if err != nil {
		return err
	}
	return r.finish(ctx, forestChange{Added: &merged.Turns, Skipped: merged.Forgotten, Renamed: merged.Renamed})
}

func forestRebuild(ctx context.Context, r *forestRun) error {
	if err := r.openAndConnect(ctx); err != nil {
		return err
	}
	if err := r.forest.Rebuild(ctx, r.models.EmbedderName); err != nil {
		return err
	}
	return r.finish(ctx, forestChange{})
}
