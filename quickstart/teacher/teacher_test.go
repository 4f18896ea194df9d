package main

import (
	"bufio"
	"io"
	"math"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/memroll/memroll/internal/inference/backends"
	"github.com/memroll/memroll/internal/inference/client"
	"github.com/memroll/memroll/internal/inference/llm"
	"github.com/memroll/memroll/internal/testkit/scripted"
	"github.com/memroll/memroll/ops"
	"github.com/memroll/memroll/trainer_bridge"
	"github.com/memroll/memroll/trajectory"
)

// shares returns how often each action is written, as its operation and text.
func shares(t *testing.T, lesson, prompt string) map[string]float64 {
	const n = 4000
	coins, seen := rand.New(rand.NewPCG(1, 2)), map[string]float64{}
	teach := replyToChanges
	if l, known := lessons[lesson]; known {
		teach = func(prompt string, coins *rand.Rand) string { return reply(l, prompt, []string{"rome", "riga"}, coins) }
	}
	for range n {
		text := teach(prompt, coins)
		for _, a := range ops.Parse(text, ops.Paper, false, trajectory.Act) {
			if a.Outcome == trajectory.Malformed {
				t.Fatalf("%q is malformed", text)
			}
			seen[strings.TrimSpace(string(a.Op)+" "+a.Text)] += 1.0 / n
		}
	}
	return seen
}

func wantShares(t *testing.T, lesson, prompt string, want map[string]float64) {
	t.Helper()
	got := shares(t, lesson, prompt)
	for action, share := range want {
		if math.Abs(got[action]-share) > 0.03 || len(got) != len(want) {
			t.Fatalf("%q: got %v, want %v", prompt, got, want)
		}
	}
}

func TestCoinsChooseTheActions(t *testing.T) {
	const question = "question where does ada live\n"
	for name, c := range map[string]struct {
		prompt string
		want   map[string]float64
	}{
		"a fact that was asked for": {"text ada lives in lima", map[string]float64{
			"create ada lives in lima": 0.3, "scratchpad ada lives in lima": 0.3, "read ada": 0.3,
		}},
		"any other fact is stored as often": {"text bo lives in oslo\n2 ada lives in lima", map[string]float64{
			"create bo lives in oslo": 0.3, "scratchpad bo lives in oslo": 0.3, "read ada": 0.15, "read bo": 0.15,
			"update bo lives in oslo": 0.15, "delete": 0.15,
		}},
		"the entry is copied, whomever it is about": {"tries 1\nnotes ada lives in lima\n1 bo lives in oslo", map[string]float64{
			"read ada": 0.5, "answer oslo": 0.5,
		}},
		"else the notes": {"tries 0\nnotes bo lives in oslo", map[string]float64{"answer oslo": 1}},
		"else a guess":   {"tries 0", map[string]float64{"answer rome": 0.5, "answer riga": 0.5}},
	} {
		t.Run(name, func(t *testing.T) { wantShares(t, "facts", question+c.prompt, c.want) })
	}
}

func TestCoinsChooseTheActionsInTheGameToo(t *testing.T) {
	wantShares(t, "game", "tries 1\ntext The key goes under cup 2.", map[string]float64{
		"create The key goes under cup 2.": 0.3, "scratchpad The key goes under cup 2.": 0.3, "read 2": 0.3, "action next": 1,
	})
	wantShares(t, "game", "tries 1\ntext What is under cup 3?\n1 The key goes under cup 2.", map[string]float64{
		"read 3": 0.5, "action key": 0.5,
	})
}

func TestWhatTheTeacherOfChangesKnowsAndWhatItLeavesToCoins(t *testing.T) {
	const (
		question = "question where does ada live\n"
		moved    = "ada moved to lima"
		ben      = "\n2 ben lives in oslo"
	)
	for name, c := range map[string]struct {
		prompt string
		want   map[string]float64
	}{
		"a first fact calls for no edit": {"text ada lives in lima" + ben, map[string]float64{"create ada lives in lima": 0.5, "read ada": 0.5}},
		"a heading is never stored":      {"text about ada" + ben, map[string]float64{"read ada": 0.5}},
		"an edit needs an entry":         {"text " + moved, map[string]float64{"create " + moved: 0.5, "read ada": 0.5}},
		"a move edits anybody's entry": {"text " + moved + ben, map[string]float64{
			"create " + moved: 0.5, "update " + moved: 0.25, "delete": 0.25, "read ada": 0.5,
		}},
		"so does a withdrawal":       {"text forget ada" + ben, map[string]float64{"delete": 0.25, "read ada": 0.5}},
		"it searches only by chance": {question + "tries 1\n1 " + moved, map[string]float64{"read ada": 0.5, "answer lima": 0.5}},
		"it checks the name":         {question + "tries 0" + ben, map[string]float64{"answer unknown": 1}},
		"it never guesses":           {question + "tries 0", map[string]float64{"answer unknown": 1}},
	} {
		t.Run(name, func(t *testing.T) { wantShares(t, "changes", c.prompt, c.want) })
	}
}

func TestItServesChatUntilNobodyReadsItsOutput(t *testing.T) {
	tasks, ended := scripted.Tasks(t, 0, 1), make(chan error)
	reader, writer := io.Pipe()
	go func() { ended <- run([]string{tasks, "facts"}, writer) }()
	url, err := bufio.NewReader(reader).ReadString('\n')
	if err != nil {
		t.Fatal(err)
	}
	server, err := client.New(strings.TrimSpace(url), client.Options{Attempts: 1})
	if err != nil {
		t.Fatal(err)
	}
	defer server.Close()
	request := llm.Request{Model: modelName, User: "tries 0\nnotes bo lives in oslo", Sampling: trainer_bridge.Sampling{MaxTokens: 8}}
	if got, err := backends.Open(server, llm.Chat).Sample(t.Context(), request); err != nil || got.Text != "<answer> oslo</answer>" {
		t.Errorf("got %q, %v", got.Text, err)
	}

	reader.Close()
	if err := <-ended; err != nil {
		t.Fatal(err)
	}
	if _, err := backends.Open(server, llm.Chat).Sample(t.Context(), request); err == nil {
		t.Error("it still answers")
	}
}
