// Package runtest makes small scripted groups and run folders for tests, and reads them back.
// Committed fixtures hold its output, so its values must not change.
package runtest

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/memroll/memroll/internal/runfolder"
	"github.com/memroll/memroll/internal/testkit/testenv"
	"github.com/memroll/memroll/task"
	"github.com/memroll/memroll/trainer_bridge"
	"github.com/memroll/memroll/trajectory"
)

// Metadata returns that of [Group].
func Metadata() trainer_bridge.Metadata {
	return trainer_bridge.Metadata{
		Model: "scripted", TokenizerHash: "sha256:0000", API: "tokens", LogprobMode: "raw", Advantage: "mean", Reward: "em",
		Sampling: trainer_bridge.Sampling{Temperature: 1, TopP: 1, RepetitionPenalty: 1, MaxTokens: 64},
	}
}

// Manifest returns that of a run with two groups to a batch.
func Manifest() runfolder.Manifest {
	return runfolder.Manifest{
		GroupsPerBatch: 2,
		Metadata:       Metadata(),
		Pinned:         map[string]string{"seed": "7", "reward.metric": "em", "reward.advantage": "mean"},
		Config:         []byte("seed: 7\nreward:\n  metric: em\n  advantage: mean\n"),
		Files:          map[string][]byte{"templates/read.tmpl": []byte("Read {{.Chunk}}\n")},
	}
}

// Task returns the task at a place.
func Task(place int) task.Task {
	return task.Task{
		ID:        fmt.Sprintf("t%d", place),
		Documents: []task.Document{{ID: "d1", Title: "Ada", Text: "Ada moved to Lima."}},
		Questions: []task.Question{{ID: "q1", Text: "Where does Ada live?", Answers: []string{"Lima"}, Evidence: []string{"d1"}}},
	}
}

// Group returns four members of two steps each. They answer "Lima" (right),
// "Lima Peru" (half right), "Oslo" and nothing; the last one's first step is
// cut off at a lowered budget.
func Group(place int) trajectory.Group {
	g := trajectory.Group{ID: fmt.Sprintf("g%d", place), TaskID: Task(place).ID, Place: place}
	for i, answer := range []string{"Lima", "Lima Peru", "Oslo", ""} {
		own := int32(100 + i)
		read := trajectory.Step{
			Phase: trajectory.PhaseRead, PolicyVersion: int64(place / 2), Seed: int64(1000*place + 10*i), MaxTokens: 64,
			PromptIDs: []int32{1, 2, 3, own}, SharedPrefixLen: 3,
			CompletionIDs: []int32{own, 9}, Logprobs: []float32{-0.5, 0},
			Completion: "<create_memory>Ada: Lima</create_memory><delete_memory>7</delete_memory>", FinishReason: trajectory.FinishStop,
			Actions: []trajectory.Action{
				{Op: trajectory.Create, ID: 1, Text: "Ada: Lima", Outcome: trajectory.Applied},
				{Op: trajectory.Delete, ID: 7, Outcome: trajectory.UnknownID},
			},
			StoreSize: 1,
		}
		reply := trajectory.Step{
			Phase: trajectory.PhaseAnswer, QuestionID: "q1", Prediction: answer,
			PolicyVersion: read.PolicyVersion + 1, Seed: read.Seed + 1, MaxTokens: 64,
			PromptIDs: []int32{1, 4, own}, PrefixID: 1, SharedPrefixLen: 2,
			CompletionIDs: []int32{own, 8, 9}, Logprobs: []float32{-1.25, -2, -0.125},
			Completion: "Não sei.", FinishReason: trajectory.FinishStop,
			Retrieved: []trajectory.Hit{{ID: 1, Score: 0.75}}, StoreSize: 1,
		}
		if answer == "" {
			read.MaxTokens, read.FinishReason = 2, trajectory.FinishLength
		} else {
			reply.Completion = "<answer>" + answer + "</answer>"
			reply.Actions = []trajectory.Action{{Op: trajectory.Answer, Text: answer, Outcome: trajectory.Applied}}
		}
		g.Members = append(g.Members, trajectory.Trajectory{Steps: []trajectory.Step{read, reply}, Advantage: -0.25})
	}
	g.Members[0].Reward, g.Members[0].Advantage = 1, 0.75
	return g
}

// Write makes a run folder: places 0 and 2 in batch 1, 3 and 4 in batch 2,
// 1 set aside and 6 pending. If edit is not nil, each group goes through it.
func Write(t testing.TB, dir string, m runfolder.Manifest, edit func(*trajectory.Group)) {
	t.Helper()
	run, err := runfolder.Open(dir, m)
	testenv.Must(t, err)
	testenv.Must(t, run.SetAside(runfolder.Aside{Place: 1, TaskID: "t1", Kind: runfolder.Failed, Reason: "the prompt cannot fit"}))
	for _, place := range []int{0, 2, 3, 4, 6} {
		g := Group(place)
		if edit != nil {
			edit(&g)
		}
		testenv.Must(t, run.Add(g, Task(place)))
	}
	for run.Progress().Pending >= m.GroupsPerBatch {
		_, err := run.Commit(map[string]any{"seconds": 1.5})
		testenv.Must(t, err)
	}
	testenv.Must(t, run.Close())
}

// Batches returns the groups of each batch in the run folder dir.
func Batches(t testing.TB, dir string) [][]trajectory.Group {
	t.Helper()
	folder, err := runfolder.Inspect(dir)
	testenv.Must(t, err)
	numbers, err := folder.Batches()
	testenv.Must(t, err)
	batches := make([][]trajectory.Group, len(numbers))
	for i, n := range numbers {
		for item, err := range folder.Items(n) {
			testenv.Must(t, err)
			batches[i] = append(batches[i], item.Group)
		}
	}
	return batches
}

// Groups returns those of [Batches] in one list.
func Groups(t testing.TB, dir string) []trajectory.Group {
	t.Helper()
	return slices.Concat(Batches(t, dir)...)
}

// Snapshot returns the content of each file under dir, by relative path.
func Snapshot(t testing.TB, dir string) map[string]string {
	t.Helper()
	files := map[string]string{}
	err := fs.WalkDir(os.DirFS(dir), ".", func(name string, e fs.DirEntry, err error) error {
		if err != nil || e.IsDir() {
			return err
		}
		data, err := os.ReadFile(filepath.Join(dir, name))
		files[name] = string(data)
		return err
	})
	testenv.Must(t, err)
	return files
}
