package train

import (
	"fmt"
	"log/slog"
	"math"
	"path/filepath"
	"slices"
	"sync"

	"github.com/memroll/memroll/internal/runfolder"
	"github.com/memroll/memroll/task"
)

// open is the last batch of a stage whose end is not known.
const open = math.MaxInt32

// curriculum gives each place the task of its stage. A run with no stages has one.
//
// Its invariant: a stage's end, and the next one's first place, are on disk
// before that place is given out. A level that version V reaches ends its stage
// with the last batch that V allows. No later batch is allowed until V has been
// evaluated, so the end depends on no timing, and nothing waits for it.
type curriculum struct {
	folder *runfolder.Run
	stages []stage
	log    *slog.Logger
	// ahead is how many batches a version allows beyond those that it was trained on.
	ahead int
	// begun is the last batch that had groups at the start. An end that the user
	// has moved cannot lie before it.
	begun int

	mu     sync.Mutex
	record runfolder.Stages
}

func newCurriculum(folder *runfolder.Run, stages []stage, staleness int, log *slog.Logger) (*curriculum, error) {
	record, err := folder.Stages()
	if len(record) == 0 {
		record = runfolder.Stages{{Start: new(runfolder.StageStart)}}
	}
	return &curriculum{folder: folder, stages: stages, log: log, record: record, ahead: 1 + staleness, begun: lastBegun(folder)}, err
}

// lastBegun returns the last batch that has a group. Groups finish in any order,
// so the places before the last one count too, unless they are set aside.
func lastBegun(folder *runfolder.Run) int {
	p, pending := folder.Progress(), folder.Pending()
	if len(pending) == 0 {
		return p.Batches
	}
	rank := p.Committed
	place, aside := folder.Uncommitted()
	for ; place < pending[len(pending)-1].Place; place++ {
		if aside[place] == "" {
			rank++
		}
	}
	return 1 + rank/folder.GroupsPerBatch()
}

// end returns the last batch of stage i, as far as is known.
func (c *curriculum) end(i int) int {
	switch s := c.record[i]; {
	case s.End != nil:
		return s.End.Batch
	case s.UntilBatch == 0:
		return open
	case i == 0:
		return max(s.UntilBatch, c.begun)
	default:
		return max(s.UntilBatch, c.begun, c.end(i-1))
	}
}

// latest returns the last stage to have begun, or -1.
func (c *curriculum) latest() int {
	i := len(c.record) - 1
	for i >= 0 && c.record[i].Start == nil {
		i--
	}
	return i
}

// of returns the stage of a batch, from 0, and that stage's last batch.
func (c *curriculum) of(batch int) (i, end int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for c.end(i) < batch {
		i++
	}
	return i, c.end(i)
}

// admits reports whether the task of the group at a rank is known yet. The first
// group of a stage waits for the batch before it, which may need more places.
func (c *curriculum) admits(rank int) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	done, i := c.folder.Progress().Batches, max(c.latest(), 0)
	for c.end(i) <= done {
		i++
	}
	return rank/c.folder.GroupsPerBatch() < c.end(i)
}

// task returns that of a place whose rank was admitted.
func (c *curriculum) task(place int) (task.Task, error) {
	i, start, err := c.enter(place)
	if err != nil {
		return task.Task{}, err
	}
	return c.stages[i].tasks.Task(start.Task + place - start.Place)
}

// enter begins the stages whose turn has come, and returns that of a place.
func (c *curriculum) enter(place int) (int, runfolder.StageStart, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	i := c.latest()
	for ; i < 0 || c.end(i) <= c.folder.Progress().Batches; i++ {
		if err := c.begin(i + 1); err != nil {
			return 0, runfolder.StageStart{}, err
		}
	}
	for c.record[i].Start.Place > place {
		i--
	}
	return i, *c.record[i].Start, nil
}

// begin gives stage i the places after all that are done. If earlier stages had
// its files, it goes on where they stopped, so that it brings new questions.
func (c *curriculum) begin(i int) error {
	start := new(runfolder.StageStart)
	if i > 0 {
		start.Place = c.folder.Unused()
	}
	c.record[i].Start = start
	for j, earlier := range c.stages[:i] {
		if slices.EqualFunc(earlier.files, c.stages[i].files, samePath) {
			start.Task += c.record[j+1].Start.Place - c.record[j].Start.Place
		}
	}
	if err := c.store(i); err != nil {
		return err
	}
	first := 1
	if i > 0 {
		first += c.end(i - 1)
	}
	if first <= c.end(i) {
		c.log.Info(fmt.Sprintf("stage %d of %d begins with batch %d, on %d tasks, %s", i+1, len(c.stages), first, c.stages[i].tasks.Len(), c.record[i].Until()))
	}
	return nil
}

// samePath goes by the names alone, as either may be a pattern.
func samePath(a, b string) bool {
	absA, errA := filepath.Abs(a)
	absB, errB := filepath.Abs(b)
	return a == b || errA == nil && errB == nil && absA == absB
}

// store writes the record, in which every stage before i has ended.
func (c *curriculum) store(i int) error {
	for j := range i {
		if c.record[j].End != nil {
			continue
		}
		c.record[j].End = &runfolder.StageEnd{Batch: c.end(j)}
		if j > 0 && c.end(j) == c.end(j-1) {
			c.log.Info(fmt.Sprintf("stage %d is skipped, as its until_batch has passed", j+1))
		} else {
			c.log.Info(fmt.Sprintf("stage %d ends with batch %d, as its until_batch is %d", j+1, c.end(j), c.record[j].UntilBatch))
		}
	}
	return c.folder.WriteStages(c.record)
}

// awaiting returns the stage that a version's held-out reward could end.
func (c *curriculum) awaiting(version int) (i int, ok bool) {
	i, end := c.of(version + 1)
	c.mu.Lock()
	defer c.mu.Unlock()
	return i, c.record[i].UntilReward != nil && c.record[i].End == nil && version+c.ahead < end
}

// review ends stage i, which awaits this version's reward, if that reaches its level.
func (c *curriculum) review(i, version int, reward float64) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	level := *c.record[i].UntilReward
	if reward < level-1e-9 { // a mean may miss its exact value by rounding
		return nil
	}
	c.record[i].End = &runfolder.StageEnd{Batch: max(version+c.ahead, c.begun), Version: &version, Reward: &reward}
	if err := c.store(i); err != nil {
		return err
	}
	c.log.Info(fmt.Sprintf("stage %d ends with batch %d, as version %d has a held-out reward of %.3f and its until_reward is %v", i+1, c.end(i), version, reward, level))
	return nil
}
