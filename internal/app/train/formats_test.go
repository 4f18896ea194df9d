package train_test

import (
	"os"
	"reflect"
	"strings"
	"testing"

	"github.com/memroll/memroll/internal/platform/fault"
	"github.com/memroll/memroll/internal/runfolder"
	"github.com/memroll/memroll/internal/testkit/simvllm"
)

// The trainer's tests read the same control.json.
func TestHeldOutScoresOfFormat1DecideWhatTheTrainerKeeps(t *testing.T) {
	t.Parallel()
	w := newWorld(t, simvllm.Options{}, "train.batches=2", "train.placement=colocated")
	w.run()
	scores, err := os.ReadFile("testdata/format1/" + runfolder.EvalFile)
	if err != nil {
		t.Fatal(err)
	}
	write := func(text string) {
		if err := os.WriteFile(w.path(runfolder.EvalFile), []byte(text), 0o666); err != nil {
			t.Fatal(err)
		}
	}
	write(string(scores))
	w.set("train.batches=3")
	w.run()
	if want := (&world{dir: "testdata/format1"}).control(); !reflect.DeepEqual(w.control(), want) {
		t.Errorf("the trainer is told %+v, want %+v", w.control(), want)
	}

	write(strings.Replace(string(scores), `"format":1`, `"format":2`, 1))
	w.set("train.batches=4")
	if _, err := w.try(t.Context()); !fault.IsInput(err) || !strings.Contains(err.Error(), "eval.jsonl:1 has format 2") {
		t.Error(err)
	}
}

func TestTheTrainersStatusOfFormat1Reads(t *testing.T) {
	s, err := runfolder.ReadTrainerStatus("../../../trainer/tests/train/testdata/format1/run")
	if want := (runfolder.TrainerStatus{Format: 1, State: "done", Version: 2, Beat: 4}); s != want || err != nil {
		t.Errorf("%+v, %v", s, err)
	}
}
