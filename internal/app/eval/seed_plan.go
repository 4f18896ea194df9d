package eval

import (
	"cmp"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/samber/lo"

	"github.com/memroll/memroll/internal/app/eval/seeds"
	"github.com/memroll/memroll/internal/platform/fault"
	"github.com/memroll/memroll/internal/runfolder"
)

// SeedName names one seed of a row, or the row itself if seed is nil.
func SeedName(row string, seed *int64) string {
	if seed == nil {
		return row
	}
	return fmt.Sprint(row, ".seed", *seed)
}

// OwnSeed returns the seed of the row's sampling, and of its training if it is retrained.
func (r Row) OwnSeed() int64 { return *cmp.Or(r.Seed, &r.Config.Seed) }

// seededRows returns the rows under each seed of eval.seeds, one whole seed after another.
func (p Plan) seededRows() (rows []Row, err error) {
	if p.Config.Eval.Seeds <= 1 {
		return p.Rows, nil
	}
	for i := range p.Config.Eval.Seeds {
		for _, r := range p.Rows {
			switch {
			case r.Seed != nil:
				return nil, fault.Inputf("with --as-seeds the runs are the seeds, so leave out --seeds; --repeats samples each of them several times")
			case r.Config.Seed != p.Config.Seed:
				return nil, fault.Inputf("the variant %s has a seed of its own, and --seeds gives every variant the same ones; leave out one of the two", r.Name)
			}
			r.Seed = new(p.Config.Seed + int64(i))
			rows = append(rows, r)
		}
	}
	return rows, nil
}

// What the seeds of a row may change.
const (
	trainingSeeds = "the whole training run and the sampling"
	samplingSeeds = "only the sampling"
)

func (p Plan) seedsChange() string {
	if p.Retrain != nil || p.Config.Eval.Seeds <= 1 {
		return trainingSeeds
	}
	return samplingSeeds
}

// SeedsAreRuns reports whether each seed is a training run, whose luck all tasks
// share. That of sampling is each task's own, so the interval over tasks has it already.
func (s Summary) SeedsAreRuns() bool { return s.Methods["seeds"] == trainingSeeds }

// greedySeeds reports whether a row's seeds have the same weights and no sampling to change.
func (p Plan) greedySeeds(r Row) bool {
	return p.Config.Eval.Seeds > 1 && p.Retrain == nil && r.Config.Eval.Temperature == 0 && !r.Config.Systems.RandomRetrieval
}

const greedyNote = "decoding is greedy, so a seed does not change what the model writes, and any spread is the servers' rounding or an outside system's; " +
	"set --temperature, or compare training runs"

// SeedCheckpoints is [Checkpoints] for runs that are seeds. It returns each
// setting's rows, and for each row the checkpoint of every seed.
func SeedCheckpoints(paths []string) (settings [][][]*Checkpoint, notes []string, err error) {
	all, err := Checkpoints(paths)
	if err != nil {
		return nil, nil, err
	}
	byRun := lo.PartitionBy(all, func(k *Checkpoint) string { return trainingRecord(k.from) })
	var runs []seeds.Run
	for _, own := range byRun {
		dir := trainingRecord(own[0].from)
		if !exists(filepath.Join(dir, runfolder.ManifestFile)) {
			return nil, nil, fault.Inputf("%s is not in a run folder, so its seed and settings are unknown; --as-seeds takes run folders, or checkpoints within them", dir)
		}
		run, err := seeds.Read(dir)
		if err != nil {
			return nil, nil, err
		}
		for _, k := range own {
			k.seed = new(run.Seed)
		}
		runs = append(runs, run)
	}
	groups, err := seeds.Group(runs, true)
	if err != nil {
		return nil, nil, err
	}
	if err := checkSeedCounts(runs, groups); err != nil {
		return nil, nil, err
	}
	names := seeds.Names(groups, ShortNames(mapped(runs, func(r seeds.Run) string { return r.Dir })))
	for i, group := range groups {
		rows, left := sideBySide(mapped(group, func(run int) []*Checkpoint { return byRun[run] }))
		if !slices.ContainsFunc(rows, func(row []*Checkpoint) bool { return row[0].Dir != "" }) {
			return nil, nil, fault.Inputf("the runs %s have kept no checkpoint of the same version; name one checkpoint's folder of each", names[i])
		}
		if len(left) > 0 {
			notes = append(notes, fmt.Sprintf("not every seed has these versions, so they are left out: %v", mapped(left, func(k *Checkpoint) string { return k.Label })))
		}
		for _, row := range rows {
			name := versionsOf(row)
			if len(groups) > 1 {
				name = names[i] + "/" + name
			}
			for _, k := range row {
				k.row = name
			}
		}
		settings = append(settings, rows)
	}
	return settings, notes, nil
}

// checkSeedCounts refuses settings whose seeds cannot be paired.
func checkSeedCounts(runs []seeds.Run, groups [][]int) error {
	if len(runs) < 2 {
		return fault.Inputf("--as-seeds needs a --checkpoint for each of at least two runs")
	}
	for i, group := range groups {
		if len(group) > 1 && len(group) == len(groups[0]) {
			continue
		}
		first, other := runs[groups[0][0]], runs[groups[max(i, 1)][0]]
		return fault.Inputf("%s and %s differ in %s, so they are two settings; --as-seeds needs as many runs of each setting, and at least two",
			first.Dir, other.Dir, first.Difference(other))
	}
	return nil
}

// sideBySide lines up the checkpoints of a setting's runs by version, and returns
// those too that some run lacks. One from each run is a row, whatever their versions.
func sideBySide(runs [][]*Checkpoint) (rows [][]*Checkpoint, left []*Checkpoint) {
	all := slices.Concat(runs...)
	if len(all) == len(runs) {
		return [][]*Checkpoint{all}, nil
	}
	for _, row := range lo.PartitionBy(all, (*Checkpoint).versionName) {
		if len(row) == len(runs) {
			rows = append(rows, row)
		} else {
			left = append(left, row...)
		}
	}
	return rows, left
}

func (k *Checkpoint) versionName() string {
	if k.version == nil {
		return filepath.Base(k.Dir)
	}
	return fmt.Sprint(*k.version)
}

func versionsOf(row []*Checkpoint) string {
	return strings.Join(lo.Uniq(mapped(row, (*Checkpoint).versionName)), "+")
}
