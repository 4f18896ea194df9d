// Package seeds decides which run folders are seeds of one setting. It reads
// what a run says of itself, and none of its results.
package seeds

import (
	"cmp"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"github.com/samber/lo"

	"github.com/memroll/memroll/internal/config"
	"github.com/memroll/memroll/internal/platform/fault"
	"github.com/memroll/memroll/internal/platform/settings"
	"github.com/memroll/memroll/internal/runfolder"
)

// Run is what tells one run from another.
type Run struct {
	Dir  string
	Seed int64

	settings map[string]string
	// Tasks that are built from a benchmark follow the seed, so either of these shows that they are the same.
	tasks, files string
	model        string
}

// inputs name a run's tasks and starting model among its pins and metadata.
var inputs = []string{"tasks", "the served weights", "the weights' content", "trainer.model", "model", "tokenizer_hash"}

// machinery is how a run used its machine and disk, which leaves it the same setting.
var machinery = []string{
	"trainer.device", "trainer.processes", "trainer.threads", "trainer.offload", "trainer.micro_batch_tokens",
	"trainer.gradient_checkpointing", "trainer.share_prefixes", "trainer.optimizer_every", "trainer.keep_last", "trainer.keep_every",
}

// Read describes the run in dir.
func Read(dir string) (Run, error) {
	folder, err := runfolder.Inspect(dir)
	if err != nil {
		return Run{}, err
	}
	m, err := folder.Manifest()
	if err != nil {
		return Run{}, fault.Input(err)
	}
	c, err := config.Parse(filepath.Join(dir, runfolder.ConfigFile), m.Config)
	if err != nil {
		return Run{}, err
	}
	stages, err := folder.Stages()
	if err != nil {
		return Run{}, err
	}
	tasks, files := m.Pinned["tasks"], strings.Join(c.Tasks.Files, "\n")
	for i, s := range c.Train.Stages {
		files += fmt.Sprint("\n", s.Files)
		c.Train.Stages[i].Files, c.Train.Stages[i].EvalFiles = nil, nil
	}
	for _, s := range stages {
		tasks += "\n" + s.Tasks
	}
	// A file or a server counts by what it holds, which is among the pins.
	values := append(c.Fixed(settings.Run), c.Settings().In("tasks", "trainer", "train.batches", "train.stages", "train.refill")...).Where(func(s settings.Setting) bool {
		return !slices.Contains([]settings.Kind{settings.Path, settings.Code, settings.Address}, s.Kind()) && !s.In(machinery...)
	}).Values()
	maps.Copy(values, m.Metadata.Values())
	maps.Copy(values, m.Pinned)
	return Run{
		Dir: dir, Seed: c.Seed, settings: lo.OmitByKeys(values, append(slices.Clone(inputs), "seed")),
		tasks: tasks, files: files,
		model: cmp.Or(m.Pinned["the weights' content"], m.Pinned["trainer.model"], m.Metadata.Model),
	}, nil
}

// Difference names a setting in which two runs differ, apart from their seeds,
// tasks and starting models. It is empty if there is none.
func (r Run) Difference(other Run) string {
	keys := lo.Union(lo.Keys(r.settings), lo.Keys(other.settings))
	slices.Sort(keys)
	key, _ := lo.Find(keys, func(key string) bool { return r.settings[key] != other.settings[key] })
	return key
}

func (r Run) sameInputs(other Run) bool {
	return r.model == other.model && (r.tasks == other.tasks || r.files == other.files)
}

// Group returns the positions of each setting's runs, in the order of their seeds.
// With ownInputs, each seed may have its own tasks and starting model.
//
// A run whose seed its setting has already is no further seed. It stands alone,
// or with ownInputs is an error, as it may be of another setting.
func Group(runs []Run, ownInputs bool) (groups [][]int, err error) {
	for i, r := range runs {
		at := slices.IndexFunc(groups, func(group []int) bool {
			first := runs[group[0]]
			return first.Difference(r) == "" && (ownInputs || first.sameInputs(r))
		})
		if at < 0 {
			groups = append(groups, []int{i})
			continue
		}
		twin, taken := lo.Find(groups[at], func(other int) bool { return runs[other].Seed == r.Seed })
		switch {
		case !taken:
			groups[at] = append(groups[at], i)
		case ownInputs:
			return nil, fault.Inputf("%s and %s both have the seed %d, so they are not two seeds of one setting; leave out one of them, or --as-seeds", runs[twin].Dir, r.Dir, r.Seed)
		default:
			groups = append(groups, []int{i})
		}
	}
	for _, group := range groups {
		slices.SortFunc(group, func(a, b int) int { return cmp.Compare(runs[a].Seed, runs[b].Seed) })
	}
	return groups, nil
}

// Names names each group by what its runs' names have in common, such as
// quickstart-*/grpo. Where that would not tell groups apart, it lists the names.
func Names(groups [][]int, names []string) []string {
	members := lo.Map(groups, func(group []int, _ int) []string {
		return lo.Map(group, func(i, _ int) string { return names[i] })
	})
	patterns := lo.Map(members, func(names []string, _ int) string { return pattern(names) })
	return lo.Map(patterns, func(p string, i int) string {
		if p == "*" || lo.Count(patterns, p) > 1 {
			return strings.Join(members[i], "+")
		}
		return p
	})
}

func pattern(names []string) string {
	start, end := []rune(names[0]), []rune(names[0])
	for _, name := range names {
		for !strings.HasPrefix(name, string(start)) {
			start = start[:len(start)-1]
		}
	}
	if slices.Contains(names, string(start)) {
		return string(start)
	}
	for _, name := range names {
		for !strings.HasSuffix(name[len(string(start)):], string(end)) {
			end = end[1:]
		}
	}
	const digits = "0123456789" // a seed's number goes whole
	return strings.TrimRight(string(start), digits) + "*" + strings.TrimLeft(string(end), digits)
}
