package eval

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/memroll/memroll/internal/app/eval/diagnose"
	"github.com/memroll/memroll/internal/memory/memsys"
	"github.com/memroll/memroll/internal/platform/fault"
	"github.com/memroll/memroll/internal/rollout"
	"github.com/memroll/memroll/task"
)

// job is one row's attempt at one task.
type job struct {
	*dispatcher
	row    *row
	task   task.Task
	info   taskInfo
	corpus func() *diagnose.Corpus
	// set counts among the row's sets, and place among that set's tasks.
	set, place, repeat int

	// By question: an answer or a failure, and the oracle's answer if there is one.
	answers, oracles []*Answer
	failures         []error
}

func (j *job) key() string { return attemptKey(j.info, j.place, j.repeat) }

// answer does all of the job that needs the policy, and is not on record yet.
func (j *job) answer(ctx context.Context) (err error) {
	n := len(j.task.Questions)
	j.answers, j.oracles, j.failures = make([]*Answer, n), make([]*Answer, n), make([]error, n)
	var missing []int
	for q := range n {
		j.answers[q], err = j.row.recorded(j.key(), q)
		if err != nil {
			return err
		} else if j.answers[q] == nil {
			missing = append(missing, q)
		}
	}
	j.reused.Add(int64(n - len(missing)))
	j.done.Add(int64(n - len(missing)))
	if len(missing) > 0 {
		if err := j.play(ctx, missing); fault.IsIsolated(err) {
			for _, q := range missing {
				j.failures[q] = err
			}
			j.done.Add(int64(len(missing)))
		} else if err != nil {
			return fmt.Errorf("%s, task %s: %w", j.row.Name, j.task.ID, err)
		}
		if err := j.watchStreak(missing); err != nil {
			return err
		}
	}
	if !j.row.Config.Eval.Oracle {
		return nil
	}
	return inParallel(ctx, j.asking, n, j.askOracle)
}

// play builds a memory and asks it the given questions.
func (j *job) play(ctx context.Context, missing []int) (err error) {
	documents, questions := memsys.Visible(j.task)
	var own task.View
	if !task.BuiltIn(j.task.Env) {
		own, questions = j.task.View(), []string{j.task.Questions[0].Text}
	}
	m, built, err := j.build(ctx, memsys.Attempt{Place: j.place, Repeat: j.repeat, Questions: questions, Env: j.task.Env, Own: own}, documents)
	if m != nil {
		defer func() {
			if err := m.Close(); err != nil && ctx.Err() == nil {
				j.log.Warn(fmt.Sprintf("%s, task %s: the memory could not be freed: %v", j.row.Name, j.task.ID, err))
			}
		}()
	}
	if err != nil {
		return err
	}
	contents, err := m.Contents(ctx)
	if err != nil {
		return err
	}
	// A memory that is built again for the questions left may come out otherwise, so each has its own key.
	key := j.key() + "/m" + strings.ToLower(rand.Text()[:8])
	built.Units, built.Tokens, built.Trace = len(contents.Units), contents.Tokens, recordTrace(contents.Trace)
	built.Unlisted, built.Kept = contents.Unlisted, found(j.task, contents.Texts())
	if err := j.row.journal.put(key, built); err != nil {
		return err
	}
	traceable := contents.Trace != nil || slices.ContainsFunc(contents.Units, func(u memsys.Unit) bool { return len(u.Sources) > 0 })
	// No step of the policy's has what another answerer was shown.
	wholeUnits := contents.Trace != nil && !j.row.system.AnswersItself
	return inParallel(ctx, j.asking, len(missing), func(ctx context.Context, i int) error {
		q, began := missing[i], time.Now()
		got, err := m.Answer(ctx, memsys.Query{Index: q, Text: questions[q]})
		if err != nil && !fault.IsIsolated(err) {
			return err
		}
		j.done.Add(1)
		if err != nil {
			j.failures[q] = err
			return nil //nolint:nilerr // it is on record as this question's failure
		}
		if got.OutOfMoves {
			j.outOfMoves.Do(func() { j.log.Info(rollout.OutOfMovesNote(j.task.ID)) })
		}
		a := &Answer{
			Memory: key, Text: got.Text, Reward: got.Reward, Overflowed: got.Overflowed, OutOfMoves: got.OutOfMoves, AfterFailure: got.AfterFailure,
			Usage: got.Usage, WallSeconds: time.Since(began).Seconds(), Units: recordUnits(got.Units, wholeUnits), Steps: mapped(got.Steps, recordStep),
		}
		if q == len(questions)-1 {
			a.Kept = found(j.task, []string{got.Scratchpad})
		}
		if evidence := diagnose.Evidence(j.task, j.task.Questions[q]); traceable && len(evidence) > 0 {
			units, preserved := diagnose.Gold(contents.Units, j.task, evidence)
			a.GoldUnits, a.Preserved, a.Recall = units, &preserved, new(diagnose.Recall(got.Units, j.task, evidence, j.corpus))
		}
		j.answers[q] = a
		return j.row.journal.put(answerKey(j.key(), q), a)
	})
}

// build returns a memory that has ingested the documents, and what that took
// when it was done. It must be closed if it is not nil, whatever the error.
//
// One job at a time opens and builds a saved memory, and those that follow find it built.
func (j *job) build(ctx context.Context, a memsys.Attempt, documents []memsys.Document) (m memsys.Memory, built Memory, err error) {
	var known *buildTime
	if j.row.times != nil {
		a.Saved = j.folder.path(j.row.memories + "/" + strings.ReplaceAll(j.key(), "/", "-") + ".db")
		entry, _ := j.building.LoadOrStore(a.Saved, semaphore.NewWeighted(1))
		lock := entry.(*semaphore.Weighted)
		if lock.Acquire(ctx, 1) != nil {
			return nil, built, context.Cause(ctx)
		}
		defer lock.Release(1)
		if exists(a.Saved) {
			known, err = get[buildTime](j.row.times, j.key())
			if err != nil {
				return nil, built, err
			}
		}
	}
	began := time.Now()
	m, err = j.row.system.Open(ctx, a)
	if err != nil {
		return nil, built, err
	}
	built.Usage, err = m.Ingest(ctx, documents)
	if err != nil {
		return m, built, err
	}
	built.WallSeconds = time.Since(began).Seconds()
	if known != nil {
		built.WallSeconds = max(built.WallSeconds, known.WallSeconds)
	} else if j.row.times != nil {
		err = j.row.times.put(j.key(), buildTime{built.WallSeconds})
	}
	return m, built, err
}

// watchStreak stops an evaluation in which task after task fails. A task that
// had failed before does not count again, or no later run could get past it.
func (j *job) watchStreak(asked []int) error {
	failure, key := j.failures[asked[0]], j.key()+"/failed"
	switch {
	case slices.ContainsFunc(asked, func(q int) bool { return j.failures[q] == nil }):
		j.row.streak.Store(0)
		return nil
	case errors.Is(failure, fault.ErrTooLong) || j.row.journal.has(key):
		return nil
	}
	j.log.Warn(fmt.Sprintf("%s, task %s failed: %v", j.row.Name, j.task.ID, failure))
	if err := j.row.journal.put(key, map[string]string{"error": failure.Error()}); err != nil {
		return err
	}
	if most := j.row.Config.Rollout.MaxFailures; int(j.row.streak.Add(1)) >= most {
		return fmt.Errorf("%s failed on %d tasks in a row (rollout.max_failures); the last: %w", j.row.Name, most, failure)
	}
	return nil
}

// askOracle answers a question again, from the units made from its evidence alone.
func (j *job) askOracle(ctx context.Context, q int) (err error) {
	a := j.answers[q]
	if a == nil || !j.row.wantsOracle(a) {
		return nil
	}
	j.oracles[q], err = get[Answer](j.row.journal, oracleKey(a, q))
	if err != nil || j.oracles[q] != nil {
		return err
	}
	units := mapped(a.GoldUnits, func(text string) memsys.Unit { return memsys.Unit{Text: text} })
	got, err := j.row.system.AnswerFrom(ctx, memsys.Attempt{Place: j.place, Repeat: j.repeat}, memsys.Query{Index: q, Text: j.task.Questions[q].Text}, units)
	if fault.IsIsolated(err) {
		j.log.Warn(fmt.Sprintf("%s, task %s: the oracle failed, and its score leaves this question out: %v", j.row.Name, j.task.ID, err))
		return nil
	} else if err != nil {
		return err
	}
	j.oracles[q] = &Answer{Memory: a.Memory, Text: got.Text, Usage: got.Usage}
	return j.row.journal.put(oracleKey(a, q), j.oracles[q])
}

// recorded returns a finished answer, or nil. One whose memory's line was
// damaged does not count, nor one that an earlier question's failure may have changed.
func (r *row) recorded(attempt string, question int) (*Answer, error) {
	a, err := get[Answer](r.journal, answerKey(attempt, question))
	if err != nil || a == nil || a.AfterFailure || !r.journal.has(a.Memory) {
		return nil, err
	}
	return a, nil
}

func (r *row) wantsOracle(a *Answer) bool { return r.Config.Eval.Oracle && a.Preserved != nil }

// unfinished reports whether any of the row's jobs will call the policy. If
// none will, its checkpoint is not loaded, so this must decide as the jobs do.
func (r *row) unfinished() bool {
	for i, s := range r.sets {
		for place, info := range s.tasks {
			for repeat := range r.attempts[i][place] {
				for q := range info.questions {
					a, _ := r.recorded(attemptKey(info, place, repeat), q) // the job reports an error
					if a == nil || r.wantsOracle(a) && !r.journal.has(oracleKey(a, q)) {
						return true
					}
				}
			}
		}
	}
	return false
}
