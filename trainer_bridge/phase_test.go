package trainer_bridge_test

import (
	"io"
	"os"
	"strings"
	"testing"

	"github.com/memroll/memroll/internal/runfolder/runtest"
	"github.com/memroll/memroll/trainer_bridge"
	"github.com/memroll/memroll/trajectory"
)

// answered returns a group whose second steps an answerer wrote.
func answered() (trajectory.Group, trainer_bridge.Metadata) {
	g, metadata := runtest.Group(0), runtest.Metadata()
	metadata.Phase, metadata.Answerer = "read", "second"
	for i := range g.Members {
		m := &g.Members[i]
		m.Details, m.StepAdvantages = &trajectory.Details{Score: m.Reward}, []float64{m.Advantage, 0}
		m.Steps[1].ByAnswerer, m.Steps[1].CompletionIDs, m.Steps[1].Logprobs = true, nil, nil
	}
	return g, metadata
}

func TestFormat2Opens(t *testing.T) {
	const path = "testdata/format2.arrow"
	g, metadata := answered()
	if _, err := os.Stat(path); err != nil && *update {
		must(t, os.WriteFile(path, write(t, metadata, g), 0o666))
	}
	file, err := os.ReadFile(path)
	must(t, err)
	wantGroups(t, file, g)
	r, err := open(file)
	must(t, err)
	if r.Metadata() != metadata {
		t.Errorf("metadata %+v", r.Metadata())
	}
}

func TestAStepWithNoLossCannotPassForOneWithLoss(t *testing.T) {
	for want, spoil := range map[string]func(*trajectory.Trajectory){
		"only the phase read carries loss": func(m *trajectory.Trajectory) { m.StepAdvantages = nil },
		"though the answerer wrote it": func(m *trajectory.Trajectory) {
			m.Steps[1].CompletionIDs, m.Steps[1].Logprobs = []int32{1}, []float32{0}
		},
		"whether an answerer wrote it": func(m *trajectory.Trajectory) { m.Steps[0].ByAnswerer = true },
	} {
		g, metadata := answered()
		spoil(&g.Members[0])
		w, err := trainer_bridge.NewWriter(io.Discard, metadata)
		must(t, err)
		if err := w.Write(g); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}
