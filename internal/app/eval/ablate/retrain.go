package ablate

import (
	"context"
	"errors"
	"fmt"
	"io"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"text/tabwriter"

	"github.com/memroll/memroll/internal/app/dryrun"
	"github.com/memroll/memroll/internal/app/eval"
	"github.com/memroll/memroll/internal/app/train"
	"github.com/memroll/memroll/internal/config"
	"github.com/memroll/memroll/internal/platform/fault"
	"github.com/memroll/memroll/internal/platform/progress"
)

// trainDir holds a run folder for each variant and seed.
const trainDir = "train"

// Bill is what retraining will take.
type Bill struct {
	Names []string
	Plans []train.Plan
}

// Print writes the bill as a table.
func (b Bill) Print(w io.Writer) error {
	fmt.Fprintf(w, "Training %d runs, one after another, takes this, less what the folder already holds:\n", len(b.Names))
	table := tabwriter.NewWriter(w, 0, 0, 3, ' ', 0)
	fmt.Fprintln(table, "  variant\tbatches\ttrajectories\tpolicy calls\tprompt tokens\tcompletion tokens")
	line := func(name string, p train.Plan) {
		c := p.Rollouts
		fmt.Fprintf(table, "  %s\t%d\t%d\t%d to %d\t%s to %s\tup to %s\n", progress.OneLine(name), p.Batches, c.Trajectories,
			c.LeastCalls, c.MostCalls, progress.Short(c.LeastPromptTokens), progress.Short(c.MostPromptTokens), progress.Short(c.MostCompletionTokens))
	}
	var total train.Plan
	for i, p := range b.Plans {
		line(b.Names[i], p)
		c, sum := p.Rollouts, &total.Rollouts
		total.Batches, sum.Trajectories = total.Batches+p.Batches, sum.Trajectories+c.Trajectories
		sum.LeastCalls, sum.MostCalls = sum.LeastCalls+c.LeastCalls, sum.MostCalls+c.MostCalls
		sum.LeastPromptTokens, sum.MostPromptTokens = sum.LeastPromptTokens+c.LeastPromptTokens, sum.MostPromptTokens+c.MostPromptTokens
		sum.MostCompletionTokens += c.MostCompletionTokens
		sum.MostWebCalls += c.MostWebCalls
		total.MostRefilled += p.MostRefilled
	}
	line("in all", total)
	err := table.Flush()
	if total.MostRefilled > 0 {
		fmt.Fprintf(w, "The refill may sample up to %d more groups.\n", total.MostRefilled)
	}
	if n := total.Rollouts.MostWebCalls; n > 0 {
		fmt.Fprintf(w, "It makes up to %s web calls.\n", progress.Short(n))
	}
	return err
}

var unfitForPath = regexp.MustCompile(`[^\pL\pN_=,+-]`)

// mayTrain refuses a row that would be trained otherwise than it is scored.
func (o Options) mayTrain(r eval.Row) error {
	switch {
	case !o.Train:
		return nil
	case !r.Kind().Trainable():
		return fault.Inputf("--train is for crud and memagent; %s has no policy to train", r.System)
	case r.Config.Systems.RandomRetrieval:
		return fault.Inputf("systems.random_retrieval acts only in evaluation; leave out --train")
	case slices.ContainsFunc(r.Config.Train.Stages, func(s config.Stage) bool { return s.UntilReward != nil && len(s.EvalFiles) == 0 }):
		return fault.Inputf("the scored tasks have no say in training, so each stage with until_reward needs eval_files of its own")
	case r.Config.Trainer.LoRARank == 0:
		return eval.Apart(&r.Config)
	}
	return nil
}

func trainingSettings(r eval.Row) config.Config {
	c := r.Adjusted()
	c.Seed = r.OwnSeed()
	return c
}

// retrain gives each row the last checkpoint of a run under its own settings.
func retrain(ctx context.Context, rows []eval.Row, approve func(Bill) error, dir string, display *progress.Display) error {
	var bill Bill
	folders, checked := make([]string, len(rows)), map[string]bool{}
	for i, r := range rows {
		folders[i] = unfitForPath.ReplaceAllString(r.Name, "_")
		if r.OwnSeed() != r.Config.Seed { // the first seed keeps its folder when more are added
			folders[i] = eval.SeedName(folders[i], r.Seed)
		}
		for earlier := range i {
			if strings.EqualFold(folders[earlier], folders[i]) {
				return fault.Inputf("the variants %s and %s would share the folder %s; name them with --variant NAME:key=value", rows[earlier].Name, r.Name, folders[i])
			}
		}
		// The dry run also refuses scored questions that are among the training tasks, which is slow.
		c := trainingSettings(r)
		tasks := fmt.Sprint(c.Values("seed", "tasks", "train.stages"))
		if checked[tasks] {
			c.Eval.Files = nil
		}
		p, err := train.DryRun(ctx, c)
		if err != nil {
			return err
		}
		job, err := train.Job(&c)
		if err == nil {
			err = dryrun.Check(ctx, &c, job) // now, and not after days of the other variants
		}
		if err != nil {
			return fmt.Errorf("training %s: %w", r.Name, err)
		}
		checked[tasks], bill.Names, bill.Plans = true, append(bill.Names, eval.SeedName(r.Name, r.Seed)), append(bill.Plans, p)
	}
	if err := approve(bill); err != nil {
		return err
	}
	for i := range rows {
		r, c, name := &rows[i], trainingSettings(rows[i]), bill.Names[i]
		c.Eval.Files = nil // the scored tasks have no say in training
		c.Track = c.Track.Part(dir, r.Name, folders[i])
		run := filepath.Join(dir, trainDir, folders[i])
		if base := c.Train.ServerFolder; base != "" {
			c.Train.ServerFolder, r.Config.Eval.ServerPath = path.Join(base, trainDir, folders[i]), dir+"="+base
		} else {
			c.Train.ServerFolder, _ = eval.ServerPath(&c, run) // checked with the row
		}
		display.Logger().Info(fmt.Sprintf("training %s (%d of %d) in %s", name, i+1, len(rows), run))
		s, err := train.Run(ctx, c, run, display)
		if _, unlearnt := errors.AsType[*train.NoSignal](err); unlearnt {
			display.Logger().Warn(fmt.Sprintf("the variant %s is scored as it stands: %s", name, s.NoSignal))
		} else if err != nil {
			return fmt.Errorf("training %s: %w", name, err)
		}
		found, err := eval.Checkpoints([]string{filepath.Join(run, s.Checkpoint)})
		if err != nil {
			return err
		}
		r.Checkpoint, r.Config.Tasks.Limit = found[0], 0
		r.NoSignal = s.NoSignal
		r.Checkpoint.Label = name + "/" + r.Checkpoint.Label
	}
	return nil
}
