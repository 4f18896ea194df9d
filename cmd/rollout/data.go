package main

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/urfave/cli/v3"

	"github.com/memroll/memroll/datasets"
	"github.com/memroll/memroll/internal/app/command"
	"github.com/memroll/memroll/internal/platform/atomicfile"
	"github.com/memroll/memroll/internal/platform/fault"
	"github.com/memroll/memroll/internal/platform/progress"
	"github.com/memroll/memroll/task"
)

func dataCommand() *cli.Command {
	return &cli.Command{
		Name:        "data",
		Usage:       "download benchmarks; build, generate and describe task files; write demonstrations",
		Description: "Example:\n  rollout data build --input 'data/hotpotqa/train-*.parquet' --out tasks.jsonl\n  rollout data stats tasks.jsonl",
		Commands:    []*cli.Command{dataDownloadCommand(), dataBuildCommand(), dataStatsCommand(), dataSynthCommand(), dataDemosCommand()},
	}
}

func dataBuildCommand() *cli.Command {
	return &cli.Command{
		Name:  "build",
		Usage: "turn a benchmark file into a task file",
		Description: "Reads HotpotQA, 2WikiMultiHopQA, MuSiQue, LoCoMo, LongMemEval, PersonaMem,\n" +
			"the Parquet of AtomMem and MemAgent, and task files. ASearcher, WebWalkerQA,\n" +
			"GAIA, FlashRAG and verl question files give web tasks.\n\n" +
			"Example:\n  rollout data build --input 'data/hotpotqa/train-*.parquet' --out tasks.jsonl --docs 200 --questions 1-10",
		Flags: append([]cli.Flag{
			&cli.StringFlag{Name: "input", Usage: "the benchmark `FILE`, or a folder or glob of shards", TakesFile: true, OnlyOnce: true},
			dataOutFlag(),
		}, dataBuildFlags()...),
		Action: dataBuild,
	}
}

func dataOutFlag() cli.Flag {
	return &cli.StringFlag{Name: "out", Usage: "the task `FILE` to write, as JSON Lines", TakesFile: true}
}

func dataBuildFlags() []cli.Flag {
	return []cli.Flag{
		&cli.IntFlag{Name: "docs", Value: 200, Config: decimal, Usage: "`N` documents in a task"},
		&cli.StringFlag{Name: "questions", Value: "1-10", Usage: "questions in a task: a number or a `RANGE`",
			DefaultText: "1-10, and all of a conversation's"},
		&cli.IntFlag{Name: "limit", Config: decimal, Usage: "keep only the first `N` tasks", DefaultText: "all"},
		&cli.Int64Flag{Name: "seed", Value: 42, Config: decimal, Usage: "the seed `N` that groups questions and draws documents"},
		&cli.BoolFlag{Name: "web", Usage: "make a web task of each question of HotpotQA, 2WikiMultiHopQA or MuSiQue"},
		command.JSONFlag(),
	}
}

func dataBuild(ctx context.Context, cmd *cli.Command) error {
	input := cmd.String("input")
	if input == "" {
		return fault.Inputf("name the benchmark file with --input")
	}
	out, err := dataOut(cmd)
	if err != nil {
		return err
	}
	if dataOverwrites(out, input) {
		return fault.Inputf("--out %s would replace or add to the input; choose another place", out)
	}
	set, err := dataOpen(cmd, input)
	if err != nil {
		return err
	}
	defer set.Close()
	for _, file := range set.Files() {
		if dataOverwrites(out, file) {
			return fault.Inputf("--out %s would replace the input %s; choose another place", out, file)
		}
	}
	return dataWrite(ctx, cmd, out, func(each func(task.Task) error) error { return dataEach(set, each) })
}

// dataOpen opens path as the flags of dataBuildFlags say, and prints its notes.
func dataOpen(cmd *cli.Command, path string) (*datasets.Set, error) {
	o := datasets.Options{Seed: cmd.Int64("seed"), Documents: cmd.Int("docs"), Limit: cmd.Int("limit"), Web: cmd.Bool("web")}
	if o.Documents < 1 {
		return nil, fault.Inputf("--docs is %d; a task needs at least 1", o.Documents)
	}
	low, high, isRange := strings.Cut(cmd.String("questions"), "-")
	if !isRange {
		high = low
	}
	o.MinQuestions, _ = strconv.Atoi(strings.TrimSpace(low))
	o.MaxQuestions, _ = strconv.Atoi(strings.TrimSpace(high))
	if o.MinQuestions < 1 || o.MaxQuestions < o.MinQuestions {
		return nil, fault.Inputf("--questions is %q; give a number such as 3, or a rising range such as 1-10", cmd.String("questions"))
	}
	if cmd.IsSet("questions") {
		o.ConversationQuestions = o.MaxQuestions
	}
	set, err := datasets.Open(path, o)
	if err != nil {
		return nil, err
	}
	notes := set.Notes()
	for _, flag := range []string{"docs", "questions", "seed"} {
		switch {
		case !cmd.IsSet(flag) || set.Built():
		case slices.Contains(set.Environments(), task.Web):
			notes = append(notes, fmt.Sprintf("--%s has no effect, as a web task is one question", flag))
		case !set.Conversations():
			notes = append(notes, fmt.Sprintf("--%s has no effect, as %s already holds whole tasks", flag, path))
		case flag == "docs":
			notes = append(notes, "--docs has no effect, as a conversation is kept whole")
		case flag == "seed" && !cmd.IsSet("questions"):
			notes = append(notes, "--seed has no effect on conversations without --questions")
		}
	}
	for _, note := range notes {
		fmt.Fprintln(cmd.Root().ErrWriter, "note:", progress.OneLine(note))
	}
	return set, nil
}

func dataEach(set *datasets.Set, each func(task.Task) error) error {
	for i := range set.Len() {
		t, err := set.Task(i)
		if err != nil {
			return err
		}
		if err := each(t); err != nil {
			return err
		}
	}
	return nil
}

// dataOut checks --out before any time is spent on the input.
func dataOut(cmd *cli.Command) (string, error) {
	out := cmd.String("out")
	switch ext := strings.ToLower(filepath.Ext(out)); {
	case cmd.Args().Present():
		return "", fault.Inputf("unexpected argument %q; put a glob in quotes, and see %s --help", cmd.Args().First(), cmd.FullName())
	case out == "" || out == "-":
		return "", fault.Inputf("name the task file to write with --out")
	case ext == ".gz" || ext == ".zst" || ext == ".parquet":
		return "", fault.Inputf("--out %s would hold plain JSON Lines, not %s; end its name with .jsonl", out, ext)
	}
	// The file is renamed into place, which would replace a device or a pipe.
	if info, err := os.Stat(out); err == nil && !info.Mode().IsRegular() || os.IsPathSeparator(out[len(out)-1]) {
		return "", fault.Inputf("--out %s is not an ordinary file; name one, such as tasks.jsonl", out)
	}
	return out, nil
}

// dataOverwrites reports whether out is one of input's files under any name, or
// would be taken for one of its shards.
func dataOverwrites(out, input string) bool {
	same := func(a, b string) bool {
		x, errX := os.Stat(a)
		y, errY := os.Stat(b)
		return cmp.Or(errX, errY) == nil && os.SameFile(x, y)
	}
	shards, _ := filepath.Glob(input)
	for _, file := range append(shards, input) {
		if same(out, file) || same(filepath.Dir(out), file) {
			return true
		}
	}
	return false
}

// dataWrite writes the tasks that source gives to out, whole or not at all, and
// prints what it wrote.
func dataWrite(ctx context.Context, cmd *cli.Command, out string, source func(each func(task.Task) error) error) error {
	wrote := struct {
		Out       string `json:"out"`
		Tasks     int    `json:"tasks"`
		Questions int    `json:"questions"`
		Documents int    `json:"documents"`
	}{Out: out}
	if err := os.MkdirAll(filepath.Dir(out), 0o777); err != nil {
		return fault.Inputf("cannot write %s: %w", out, err)
	}
	err := atomicfile.Write(out, func(w io.Writer) error {
		return source(func(t task.Task) error {
			if ctx.Err() != nil {
				return fmt.Errorf("interrupted; %s was not written", out)
			}
			wrote.Tasks++
			wrote.Questions += len(t.Questions)
			wrote.Documents += len(t.Documents)
			return datasets.Write(w, t)
		})
	})
	if err != nil {
		return err
	}
	if cmd.Bool("json") {
		return command.PrintJSON(cmd.Root().Writer, wrote)
	}
	_, err = fmt.Fprintf(cmd.Root().Writer, "wrote %s: tasks %d, questions %d, documents %d\n", out, wrote.Tasks, wrote.Questions, wrote.Documents)
	return err
}
