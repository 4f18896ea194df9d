// Package dryrun says what servers a command would start, on this machine or on
// one elsewhere. It starts none, and knows nothing of the work that they would do.
package dryrun

import (
	"context"
	"fmt"
	"io"
	"log/slog"
	"regexp"
	"slices"
	"strings"

	"github.com/memroll/memroll/internal/config"
	"github.com/memroll/memroll/internal/inference/launch"
	"github.com/memroll/memroll/internal/inference/placement"
	"github.com/memroll/memroll/internal/platform/fault"
	"github.com/memroll/memroll/internal/wire"
)

// Servers is what a command would start.
type Servers struct {
	// Plan is nil if there is none, and NoPlan then says why.
	Plan     *placement.Plan `json:"plan,omitempty"`
	NoPlan   string          `json:"no_plan,omitempty"`
	Commands []Command       `json:"commands,omitempty"`
}

// Command is one process. Its port stands for a free one.
type Command struct {
	Role string   `json:"role"`
	Env  []string `json:"env"`
	Args []string `json:"args"`
}

// Plan places a job on the GPUs of a machine elsewhere or, with none, on this machine's.
func Plan(ctx context.Context, c *config.Config, job wire.Job, elsewhere []placement.GPU) (Servers, error) {
	kind, gpus, plan := placement.VLLM, elsewhere, wire.PlanElsewhere
	if c.Launch.Server == launch.SGLang {
		kind = placement.SGLang
	}
	var unready error
	switch {
	case job.Model+wire.LocalEmbedder(c) != "":
	case elsewhere != nil:
		return Servers{}, fault.Inputf("--gpus plans the servers that a command starts; give --model DIR|HUB-ID, and no --policy")
	default:
		return Servers{NoPlan: "no server would be started"}, nil
	}
	if wire.ServerSettings(c).Server == launch.Local {
		if elsewhere != nil {
			return Servers{}, fault.Inputf("--gpus plans for vLLM or SGLang, and these settings choose the local server; add --set launch.server=vllm")
		}
		return Servers{NoPlan: "the local server would be started, which takes no plan; launch.server chooses another"}, nil
	}
	if elsewhere == nil {
		var err error
		if gpus, err = launch.GPUs(ctx); fault.IsInput(err) {
			return Servers{}, err
		}
		if len(gpus) == 0 {
			return Servers{NoPlan: "no GPU is visible here; --gpus N --gpu-memory GB plans for another machine"}, nil
		}
		// A plan is of use before a server is installed.
		strict := *c
		strict.Trainer.Device = "cuda"
		program, err := wire.FindServer(ctx, &strict, slog.Default())
		if err == nil {
			kind = placement.Kind(program.Kind)
		}
		plan, unready = wire.PlanGPUs, err
	}
	p, err := plan(ctx, c, job, kind, gpus)
	if err != nil {
		return Servers{}, err
	}
	if unready != nil {
		p.Notes = append(p.Notes, unready.Error())
	}
	return Servers{Plan: &p, Commands: commands(c, &p)}, nil
}

// Check refuses a job that would be refused when its servers are started. It is for work that has to wait its turn.
func Check(ctx context.Context, c *config.Config, job wire.Job) error {
	if job.Model+wire.LocalEmbedder(c) == "" {
		return nil
	}
	program, err := wire.FindServer(ctx, c, slog.New(slog.DiscardHandler))
	if err == nil && program.Kind != launch.Local {
		_, err = wire.PlanGPUs(ctx, c, job, placement.Kind(program.Kind), program.GPUs)
	}
	return err
}

func commands(c *config.Config, p *placement.Plan) (all []Command) {
	const embedderPort, firstPort = 8100, 8000
	serve := []string{string(p.Kind), "serve"}
	if e := p.Embedder; e != nil {
		all = append(all, Command{"embedder", e.Env(), slices.Concat(serve, e.Flags(embedderPort))})
	}
	for i, s := range p.Replicas {
		all = append(all, Command{"policy", s.Env(), slices.Concat(serve, s.Flags(firstPort+i), c.Launch.Args)})
	}
	if p.Trainer != nil {
		args, env := p.Trainer.Command()
		all = append(all, Command{"trainer", env, append([]string{"memroll-trainer", "train", "DIR"}, args...)})
	}
	return all
}

// Print writes the plan, and the first command of each role.
func (s Servers) Print(w io.Writer) error {
	if s.Plan == nil {
		_, err := fmt.Fprintln(w, s.NoPlan)
		return err
	}
	err := s.Plan.Print(w)
	fmt.Fprintln(w, "\nit would run these, on free ports; --json has every replica's:")
	for _, c := range slices.CompactFunc(slices.Clone(s.Commands), func(a, b Command) bool { return a.Role == b.Role }) {
		words := slices.Concat(c.Env, c.Args)
		for i, word := range words {
			if needsQuotes.MatchString(word) {
				words[i] = "'" + strings.ReplaceAll(word, "'", `'\''`) + "'"
			}
		}
		fmt.Fprintln(w, "  "+strings.Join(words, " "))
	}
	return err
}

var needsQuotes = regexp.MustCompile(`^$|[^\w@%+=:,./-]`)
