package train

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	"github.com/memroll/memroll/internal/runfolder"
	"github.com/memroll/memroll/trajectory"
)

// NoSignal is the error of a run that moved no weight. Its folder is whole and
// can be resumed, and the [Summary] that comes with it is good.
type NoSignal struct{ Reason string }

func (e *NoSignal) Error() string { return e.Reason }

// streak counts the groups in a row that had no signal, in this process.
// Until the run ends, only the goroutine that commits batches uses it.
type streak struct {
	groups int
	stage  int // a streak lies within one
	// replaced is the run's count of groups that the refill replaced, as of the last batch.
	replaced int
	// batches totals the batches in a row with no signal at all.
	batches runfolder.Metrics
}

// add takes the groups of a batch that is about to appear, and the run's count
// of replaced ones. It returns the streak's length, or 0 if the batch has a signal.
func (s *streak) add(groups []runfolder.PendingGroup, replaced int) int {
	s.groups, s.replaced = s.groups+replaced-s.replaced, replaced
	signal := false
	for _, g := range groups {
		s.groups++
		if g.Signal {
			s.groups, signal = 0, true
		}
	}
	if signal {
		return 0
	}
	return s.groups
}

// measure takes the metrics of a batch that has appeared.
func (s *streak) measure(m runfolder.Metrics) {
	s.batches.Merge(m)
	if m.NoSignalGroups < m.Groups {
		s.batches = runfolder.Metrics{}
	}
}

// stalled takes the groups of a batch that is about to appear, and reports whether
// the run should stop for lack of signal. A policy that earns something in an early
// stage may have mastered it, and goes on as long as that stage can still end.
func (l *loop) stalled(ctx context.Context, batch int, groups []runfolder.PendingGroup) (bool, error) {
	c, s := l.config, &l.streak
	stage, _ := l.curriculum.of(batch)
	if stage != s.stage {
		*s = streak{stage: stage, replaced: s.replaced}
	}
	quiet := s.add(groups, l.Folder.Progress().NoSignal)
	if c.Train.MaxNoSignal == 0 || quiet < c.Train.MaxNoSignal {
		return false, nil
	}
	// The evaluation that runs beside this batch may yet end the stage.
	if err := l.awaitReady(ctx, batch-1-c.Train.MaxStaleness); err != nil {
		return false, err
	}
	_, end := l.curriculum.of(batch)
	allWrong := s.batches.Questions > 0 && *cmp.Or(s.batches.Score, &s.batches.Reward) == 0
	// By then the weights, which no longer change, have been evaluated.
	missedLevel := end == open && s.batches.Groups/c.Rollout.GroupsPerBatch >= c.Eval.Every+c.Train.MaxStaleness
	return stage == len(c.Train.Stages) || allWrong || missedLevel, nil
}

// explainNoSignal says in s why a run ended early or moved no weight. The
// latter is an error, unless the policy had nothing to learn.
func (l *loop) explainNoSignal(s *Summary) error {
	moved, recorded, err := runfolder.BatchesThatMoved(l.trainer.dir)
	if err != nil {
		return err
	}
	if recorded {
		s.BatchesMoved = &moved
	}
	var reasons []string
	quiet := l.streak.batches
	if l.lastBatch() < l.config.Train.Batches {
		reasons = append(reasons, fmt.Sprintf("training stopped after batch %d, as %d groups in a row had no signal (train.max_no_signal)", s.Batches, l.streak.groups))
	}
	if stage, end := l.curriculum.of(l.lastBatch()); len(reasons) > 0 && end == open && stage < len(l.config.Train.Stages) {
		reasons = append(reasons, fmt.Sprintf("stage %d has not reached its until_reward, which a resume may lower", stage+1))
	}
	stuck := s.NoSignalGroups == s.Groups || recorded && moved == 0
	if stuck {
		reasons, quiet = append(reasons, "no batch of the run moved a weight"), s.Metrics
		quiet.Reward, err = withReplaced(l.trainer.dir, quiet)
	}
	if err != nil || len(reasons) == 0 {
		return err
	}
	s.NoSignal = strings.Join(reasons, ", and ") + ": " + likelyCause(quiet)
	message := s.NoSignal + ". The folder is kept, and can be resumed"
	if stuck && !fullReward(quiet) {
		return &NoSignal{message}
	}
	l.log.Warn(message)
	return nil
}

// withReplaced returns the mean reward of m's groups and of those that the refill replaced.
func withReplaced(dir string, m runfolder.Metrics) (float64, error) {
	folder, err := runfolder.Inspect(dir)
	if err != nil {
		return 0, err
	}
	sum, groups := m.Reward*float64(m.Groups), m.Groups
	for a, err := range folder.Asides() {
		if err != nil {
			return 0, err
		}
		if a.Kind == runfolder.NoSignal {
			sum, groups = sum+a.MeanReward, groups+1
		}
	}
	return sum / float64(groups), nil
}

// fullReward reports whether every question was answered rightly. An environment
// that gives its own rewards has no questions, and no known best reward.
func fullReward(m runfolder.Metrics) bool {
	score := m.Reward
	for _, term := range m.Terms {
		score -= term
	}
	return m.Questions > 0 && score > 1-1e-9
}

// likelyCause explains batches that taught nothing, and says what to do.
func likelyCause(m runfolder.Metrics) string {
	applied := 0
	for _, op := range m.Ops {
		applied += op.Outcomes[trajectory.Applied]
	}
	const warmStart = "give it a warm start with `rollout data demos` and `memroll-trainer sft`"
	switch {
	case m.NoSignalGroups < m.Groups:
		return "no gradient was finite; check the model, or try trainer.precision=fp32"
	case fullReward(m):
		return "every reward was full, so these tasks have nothing more to teach; use harder ones"
	case 2*m.Overflowed > m.Trajectories:
		return fmt.Sprintf("the memory of %d of %d trajectories filled the context; lower env.scratchpad_tokens and env.retrieved_tokens, or give the server a longer context", m.Overflowed, m.Trajectories)
	case 2*m.CutCompletions > m.Steps:
		return fmt.Sprintf("the mean reward was %.2g, and %d of %d replies were cut off; raise sampling.max_tokens, set policy.thinking=off, or %s",
			m.Reward, m.CutCompletions, m.Steps, warmStart)
	case m.Reward != 0 && 2*m.DuplicateTrajectories >= m.Trajectories:
		return "the members of a group mostly wrote the same replies; raise sampling.temperature, or go back to an earlier checkpoint with a lower learning rate"
	case m.Reward != 0 || m.Questions == 0:
		return fmt.Sprintf("the members of each group earned the same reward, %.2g on average; raise rollout.group_size, or use tasks that the policy only sometimes gets right", m.Reward)
	case applied == 0 || 2*m.Unanswered > m.Questions:
		return fmt.Sprintf("every reward was 0, and the policy wrote %d valid actions and left %d of %d questions unanswered; %s", applied, m.Unanswered, m.Questions, warmStart)
	}
	return "every reward was 0, as no answer was right; read some with `rollout show`, then use easier tasks or reward.metric=f1, or " + warmStart
}
