package report

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/memroll/memroll/internal/runfolder"
)

func TestEveryCurveMarksWhereAStageBegins(t *testing.T) {
	root := t.TempDir()
	staged, plain := trained(t, filepath.Join(root, "staged")), trained(t, filepath.Join(root, "plain"))
	for _, name := range []string{runfolder.StagesFile, runfolder.StageEvalFile} {
		writeFile(t, filepath.Join(staged, name), string(must(os.ReadFile("../../runfolder/testdata/stages1/"+name))))
	}
	w := report(t, Options{Dirs: []string{staged}})
	for _, title := range []string{"Held-out reward", rewards.Title, operations.Title} {
		if got := fmt.Sprint(w.chart(title).Stages); got != "[{{stage 2 -1} 1}]" {
			t.Errorf("%s: %s", title, got)
		}
	}
	mentions(t, []string{fmt.Sprint(w.Tabs[0].Sections)},
		"1 1 to 1 until held-out reward 0.5 or batch 20 0.750 at version 0]", "2 2 to 2 until batch 40 ]", "3 none until the run ends", "{{stage 1 0} [[0 0.75 ")

	w = report(t, Options{Dirs: []string{plain, staged}})
	if got := fmt.Sprint(w.chart(rewards.Title).Stages); got != "[{{stage 2 1} 1}]" {
		t.Errorf("beside a run with none, it lacks its run's colour: %s", got)
	}
}
