// Package cups is an example of an environment: a game that cannot be won
// without remembering. The policy is shown what goes under each cup, one cup at
// a time, and is then asked what some of them hide. A task is a line such as
//
//	{"id": "g1", "env": "cups", "hidden": ["key", "coin", "ring"], "ask": [3, 1]}
package cups

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	"github.com/memroll/memroll/env"
	"github.com/memroll/memroll/task"
)

// Kind is the game, as the table in env/registry takes it.
var Kind = env.Kind{
	Instructions: "Things are put under cups, one at a time. Remember them, and move on with the action: next\n" +
		"When you are asked what a cup hides, your action is the name of that thing.",
	MaxMoves: maxMoves,
	New:      newGame,
}

const maxMoves = 40

// game is one attempt. Its exported fields come from the task.
type game struct {
	Hidden []string `json:"hidden"`
	Ask    []int    `json:"ask"` // cups, from 1
	turn   int
}

func newGame(v task.View) (env.Environment, error) {
	g := &game{}
	if err := json.Unmarshal(v.Fields, g); err != nil {
		return nil, err
	}
	if len(g.Ask) == 0 || len(g.Hidden)+len(g.Ask) > maxMoves {
		return nil, errors.New(`give "hidden" and "ask", with at most 40 items in all`)
	}
	for _, cup := range g.Ask {
		if cup < 1 || cup > len(g.Hidden) {
			return nil, fmt.Errorf(`"ask" names cup %d, and there are %d`, cup, len(g.Hidden))
		}
	}
	return g, nil
}

func (g *game) Observe(context.Context) (string, error) {
	if g.turn < len(g.Hidden) {
		return fmt.Sprintf("The %s goes under cup %d.", g.Hidden[g.turn], g.turn+1), nil
	}
	return fmt.Sprintf("What is under cup %d?", g.Ask[g.turn-len(g.Hidden)]), nil
}

// Step pays an equal share of 1 for each right answer.
func (g *game) Step(_ context.Context, move env.Move) (reward float64, done bool, err error) {
	question := g.turn - len(g.Hidden)
	if question >= 0 && strings.EqualFold(move.Text, g.Hidden[g.Ask[question]-1]) {
		reward = 1 / float64(len(g.Ask))
	}
	g.turn++
	return reward, question == len(g.Ask)-1, nil
}
