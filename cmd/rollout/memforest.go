package main

import (
	"context"
	"slices"
	"strings"

	"github.com/urfave/cli/v3"

	"github.com/memroll/memroll/internal/app/command"
	"github.com/memroll/memroll/internal/app/forest"
	"github.com/memroll/memroll/internal/config"
	"github.com/memroll/memroll/internal/memory/memforest"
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
			}, func(ctx context.Context, cmd *cli.Command, f *forest.File) (command.Result, error) {
				return f.Ingest(ctx, cmd.String("tasks"), cmd.String("task"), cmd.Bool("restore"))
			}),
			forestCommand(&cli.Command{
				Name: "ask", Usage: "answer a question, and list the evidence", ArgsUsage: "QUESTION",
				Description: `Example:

   rollout memforest ask --forest ada.db --policy localhost:8000 'Where did Ada live in March 2022?'`,
				Flags: []cli.Flag{&cli.BoolFlag{Name: "emb", Usage: "browse by embeddings, as memforest-emb does"}},
			}, func(ctx context.Context, cmd *cli.Command, f *forest.File) (command.Result, error) {
				mode := memforest.ByModel
				if cmd.Bool("emb") {
					mode = memforest.ByEmbedding
				}
				return f.Ask(ctx, strings.Join(cmd.Args().Slice(), " "), mode)
			}),
			forestCommand(&cli.Command{
				Name: "forget", Usage: "erase a session or a turn, and all that was made from it",
				Description: `The erasing comes first and needs no server. The models then rewrite the summaries:
now if --policy is given, else in the next command that has it. Example:

   rollout memforest forget --forest ada.db --session 3 --turn d41 --policy localhost:8000`,
				Flags: []cli.Flag{
					&cli.StringFlag{Name: "session", Usage: "the session's `NAME`", OnlyOnce: true},
					&cli.StringSliceFlag{Name: "turn", Usage: "a turn's or document's `ID`, in place of the whole session; repeatable"},
				},
			}, func(ctx context.Context, cmd *cli.Command, f *forest.File) (command.Result, error) {
				return f.Forget(ctx, cmd.String("session"), cmd.StringSlice("turn"))
			}),
			forestCommand(&cli.Command{
				Name: "merge", Usage: "add all that another forest holds, without extracting it again",
				Description: `Example:

   rollout memforest merge --forest ada.db --from phone.db --policy localhost:8000`,
				Flags: []cli.Flag{fileFlag("from", "the other forest's `FILE`, which is only read")},
			}, func(ctx context.Context, cmd *cli.Command, f *forest.File) (command.Result, error) {
				return f.Merge(ctx, cmd.String("from"))
			}),
			forestCommand(&cli.Command{
				Name: "rebuild", Usage: "make all summaries and embeddings anew from the facts",
				Description: `For a new model, embedder or fan-out. Nothing is extracted again. Example:

   rollout memforest rebuild --forest ada.db --policy localhost:8000 --embedder localhost:8100`,
			}, func(ctx context.Context, _ *cli.Command, f *forest.File) (command.Result, error) {
				return f.Rebuild(ctx)
			}),
			forestShowCommand(),
		},
	}
}

func forestFlag() cli.Flag { return fileFlag("forest", "the forest's `FILE`") }

// forestCommand gives c its action, and the flags of a command that calls models.
func forestCommand(c *cli.Command, action func(context.Context, *cli.Command, *forest.File) (command.Result, error)) *cli.Command {
	shortcuts := command.CommonExcept("tasks", "judge", "drop", "group-size", "groups-per-batch")
	c.Flags = slices.Concat([]cli.Flag{forestFlag()}, c.Flags, command.SettingsFlags(shortcuts, command.JSONFlag()))
	c.Action = command.WithSettings(func(ctx context.Context, cmd *cli.Command, settings config.Config) (command.Result, error) {
		f := &forest.File{Path: cmd.String("forest"), Config: settings, Log: command.Display(cmd).Logger()}
		result, err := action(ctx, cmd, f)
		return result, f.Close(err)
	})
	return c
}

func forestShowCommand() *cli.Command {
	return &cli.Command{
		Name: "show", Usage: "list a forest's trees, or print one",
		Description: `It needs no server. With --json, every tree is given whole. Example:

   rollout memforest show --forest ada.db --tree 12`,
		Flags: []cli.Flag{
			forestFlag(),
			&cli.IntFlag{Name: "tree", Usage: "print the tree with this `NUMBER`, down to its facts and their turns", HideDefault: true, OnlyOnce: true, Config: decimal},
			command.JSONFlag(),
		},
		Action: command.Printing(func(ctx context.Context, cmd *cli.Command) (command.Result, error) {
			var tree *int
			if cmd.IsSet("tree") {
				tree = new(cmd.Int("tree"))
			}
			f := &forest.File{Path: cmd.String("forest")}
			result, err := f.Show(ctx, tree)
			return result, f.Close(err)
		}),
	}
}
