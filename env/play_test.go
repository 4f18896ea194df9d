package env_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/memroll/memroll/env"
	"github.com/memroll/memroll/internal/inference/tokenizer/tokenizertest"
	"github.com/memroll/memroll/internal/rollout"
	"github.com/memroll/memroll/task"
)

// corridor never ends. It pays 1 for each byte of a move, less its toll, and notes what it is told.
type corridor struct {
	text  string
	told  []string
	toll  float64
	fails error
}

func (c *corridor) Observe(context.Context) (string, error) { return c.text, nil }

func (c *corridor) Step(ctx context.Context, move env.Move) (float64, bool, error) {
	c.told = append(c.told, move.Text)
	return float64(len(move.Text)) - c.toll, false, errors.Join(c.fails, ctx.Err())
}

func (c *corridor) Close() error {
	c.told = append(c.told, "closed")
	return nil
}

func walk(t *testing.T, change func(*env.Config)) (player, *corridor) {
	c, pt := &corridor{text: "A door."}, parts(tokenizertest.New(t))
	pt.Environments = env.Kinds{"corridor": {Instructions: "Walk.", MaxMoves: 3, New: func(v task.View) (env.Environment, error) {
		c.told = append(c.told, string(v.Fields))
		return c, nil
	}}}
	return player{t, must(must(env.New(configured(change), pt)).Prepare(task.View{Env: "corridor"})).Reset()}, c
}

func TestGoldenPlayPrompts(t *testing.T) {
	p, _ := walk(t, nil)
	p.say("<create_memory>A key.</create_memory><read_memory>key</read_memory><update_scratchpad>One room.</update_scratchpad><action>a</action><action>b</action>")
	got := p.prompt()
	p, _ = walk(t, func(c *env.Config) { c.Drop = []string{"memory"} })
	got += "\n========\n" + p.prompt() + "\n"
	if *update {
		_ = os.WriteFile("testdata/play.txt", []byte(got), 0o644)
	}
	if got != string(must(os.ReadFile("testdata/play.txt"))) {
		t.Errorf("testdata/play.txt differs; if that is meant, run with -update:\n%s", got)
	}
}

func TestTheEnvironmentGetsOneMoveForEachTurnUpToItsLimit(t *testing.T) {
	p, c := walk(t, func(c *env.Config) { c.ExtraAnswerTries = 1 })
	if size := must(p.Size()); size.FewestSteps != 1 || size.MostSteps != 6 || c.told != nil {
		t.Errorf("%+v, measured by telling it %q", size, c.told)
	}
	for _, step := range [][2]string{
		{"<read_memory>a</read_memory>", "read:applied 0"},
		{"<think><action>no</action></think><answer>no</answer><action> up </action><action>no</action>", "answer:wrong_phase action:applied action:wrong_phase 2"},
		{"<action></action>", "action:malformed 0"},
		{"<search>no</search>", " 0"},
		{"<action>down</action>", "action:applied 4"},
	} {
		if r := p.say(step[0]); fmt.Sprint(outcomes(r), " ", r.Reward) != step[1] || r.Answer != "" {
			t.Errorf("%s: %+v", step[0], r)
		}
	}
	if err := errors.Join(p.Close(), p.Close()); err != nil || !p.Done() || fmt.Sprintf("%q", c.told) != `["{}" "up" "" "down" "closed"]` {
		t.Errorf("done is %t and closing gave %v, after it was told %q", p.Done(), err, c.told)
	}
}

func TestAnEnvironmentsFailureLosesTheEpisodeAndIsNoReward(t *testing.T) {
	cancelled, cancel := context.WithCancel(t.Context())
	cancel()
	for want, ctx := range map[error]context.Context{os.ErrClosed: t.Context(), context.Canceled: cancelled} {
		p, c := walk(t, nil)
		if ctx.Err() == nil {
			c.fails = want
		}
		p.look()
		r, err := p.StepContext(ctx, "<action>up</action>")
		c.fails = nil
		_, again := p.Observe(t.Context())
		if !errors.Is(err, want) || !errors.Is(again, want) || !strings.Contains(err.Error(), "environment corridor") || r.Reward != 0 || p.Done() {
			t.Errorf("%+v and %v, then %v", r, err, again)
		}
	}
}

func TestAForfeitGivesTheEnvironmentAnEmptyMoveForEachThatIsLeft(t *testing.T) {
	p, c := walk(t, nil)
	c.toll = 1
	p.say("<action>up</action>")
	p.look()
	if sum, err := p.Forfeit(t.Context()); sum != -2 || err != nil || !p.Done() || fmt.Sprintf("%q", c.told) != `["{}" "up" "" ""]` {
		t.Errorf("%v and %v, after it was told %q", sum, err, c.told)
	}
	p, c = walk(t, nil)
	p.look()
	c.fails = os.ErrClosed
	if _, err := p.Forfeit(t.Context()); !errors.Is(err, os.ErrClosed) || p.Done() {
		t.Errorf("a failure gave %v", err)
	}
}

func TestOverflowingEarnsWhatSilenceWould(t *testing.T) {
	play := func(spare int) (sum float64, overflowed bool) {
		p, c := walk(t, func(c *env.Config) { c.ChunkTokens = 16 })
		c.toll = 5
		policy := func(_ context.Context, turn rollout.Turn) (string, error) {
			if turn.Number > 0 {
				return "", nil
			}
			return "<update_scratchpad>" + strings.Repeat("word ", 200) + "</update_scratchpad><action>up</action>", nil
		}
		budget := rollout.Budget{Completion: 1, Context: must(p.Size()).Longest + spare}
		played := must(rollout.Loop{Budget: budget, Policy: policy}.Play(t.Context(), p.Episode))
		for _, s := range played.Steps {
			sum += s.Reward
		}
		return sum, played.Overflowed
	}
	for spare, want := range map[int]bool{1: true, 10000: false} {
		if sum, overflowed := play(spare); sum != 2-3*5 || overflowed != want {
			t.Errorf("with %d tokens to spare it earned %v, and overflowed is %t", spare, sum, overflowed)
		}
	}
}

func TestAnUnknownEnvironmentAndABlindTemplateAreRefused(t *testing.T) {
	pt := parts(tokenizertest.New(t))
	pt.Environments = env.Kinds{"maze": {}}
	if _, err := must(env.New(configured(nil), pt)).Prepare(task.View{Env: "maize"}); err == nil || !strings.Contains(err.Error(), `["maze"]`) {
		t.Error(err)
	}
	pt.Templates = map[string]string{"play": "{{.Instructions}}"}
	if _, err := env.New(configured(nil), pt); err == nil || !strings.Contains(err.Error(), "{{.Observation}}") {
		t.Error(err)
	}
}
