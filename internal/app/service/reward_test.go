package service_test

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/memroll/memroll/internal/testkit/scripted"
	"github.com/memroll/memroll/internal/testkit/simvllm"
)

// This function fails on its first call for the task t2, and on each for t3.
const flakyReward = `
seen = set()

def reward(t):
    name = t["task"]["id"]
    if name == "t3" or name == "t2" and name not in seen:
        seen.add(name)
        raise KeyError("not now")
    assert all(s["prompt_tokens"] > 0 and s["completion_tokens"] is not None for s in t["steps"])
    return {"right": 2 * t["score"], "entries": -len(t["memory"]) / 4}
`

func TestAFunctionGivesTheRewardAndAFailureCanBeRetried(t *testing.T) {
	file := filepath.Join(t.TempDir(), "mine.py")
	b := newBench(t, "reward.function="+file+":reward")
	b.must(os.WriteFile(file, []byte(flakyReward), 0o600))
	b.policy(simvllm.Options{})
	b.start()

	s := b.step(b.reset(scripted.Task(2)), "<create_memory>a fact</create_memory>", "", "", "<answer>Lima2</answer>")
	route, last := "/v1/environments/"+s.ID+"/step", object{"step": s.Step, "completion": "<answer>no</answer>"}
	b.refused(b.do("POST", route, last), 502, "reward_failed", `raise KeyError("not now")`)
	done := parse[struct {
		Reward, Score float64
		Terms         map[string]float64
	}](b, b.ok("POST", route, last))
	if done.Reward != 0.75 || done.Score != 0.5 || done.Terms["entries"] != -0.25 {
		t.Errorf("the second try gives %+v", done)
	}

	g := parse[struct {
		Metadata        struct{ Function string }
		Rewards, Scores []float64
		Terms           []map[string]float64
	}](b, b.ok("POST", "/v1/groups", object{"task": scripted.Task(1)}))
	if len(g.Metadata.Function) != 64 || len(g.Terms) != 3 {
		t.Fatalf("the group is %+v", g)
	}
	for i, terms := range g.Terms {
		if terms["right"] != 2*g.Scores[i] || terms["entries"] == 0 || g.Rewards[i] != terms["right"]+terms["entries"] {
			t.Errorf("member %d of %+v", i, g)
		}
	}
	b.refused(b.do("POST", "/v1/groups", object{"task": scripted.Task(3)}), 502, "reward_failed", "mine.py:reward raised KeyError")
}

const brokenClass = `
class Game:
    def reset(self, task):
        return task["missing"]

    def step(self, action):
        return "", 0, True
`

func TestAClassThatFailsInAGroupIsToldFromAServer(t *testing.T) {
	file := filepath.Join(t.TempDir(), "mine.py")
	b := newBench(t, "env.module="+file+":Game")
	b.must(os.WriteFile(file, []byte(brokenClass), 0o600))
	b.policy(simvllm.Options{})
	b.start()
	b.refused(b.do("POST", "/v1/groups", object{"task": object{"id": 1}}), 502, "environment_failed", `return task["missing"]`)
}
