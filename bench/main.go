// Command bench measures the rollout and grpo programs against simulated
// servers, beside a Python baseline, and prints a table of figures and targets.
// `make bench` runs it from the repository's root; docs/reference/performance.md explains each row.
package main

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/urfave/cli/v3"

	"github.com/memroll/memroll/internal/app/command"
	"github.com/memroll/memroll/internal/platform/fault"
)

type bench struct {
	ctx                    context.Context
	bin, hotpot, tokenizer string
	baselinePython, python string
	scratch                string
	usual                  string // the task file whose words the servers reply with
	results                map[string]result
	ranClient              bool  // in the row being measured
	err                    error // the first failure of the row being measured
}

// failed reports whether the row has failed, and keeps err if that is its first failure.
func (b *bench) failed(err error) bool {
	b.err = cmp.Or(b.err, err)
	return b.err != nil
}

func main() {
	text := func(name, value, usage string) cli.Flag {
		return &cli.StringFlag{Name: name, Value: value, Usage: usage}
	}
	os.Exit(command.Main(&cli.Command{
		Name: "bench", Usage: "measure speed and memory", ArgsUsage: "[" + strings.Join(rowNames(), "|") + "]…",
		Flags: []cli.Flag{
			text("hotpot", "", "a HotpotQA `FILE` of at least 375 records"),
			text("tokenizer", "", "Qwen3's tokenizer, `DIR|HUB-ID`"),
			text("bin", "bin", "the `DIR` that holds rollout and grpo"),
			text("before", "", "also run the rollout and grpo of this `DIR`, such as an earlier release's, and show their figures"),
			text("baseline-python", ".tools/bench/bin/python", "a `PYTHON` with the baseline's requirements"),
			text("python", ".venv/bin/python", "a `PYTHON` with the trainer"),
			text("doc", "", "also replace the measured rows in the table of this `FILE`"),
		},
		Action: func(ctx context.Context, cmd *cli.Command) error {
			if spec := os.Getenv(serverVariable); spec != "" {
				return serve(ctx, spec)
			}
			return measure(ctx, cmd)
		},
	}))
}

func measure(ctx context.Context, cmd *cli.Command) error {
	chosen, doc := cmd.Args().Slice(), cmd.String("doc")
	for _, name := range chosen {
		if !slices.Contains(rowNames(), name) {
			return fault.Inputf("there is no row %q; choose from %s", name, strings.Join(rowNames(), ", "))
		}
	}
	switch {
	case cmd.String("hotpot") == "" || cmd.String("tokenizer") == "":
		return fault.Inputf("name the inputs: make bench HOTPOT=data/hotpotqa/validation-00000-of-00001.parquet TOKENIZER=Qwen/Qwen3-8B; docs/reference/performance.md says where to get them")
	case doc != "":
		if _, _, _, err := readPage(doc); err != nil {
			return err
		}
	}
	scratch, err := os.MkdirTemp("", "memroll-bench-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(scratch)
	b := &bench{
		ctx: ctx, scratch: scratch, bin: cmd.String("bin"), hotpot: cmd.String("hotpot"), results: map[string]result{},
		baselinePython: cmd.String("baseline-python"), python: cmd.String("python"),
	}
	b.usual, err = b.build(taskFile{})
	if err != nil {
		return fault.Input(err)
	}
	if err := cmp.Or(b.unpackTokenizer(cmd.String("tokenizer")), b.writeInstructions()); err != nil {
		return err
	}

	// One row's failure, such as a model that cannot be downloaded, does not cost the others.
	t := newTable()
	before := *b
	before.bin, before.results = cmd.String("before"), map[string]result{}
	var failure error
	for _, r := range rows {
		if len(chosen) > 0 && !slices.Contains(chosen, r.name) {
			continue
		}
		b.ranClient = false
		began := time.Now()
		figures := r.measure(b)
		if before.bin != "" && b.ranClient && b.err == nil {
			fmt.Fprintln(os.Stderr, "with the programs of", before.bin)
			figures = beside(figures, r.measure(&before))
			b.err, before.err = before.err, nil
		}
		if ctx.Err() != nil {
			return fmt.Errorf("interrupted in the row %s", r.name)
		} else if b.err != nil {
			fmt.Fprintf(os.Stderr, "the row %s failed: %v\n", r.name, b.err)
			failure, b.err = cmp.Or(failure, b.err), nil
			continue
		}
		fmt.Fprintf(os.Stderr, "the row %s took %.0f s\n", r.name, time.Since(began).Seconds())
		t.add(r.name, figures)
		if doc != "" {
			failure = cmp.Or(failure, t.writeInto(doc))
		}
	}
	if len(t.lines) > 0 {
		fmt.Fprint(cmd.Writer, t.over(""))
	}
	return failure
}
