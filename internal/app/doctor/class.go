package doctor

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"time"
	"unicode"

	"github.com/memroll/memroll/internal/config"
	"github.com/memroll/memroll/internal/hooks"
	"github.com/memroll/memroll/internal/hooks/python"
	"github.com/memroll/memroll/internal/inference/probe"
	"github.com/memroll/memroll/internal/wire"
	"github.com/memroll/memroll/task"
)

// A script gives the action for a move. It has the instructions and the latest observation.
type script func(move int, shown string) string

// oddActions are what a policy that has learnt nothing writes.
var oddActions = []string{"", "xyzzy", strings.Repeat("very long ", 1000), "naïve 北 🙂 ² ٣", "-1", "0.5", "99999999999999999999", "'\"\\ {x} %s\n\x00"}

// scripts each begin with another odd action, since any move may end an episode.
// The last ones echo the words that they are shown, which are the likeliest to be valid.
func scripts() (all []script) {
	for first := range oddActions {
		all = append(all, func(move int, _ string) string { return oddActions[(first+move)%len(oddActions)] })
	}
	for _, stride := range []int{1, 3, 7} {
		all = append(all, echo(stride))
	}
	return all
}

func echo(stride int) script {
	return func(move int, shown string) string {
		words := strings.FieldsFunc(shown+" 0 1 2", func(r rune) bool { return !unicode.In(r, unicode.L, unicode.N) })
		return words[len(words)-1-(move+1)*stride%len(words)]
	}
}

// episode is what a script got from one instance. The first outcome is that of reset.
type episode []python.Outcome

// classTrial plays a user's class with scripts.
type classTrial struct {
	config  *config.Config
	class   hooks.Class
	prompts *wire.Prompts // nil without a tokenizer

	// moves bounds the episodes. It is lowered for a class that is slow.
	moves   int
	calls   int
	spent   time.Duration
	played  []episode
	warning string
}

// class checks the contract of env.module, and reports whether episodes can be played.
func (r *Report) class(ctx context.Context, c *classTrial, tasks []task.Task, madeUp bool) bool {
	const name = "environment"
	err := c.run(ctx, tasks)
	f, failed := errors.AsType[*python.Failure](err)
	if madeUp && failed && strings.HasSuffix(f.Function, ".reset") && strings.HasPrefix(f.Text, "raised KeyError") {
		r.add(name, probe.Warn, fmt.Sprintf("the class loads, but was not played: %s; %v", madeUpHint, f))
		return false
	}
	if madeUp && failed && strings.HasSuffix(f.Function, ".reset") {
		err = fmt.Errorf("%s; %w", madeUpHint, f)
	}
	if r.hookFailed(name, err) {
		return false
	}
	r.add(name, probe.OK, c.summary())
	if c.warning != "" {
		r.add(name, probe.Warn, c.warning)
	} else {
		r.add(name, probe.OK, "a task always begins alike, and instances share no state")
	}
	if c.prompts == nil {
		r.add("observations", probe.Skip, "with --tokenizer they are checked against env.chunk_tokens")
		return true
	}
	return r.observations(c)
}

func (r *Report) observations(c *classTrial) bool {
	longest, limit := 0, c.config.Env.ChunkTokens
	for _, o := range slices.Concat(c.played...) {
		if !o.Done { // no prompt shows the last one
			longest = max(longest, c.prompts.Tokenizer.Count(o.Observation))
		}
	}
	if longest > limit {
		return !r.hookFailed("observations", fmt.Errorf("an observation has %d tokens; shorten it, or raise env.chunk_tokens from %d", longest, limit))
	}
	r.add("observations", probe.OK, fmt.Sprintf("the longest has %d tokens, of %d allowed", longest, limit))
	return true
}

func (c *classTrial) summary() string {
	ended, returns := 0, make([]float64, len(c.played))
	for i, e := range c.played {
		for _, o := range e {
			returns[i] += o.Reward
		}
		if e[len(e)-1].Done {
			ended++
		}
	}
	return fmt.Sprintf("%d episodes of odd and guessed actions earned %.4g to %.4g, and %d ended within %d moves; %s",
		len(c.played), slices.Min(returns), slices.Max(returns), ended, c.moves, perCall(c.spent, c.calls))
}

// run plays each script alone. Then it repeats some of them, alone and in turns with another.
func (c *classTrial) run(ctx context.Context, tasks []task.Task) error {
	c.moves = min(hookMoves, cmp.Or(c.config.Env.MaxMoves, c.class.About().MaxMoves, hookMoves))
	all, began := scripts(), time.Now()
	for _, s := range all {
		for _, t := range tasks {
			if time.Since(began) > patience/2 {
				break
			}
			e, err := c.play(ctx, c.class, player{t, s})
			if err != nil {
				return err
			}
			c.played = append(c.played, e...)
		}
	}
	for i, t := range tasks {
		other := player{tasks[(i+1)%len(tasks)], echo(3)}
		if err := c.compare(ctx, player{t, echo(1)}, other); err != nil || c.warning != "" || time.Since(began) > patience {
			return err
		}
	}
	return nil
}

// compare requires that what p gets does not depend on other instances.
func (c *classTrial) compare(ctx context.Context, p, other player) error {
	var plays []episode
	for _, players := range [][]player{{p}, {p}, {p}, {p, other}, {p, p, other}} {
		e, err := c.play(ctx, c.class, players...)
		if err != nil {
			return err
		}
		plays = append(plays, e[0])
	}
	if i := slices.IndexFunc(plays, func(e episode) bool { return e[0] != plays[0][0] }); i > 0 {
		return fmt.Errorf("task %s began with %.200q and then with %.200q, so a group would not face one problem; seed any randomness from the task, and keep all state on self",
			p.task.ID, plays[0][0].Observation, plays[i][0].Observation)
	}
	i := slices.IndexFunc(plays, func(e episode) bool { return !slices.Equal(e, plays[0]) })
	if i < 0 {
		return nil
	}
	random, err := c.isRandom(ctx, p)
	if random {
		c.warning = fmt.Sprintf("%s; this randomness is not seeded from the task, so it adds noise to the advantages, and hides any state that instances share", difference(p, plays[0], plays[i]))
	} else if err == nil {
		err = fmt.Errorf("instances share state: %s; keep all state on self, and not on the class, in the module or in random.seed", difference(p, plays[0], plays[i]))
	}
	return err
}

// isRandom reports whether p's episodes differ even as the first of a new process.
func (c *classTrial) isRandom(ctx context.Context, p player) (bool, error) {
	const loads = 4
	var plays []episode
	for len(plays) < loads {
		fresh, err := python.LoadClass(ctx, c.config.Env.Module, c.config.Hooks, slog.New(slog.DiscardHandler))
		if err != nil {
			return false, err
		}
		e, err := c.play(ctx, fresh, p)
		fresh.Close()
		if err != nil {
			return false, err
		}
		plays = append(plays, e[0])
		if !slices.Equal(e[0], plays[0]) {
			return true, nil
		}
	}
	return false, nil
}

func difference(p player, a, b episode) string {
	i := 0
	for i < min(len(a), len(b))-1 && a[i] == b[i] {
		i++
	}
	show := func(o python.Outcome) string { return fmt.Sprintf("(%.200q, %v, %t)", o.Observation, o.Reward, o.Done) }
	return fmt.Sprintf("the same actions on task %s gave %s and then %s at move %d", p.task.ID, show(a[i]), show(b[i]), i)
}

type player struct {
	task   task.Task
	script script
}

// play gives each player an instance, and has them move in turns.
func (c *classTrial) play(ctx context.Context, class hooks.Class, players ...player) (_ []episode, err error) {
	began := time.Now()
	instances, episodes := make([]python.Instance, len(players)), make([]episode, len(players))
	defer func() {
		for _, instance := range instances {
			if instance != nil {
				err = cmp.Or(err, instance.Close())
			}
		}
		c.spent += time.Since(began)
	}()
	for i, p := range players {
		var first python.Outcome
		instances[i], first.Observation, err = class.Reset(ctx, p.task.ID, p.task.Fields)
		if err != nil {
			return nil, fmt.Errorf("on task %s, %w", p.task.ID, err)
		}
		episodes[i], c.calls = episode{first}, c.calls+1
	}
	for move := 0; move < c.moves; move++ {
		for i, p := range players {
			last := episodes[i][len(episodes[i])-1]
			if last.Done {
				continue
			}
			action := p.script(move, class.About().Instructions+" "+last.Observation)
			o, err := instances[i].Step(ctx, action)
			if err != nil {
				return nil, fmt.Errorf("on task %s%s, at the action %.40q, %w", p.task.ID, company(len(players)), action, err)
			}
			episodes[i], c.calls = append(episodes[i], o), c.calls+1
		}
		if len(c.played) == 0 && time.Since(began) > patience/10 {
			c.moves = move + 1
		}
	}
	return episodes, nil
}

func company(players int) string {
	if players > 1 {
		return " beside another instance"
	}
	return ""
}
