package doctor

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/memroll/memroll/internal/config"
	"github.com/memroll/memroll/internal/hooks"
	"github.com/memroll/memroll/internal/inference/probe"
	"github.com/memroll/memroll/internal/wire"
	"github.com/memroll/memroll/task"
	"github.com/memroll/memroll/trajectory"
)

// reward calls the user's function twice on each made-up trajectory, and shows those of the first task.
func (r *Report) reward(ctx context.Context, c *config.Config, h *wire.Hooks, tasks []task.Task, madeUp bool) {
	var spent time.Duration
	var unsteady string
	calls, rewards := 0, map[float64]bool{}
	for i, t := range tasks {
		for _, p := range personas(t) {
			if spent > patience {
				break
			}
			m, err := p.play(ctx, c, h.Class, t)
			if r.hookFailed("reward", err) {
				return
			}
			began := time.Now()
			first, again, err := callTwice(ctx, c, h.Function, t, &m)
			spent, calls = spent+time.Since(began), calls+2
			if err != nil {
				where := fmt.Sprintf("on task %s with %s", t.ID, p.name)
				if madeUp {
					where = fmt.Sprintf("with %s (%s)", p.name, madeUpHint)
				}
				r.hookFailed("reward", fmt.Errorf("%s, %w", where, err))
				return
			}
			if r.hookFailed("reward", c.Reward.AddTerms(t, &m)) {
				return
			}
			if i == 0 {
				r.add("reward", probe.OK, fmt.Sprintf("%s: score %.4g, reward %.4g (%s)", p.name, m.Score(), m.Reward, terms(m.Details.Terms)))
			}
			if !maps.Equal(first, again) {
				unsteady = cmp.Or(unsteady, fmt.Sprintf("one trajectory got %s and then %s; that is noise in the advantages, and a call that is repeated may change a reward", terms(first), terms(again)))
			}
			rewards[m.Reward] = true
		}
	}
	r.add("reward", probe.OK, perCall(spent, calls))
	if unsteady != "" {
		r.add("reward", probe.Warn, unsteady)
	}
	if len(rewards) == 1 && h.Class == nil {
		r.add("reward", probe.Warn, "every trajectory got the same reward, from which nothing can be learnt")
	}
}

func callTwice(ctx context.Context, c *config.Config, f hooks.Function, t task.Task, m *trajectory.Trajectory) (first, again map[string]float64, err error) {
	encoded, attempt := hooks.NewTask(t), hooks.Attempt{Trajectory: m, Origin: &hooks.Origin{GroupID: "g000000"}}
	if err := encoded.Reward(ctx, f, c.Reward, attempt); err != nil {
		return nil, nil, err
	}
	first = m.Details.Function
	err = encoded.Reward(ctx, f, c.Reward, attempt)
	return first, m.Details.Function, err
}

func terms(values map[string]float64) string {
	var each []string
	for _, name := range slices.Sorted(maps.Keys(values)) {
		each = append(each, fmt.Sprintf("%s %.6g", name, values[name]))
	}
	return strings.Join(each, ", ")
}
