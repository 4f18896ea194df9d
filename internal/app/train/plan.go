package train

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"log/slog"
	"text/tabwriter"

	"github.com/samber/lo"

	"github.com/memroll/memroll/internal/config"
	"github.com/memroll/memroll/internal/data/tasklist"
	"github.com/memroll/memroll/internal/platform/progress"
	"github.com/memroll/memroll/internal/wire"
)

// planned is how many tasks of each list are measured for a plan.
const planned = 128

// Plan is what a whole run will take.
type Plan struct {
	Batches int     `json:"batches"`
	Groups  int     `json:"groups"`
	Tasks   int     `json:"tasks"`
	Passes  float64 `json:"passes"`
	// MostRefilled groups may be sampled on top of all other figures.
	MostRefilled int  `json:"most_refilled"`
	Rollouts     Cost `json:"rollouts"`
	Evaluations  int  `json:"evaluations"`
	Evaluation   Cost `json:"evaluation"` // of all of them
	// Stages are those of a curriculum. Tasks and Passes then leave out all but the last.
	Stages []StagePlan `json:"stages,omitempty"`
}

// Cost bounds the work of some trajectories. The least is for a policy that
// answers at once and saves nothing; the most uses up every try and limit.
type Cost struct {
	Trajectories int64 `json:"trajectories"`
	// Measured is the number of tasks from which the rest is scaled.
	Measured             int   `json:"measured_tasks"`
	LeastCalls           int64 `json:"least_calls"`
	MostCalls            int64 `json:"most_calls"`
	LeastPromptTokens    int64 `json:"least_prompt_tokens"`
	MostPromptTokens     int64 `json:"most_prompt_tokens"`
	MostCompletionTokens int64 `json:"most_completion_tokens"`
	MostWebCalls         int64 `json:"most_web_calls,omitempty"`
	// An answerer's calls count in none of the figures above.
	LeastAnswererCalls int64 `json:"least_answerer_calls,omitempty"`
	MostAnswererCalls  int64 `json:"most_answerer_calls,omitempty"`
}

// DryRun checks the tasks, loads the hooks and works out a run's size. It calls no model,
// starts no server and writes nothing. It asks a server only for a tokenizer's name.
func DryRun(ctx context.Context, c config.Config) (Plan, error) {
	if err := checkSettings(&c); err != nil {
		return Plan{}, err
	}
	hooks, err := wire.OpenHooks(ctx, &c, slog.Default())
	if err != nil {
		return Plan{}, err
	}
	defer hooks.Close()
	in, err := openInputs(&c)
	if err != nil {
		return Plan{}, err
	}
	defer in.close()
	prompts, err := offlinePrompts(ctx, &c)
	if err != nil {
		return Plan{}, err
	}
	prompts.Use(hooks)
	p := Plan{Batches: c.Train.Batches, Groups: c.Train.Batches * c.Rollout.GroupsPerBatch, Tasks: in.tasks.Len(), MostRefilled: c.Train.Batches * c.Train.Refill}
	if len(in.stages) > 1 {
		err = p.addStages(in, prompts)
	} else {
		p.Passes = float64(p.Groups) / float64(p.Tasks)
		p.Rollouts, err = in.cost(prompts, in.tasks, p.Groups, c.Rollout.GroupSize)
	}
	if err != nil || in.heldOut == nil {
		return p, err
	}
	p.Evaluations = 2
	if c.Eval.Every > 0 {
		p.Evaluations += (p.Batches - 1) / c.Eval.Every
	}
	p.Evaluation, err = in.cost(prompts, in.heldOut, in.heldOut.Len(), p.Evaluations*c.Eval.Repeats)
	return p, err
}

func offlinePrompts(ctx context.Context, c *config.Config) (*wire.Prompts, error) {
	c.Policy.Tokenizer = cmp.Or(c.Policy.Tokenizer, c.Trainer.Model)
	if c.Policy.Tokenizer != "" {
		return wire.ReadPrompts(ctx, c, c.Policy.Tokenizer)
	}
	servers, err := wire.DialPolicy(c)
	if err != nil {
		return nil, err
	}
	prompts, err := wire.ServedPrompts(ctx, c, servers)
	if err != nil {
		return nil, fmt.Errorf("%w; with --tokenizer a dry run needs no server", err)
	}
	return prompts, nil
}

// cost is that of playing each of a list's first places the given number of times.
func (in *inputs) cost(prompts *wire.Prompts, tasks *tasklist.List, places, times int) (Cost, error) {
	c := Cost{Trajectories: int64(places) * int64(times), Measured: min(places, planned)}
	for i := range c.Measured {
		t, err := tasks.Task(i * places / c.Measured)
		if err != nil {
			return c, err
		}
		size, err := prompts.Measure(t)
		if err != nil {
			return c, err
		}
		if a := size.Answering; wire.HasAnswerer(in.config) {
			size.FewestSteps, size.MostSteps = size.FewestSteps-a.FewestSteps, size.MostSteps-a.MostSteps
			size.Tokens, size.MostTokens = size.Tokens-a.Tokens, size.MostTokens-a.MostTokens
			c.LeastAnswererCalls += int64(a.FewestSteps)
			c.MostAnswererCalls += int64(a.MostSteps)
		}
		c.LeastCalls += int64(size.FewestSteps)
		c.MostCalls += int64(size.MostSteps)
		c.LeastPromptTokens += int64(size.Tokens)
		c.MostPromptTokens += int64(size.MostTokens)
		c.MostWebCalls += int64(size.WebCalls)
	}
	for _, n := range []*int64{&c.LeastCalls, &c.MostCalls, &c.LeastPromptTokens, &c.MostPromptTokens, &c.MostWebCalls, &c.LeastAnswererCalls, &c.MostAnswererCalls} {
		*n = int64(float64(*n)*float64(c.Trajectories)/float64(c.Measured) + 0.5)
	}
	c.MostCompletionTokens = c.MostCalls * int64(in.config.Sampling.MaxTokens)
	return c, nil
}

// Print writes the plan as a table.
func (p Plan) Print(w io.Writer) error {
	if len(p.Stages) == 0 {
		fmt.Fprintf(w, "%d batches, %d groups: %.2f passes over %d tasks\n", p.Batches, p.Groups, p.Passes, p.Tasks)
	} else {
		fmt.Fprintf(w, "%d batches, %d groups, in %d stages\n", p.Batches, p.Groups, len(p.Stages))
	}
	names, costs := []string{"rollouts", fmt.Sprint(p.Evaluations, " evaluations")}, []Cost{p.Rollouts, p.Evaluation}
	for i, s := range p.Stages {
		fmt.Fprintf(w, "stage %d: %s\n", i+1, s)
		names, costs = append(names, fmt.Sprintf("up to %d evaluations of stage %d", s.MostEvaluations, i+1)), append(costs, s.Evaluation)
	}
	if p.MostRefilled > 0 {
		fmt.Fprintf(w, "the refill may sample up to %d more groups\n", p.MostRefilled)
	}
	if n := lo.SumBy(costs, func(c Cost) int64 { return c.MostWebCalls }); n > 0 {
		fmt.Fprintf(w, "up to %s web calls; on the live web, those not cached are paid for and count against web.max_paid_calls\n", progress.Short(n))
	}
	if most := lo.SumBy(costs, func(c Cost) int64 { return c.MostAnswererCalls }); most > 0 {
		least := lo.SumBy(costs, func(c Cost) int64 { return c.LeastAnswererCalls })
		fmt.Fprintf(w, "%s to %s calls to the answerer, besides these\n", progress.Short(least), progress.Short(most))
	}
	table := tabwriter.NewWriter(w, 0, 0, 3, ' ', 0)
	fmt.Fprintln(table, "\ttrajectories\tpolicy calls\tprompt tokens\tcompletion tokens\ttasks measured")
	for i, c := range costs {
		if c.Trajectories > 0 {
			fmt.Fprintf(table, "%s\t%d\t%s to %s\t%s to %s\tup to %s\t%d\n", names[i],
				c.Trajectories, progress.Short(c.LeastCalls), progress.Short(c.MostCalls), progress.Short(c.LeastPromptTokens), progress.Short(c.MostPromptTokens), progress.Short(c.MostCompletionTokens), c.Measured)
		}
	}
	return table.Flush()
}
