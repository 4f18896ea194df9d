package train

import (
	"errors"
	"fmt"
	"log/slog"
	"slices"

	"github.com/samber/lo"

	"github.com/memroll/memroll/internal/app/sample"
	"github.com/memroll/memroll/internal/config"
	"github.com/memroll/memroll/internal/data/tasklist"
	"github.com/memroll/memroll/internal/platform/fault"
	"github.com/memroll/memroll/internal/runfolder"
	"github.com/memroll/memroll/internal/wire"
)

// inputs are a run's tasks. Lists that have the same tasks are one.
type inputs struct {
	tasks   *tasklist.List
	heldOut *tasklist.List // nil if no file is named for it
	// stages end with one for the run's own tasks.
	stages []stage

	config *config.Config
	opened map[string]*tasklist.List // by their settings, and by their content
}

type stage struct {
	runfolder.Stage
	files   []string
	tasks   *tasklist.List
	heldOut *tasklist.List // those of its level; nil if it has none
}

func openInputs(c *config.Config) (_ *inputs, err error) {
	in := &inputs{config: c, opened: map[string]*tasklist.List{}}
	defer func() {
		if err != nil {
			in.close()
		}
	}()
	if len(c.Tasks.Files) == 0 && len(c.Train.Stages) > 0 {
		return nil, fault.Inputf("name the last stage's tasks with --tasks FILE")
	}
	in.tasks, err = in.open(c.Tasks)
	if err == nil && len(c.Eval.Files) > 0 {
		in.heldOut, err = in.openHeldOut(c.Tasks, nil)
	}
	if err != nil {
		return nil, err
	}
	for i, s := range c.Train.Stages {
		if err := in.addStage(s); err != nil {
			return nil, in.within(i, err)
		}
	}
	in.stages = append(in.stages, stage{Stage: runfolder.Stage{Tasks: in.tasks.Fingerprint()}, files: c.Tasks.Files, tasks: in.tasks})
	for i, s := range in.stages {
		if err := c.Reward.Phase.Check(s.tasks.Environments()...); err != nil {
			return nil, in.within(i, err)
		}
	}
	return in, in.checkOverlap()
}

func (in *inputs) open(s tasklist.Settings) (*tasklist.List, error) {
	asked := fmt.Sprintf("%#v", s)
	if in.opened[asked] != nil {
		return in.opened[asked], nil
	}
	list, err := wire.OpenTasks(in.config, s)
	if err != nil {
		return nil, err
	}
	content := fmt.Sprint(list.Fingerprint(), s.Shuffle, list.Built(), list.Conversations())
	if same := in.opened[content]; same != nil {
		err, list = list.Close(), same
	}
	in.opened[asked], in.opened[content] = list, list
	return list, err
}

// openHeldOut builds held-out tasks like those given. With no files, they are the run's.
func (in *inputs) openHeldOut(like tasklist.Settings, files []string) (*tasklist.List, error) {
	like.Files, like.Limit, like.Shuffle = files, in.config.Eval.Limit, false
	if len(files) == 0 {
		like.Files = in.config.Eval.Files
	}
	return in.open(like)
}

func (in *inputs) addStage(asked config.Stage) (err error) {
	settings := asked.Tasks(in.config.Tasks)
	s := stage{files: settings.Files}
	s.tasks, err = in.open(settings)
	switch {
	case err != nil:
	case asked.Documents+asked.MinQuestions+asked.MaxQuestions > 0 && !s.tasks.Built():
		err = errors.New("its files hold whole tasks, whose documents and questions cannot be changed; give it other files, or raw benchmark files")
	case asked.ConversationQuestions > 0 && !s.tasks.Conversations():
		err = errors.New("it has conversation_questions, but no file of a conversation benchmark")
	case asked.UntilReward != nil:
		s.heldOut, err = in.openHeldOut(settings, asked.EvalFiles)
		if err == nil {
			err = checkLevel(in.config.Reward, *asked.UntilReward, s.heldOut)
		}
	}
	if err != nil {
		return fault.Input(err)
	}
	s.Stage = runfolder.Stage{Tasks: s.tasks.Fingerprint(), UntilBatch: asked.UntilBatch, UntilReward: asked.UntilReward}
	in.stages = append(in.stages, s)
	return nil
}

// within names stage i in an error, if the run has stages.
func (in *inputs) within(i int, err error) error {
	if err == nil || len(in.config.Train.Stages) == 0 {
		return err
	}
	return fmt.Errorf("stage %d: %w", i+1, err)
}

// isFirst reports whether stage i is the first with its tasks.
func (in *inputs) isFirst(i int) bool {
	return !slices.ContainsFunc(in.stages[:i], func(s stage) bool { return s.tasks == in.stages[i].tasks })
}

// checkOverlap holds each stage's tasks apart from every held-out task of the run.
func (in *inputs) checkOverlap() error {
	if in.config.Eval.AllowOverlap {
		return nil
	}
	var heldOut []tasklist.Tasks
	if in.heldOut != nil {
		heldOut = append(heldOut, in.heldOut)
	}
	for _, s := range in.stages {
		if s.heldOut != nil && !slices.Contains(heldOut, tasklist.Tasks(s.heldOut)) {
			heldOut = append(heldOut, s.heldOut)
		}
	}
	for i, s := range in.stages {
		if !in.isFirst(i) {
			continue
		}
		if err := tasklist.Disjoint(s.tasks, heldOut...); err != nil {
			return in.within(i, err)
		}
	}
	return nil
}

// training checks that each stage's first tasks fit the context, and returns
// what the run's folder is to keep.
func (in *inputs) training(spec *wire.Spec, log *slog.Logger) (*sample.Training, error) {
	t := &sample.Training{Pinned: spec.Config.TrainPins()}
	if len(in.stages) == 1 {
		return t, nil
	}
	told := in.tasks.Notes()
	for i, s := range in.stages {
		t.Stages = append(t.Stages, s.Stage)
		if last := spec.Config.Train.Batches; s.UntilBatch >= last {
			log.Warn(fmt.Sprintf("stage %d has until_batch %d and the run ends with batch %d, so later stages may not be reached", i+1, s.UntilBatch, last))
		}
		if s.tasks == in.tasks || !in.isFirst(i) {
			continue
		}
		t.Earlier = append(t.Earlier, s.tasks)
		for _, note := range lo.Without(s.tasks.Notes(), told...) {
			log.Info(fmt.Sprintf("stage %d: %s", i+1, note))
			told = append(told, note)
		}
	}
	return t, in.checkFit(spec.Prompts, spec.ContextTokens)
}

// checkFit refuses a stage whose first task, or first held-out task, is too long for the context.
func (in *inputs) checkFit(prompts *wire.Prompts, context int) error {
	for i, s := range in.stages {
		for _, list := range lo.Compact([]*tasklist.List{s.tasks, s.heldOut}) {
			first, err := list.Task(0)
			if err != nil {
				return in.within(i, err)
			}
			size, err := prompts.Measure(first)
			if err == nil {
				_, err = wire.Fit(first.ID, size, in.config.Sampling.MaxTokens, context)
			}
			if err != nil {
				return in.within(i, err)
			}
		}
	}
	return nil
}

func (in *inputs) close() {
	for _, list := range lo.Uniq(lo.Values(in.opened)) {
		list.Close()
	}
}
