package eval

import (
	"context"
	"slices"
	"strings"

	"github.com/memroll/memroll/internal/config"
	"github.com/memroll/memroll/internal/memory/systems"
	"github.com/memroll/memroll/internal/platform/fault"
)

// baselineSystem is what benefit and tax are measured against.
const baselineSystem = "rag"

// Plan is what an evaluation compares.
type Plan struct {
	// Command is "eval" or "ablate".
	Command string
	// Config has what all rows share: the seed of the intervals, and the repeats.
	Config config.Config
	Rows   []Row
	// Notes are for the user.
	Notes []string
	// Retrain, unless nil, gives the rows their checkpoints once the folder is locked.
	Retrain func(context.Context, []Row) error
}

// Row is one system, with one set of weights, under one set of settings.
// Rows with one name are its seeds, and every name has as many.
type Row struct {
	Name, System string
	Config       config.Config
	// Seed is nil if the row has only one. The scored tasks follow the seed in Config, so they are the same under all.
	Seed *int64
	// Checkpoint is nil for the served model.
	Checkpoint *Checkpoint
	// Given are the keys that the user set by name, which no checkpoint changes.
	Given []string
	// Baseline names the row for benefit, tax and net, and Reference a second
	// one to compare with. Either may be empty.
	Baseline, Reference string
	// NoSignal says why the row's training ended early or moved no weight.
	NoSignal string
}

// Kind returns the row's system, whose name [Systems] has checked.
func (r Row) Kind() systems.Kind {
	kind, _ := r.Config.Systems.Find(r.System)
	return kind
}

// Adjusted returns the settings under which the row's system plays.
func (r Row) Adjusted() config.Config {
	r.Kind().Adjust(&r.Config.Env.Config)
	return r.Config
}

// Systems returns the names in eval.systems, each once.
func Systems(c *config.Config) (names []string, err error) {
	for _, name := range c.Eval.Systems {
		if _, err := c.Systems.Find(name); err != nil {
			return nil, err
		}
		if !slices.Contains(names, name) {
			names = append(names, name)
		}
	}
	if len(names) == 0 {
		return nil, fault.Inputf("name a system with --system; there are %s", strings.Join(systems.Names(), ", "))
	}
	return names, nil
}

// NewPlan crosses the systems that c names with the checkpoints at paths. given
// are the keys that the user set by name, which no checkpoint changes.
func NewPlan(c config.Config, paths, given []string) (Plan, error) {
	checkpoints, err := Checkpoints(paths)
	if err != nil {
		return Plan{}, err
	}
	p := Plan{Command: "eval", Config: c}
	if _, _, err := SeedCheckpoints(paths); err == nil {
		p.Notes = []string{"these runs look like seeds, and each gets rows of its own; --as-seeds gives their mean and spread"}
	}
	return cross(p, checkpoints, given)
}

// NewPlanOfSeeds is [NewPlan] for paths whose runs are seeds.
func NewPlanOfSeeds(c config.Config, paths, given []string) (Plan, error) {
	settings, notes, err := SeedCheckpoints(paths)
	if err != nil {
		return Plan{}, err
	}
	return cross(Plan{Command: "eval", Config: c, Notes: notes}, slices.Concat(slices.Concat(settings...)...), given)
}

func cross(p Plan, checkpoints []*Checkpoint, given []string) (Plan, error) {
	c := p.Config
	names, err := Systems(&c)
	if err != nil {
		return p, err
	}
	several := slices.ContainsFunc(checkpoints, func(k *Checkpoint) bool { return k.row != checkpoints[0].row })
	if len(checkpoints) == 0 {
		checkpoints = []*Checkpoint{nil}
	}
	name := func(system string, k *Checkpoint) string {
		if !several {
			return system
		}
		return system + "@" + k.row
	}
	for _, k := range checkpoints {
		own, notes, err := k.Settings(c, given)
		if err != nil {
			return p, err
		}
		p.Notes = append(p.Notes, notes...)
		for _, system := range names {
			r := Row{Name: name(system, k), System: system, Config: own, Checkpoint: k, Seed: k.Seed(), Given: given}
			if slices.Contains(names, baselineSystem) {
				r.Baseline = name(baselineSystem, k)
			}
			if first := name(system, checkpoints[0]); first != r.Name {
				r.Reference = first
			}
			p.Rows = append(p.Rows, r)
		}
	}
	return p, nil
}

// Check finds what is wrong with a row's settings before anything is started.
func (r Row) Check() error {
	c := &r.Config
	if _, err := ServerPath(c, "."); err != nil {
		return err
	}
	switch {
	case c.Eval.Diagnose == byJudge && c.Judge.URL == "":
		return fault.Inputf("eval.diagnose is judge, so give the judge's server with --judge URL")
	case c.Eval.Temperature > 0 && c.Eval.Temperature < 0.01:
		return fault.Inputf("eval.temperature is %v, which vLLM raises to 0.01; use 0 or at least 0.01", c.Eval.Temperature)
	}
	return c.Check()
}
