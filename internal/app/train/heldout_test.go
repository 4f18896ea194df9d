package train_test

import (
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/memroll/memroll/internal/config"
	"github.com/memroll/memroll/internal/data/tasklist"
	"github.com/memroll/memroll/internal/platform/fault"
	"github.com/memroll/memroll/internal/runfolder"
	"github.com/memroll/memroll/internal/testkit/scripted"
	"github.com/memroll/memroll/internal/testkit/simvllm"
	"github.com/memroll/memroll/internal/testkit/testenv/simtest"
)

func TestARunInheritsTheTasksOfItsStartingModel(t *testing.T) {
	t.Parallel()
	w := newWorld(t, simvllm.Options{}, "train.batches=1")
	w.Trainer.Model = t.TempDir()
	files := config.Default().Tasks
	files.Files = []string{scripted.Tasks(t, 90, 93)}
	earlier, err := tasklist.Open(files, 0)
	if err != nil {
		t.Fatal(err)
	}
	defer earlier.Close()
	record, _ := tasklist.Trained(w.Trainer.Model, earlier)
	if err := os.WriteFile(filepath.Join(w.Trainer.Model, tasklist.TrainedFile), record, 0o666); err != nil {
		t.Fatal(err)
	}

	w.Eval.Files = files.Files
	if _, err := w.try(t.Context()); !fault.IsInput(err) || !strings.Contains(err.Error(), "the starting model") {
		t.Errorf("got %v", err)
	}
	w.Eval.Files = []string{scripted.Tasks(t, 93, 95)}
	w.run()
	var seen tasklist.Seen
	if err := seen.AddTrained(w.path(tasklist.TrainedFile)); err != nil || seen.DisjointAll(earlier) == nil {
		t.Errorf("the run's record lacks the earlier tasks: %v", err)
	}
}

func TestHeldOutTasksHaveAScoreAndTermsBesideTheirReward(t *testing.T) {
	t.Parallel()
	server := simtest.InMemory(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		if text := string(body); strings.Contains(text, `"task_id":"t90"`) || strings.Contains(text, `"member":1`) {
			fmt.Fprint(w, `{"flat": 2, "rare": 1}`)
		} else {
			fmt.Fprint(w, `{"flat": 2}`)
		}
	}))
	w := newWorld(t, simvllm.Options{Policy: scripted.Retriever}, "train.batches=1", "reward.url="+server)
	w.Eval.Files = []string{scripted.Tasks(t, 90, 92)}
	w.run()
	lines, err := os.ReadFile(w.path(runfolder.EvalFile))
	if want := `"reward":2.5,"standard_error":0.5,"score":1,"terms":{"flat":2,"rare":0.5}`; strings.Count(string(lines), want) != 2 {
		t.Errorf("want %s twice in %s, %v", want, lines, err)
	}
}
