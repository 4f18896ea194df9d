package runfolder_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/memroll/memroll/internal/platform/fault"
	"github.com/memroll/memroll/internal/runfolder"
	"github.com/memroll/memroll/internal/runfolder/runtest"
	"github.com/memroll/memroll/internal/testkit/testenv"
)

func TestStagesOfFormat1ResumeAndOthersAreRefused(t *testing.T) {
	stored, err := os.ReadFile("testdata/stages1/" + runfolder.StagesFile)
	testenv.Must(t, err)
	m := runtest.Manifest()
	m.Stages = runfolder.Stages{
		{Tasks: "10 tasks, 1111111111111111", UntilBatch: 20, UntilReward: new(0.5)},
		{Tasks: "10 tasks, 2222222222222222", UntilBatch: 40},
		{Tasks: "10 tasks, 3333333333333333"},
	}
	dir := t.TempDir()
	runtest.Write(t, dir, m, nil)
	path := filepath.Join(dir, runfolder.StagesFile)
	resume := func(text string) error {
		testenv.Must(t, os.WriteFile(path, []byte(text), 0o666))
		run, err := runfolder.Open(dir, m)
		if err != nil {
			return err
		}
		return run.Close()
	}
	testenv.Must(t, resume(string(stored)))
	if after, _ := os.ReadFile(path); string(after) != string(stored) {
		t.Errorf("a resume leaves\n%s", after)
	}
	for want, edit := range map[string][2]string{
		"format 2 is newer":                   {`"format": 1`, `"format": 2`},
		"stage 2 does not follow on":          {`"end"`, `"other"`},
		"its stages must begin at place 0":    {`"place": 0`, `"place": 1`},
		"stage 1 ran until held-out reward 1": {`"until_reward": 0.5`, `"until_reward": 1`},
	} {
		if err := resume(strings.Replace(string(stored), edit[0], edit[1], 1)); !fault.IsInput(err) || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}
