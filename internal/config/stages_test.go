package config_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/memroll/memroll/internal/config"
)

const twoStages = "files=a.jsonl,b c.jsonl,until_batch=20; documents=50,until_reward=0"

func TestSpellingsOfStages(t *testing.T) {
	for _, text := range []string{
		"train.stages: " + twoStages,
		`train.stages: 'files=[a.jsonl, "b c.jsonl"] until_batch = 20,; until_reward=0.0, documents=50;'`,
		"train:\n  stages:\n    - files: [a.jsonl, b c.jsonl]\n      until_batch: 20\n    - {documents: 50, until_reward: 0}",
	} {
		c, err := load(t, text)
		must(t, err)
		saved, err := c.YAML()
		must(t, err)
		again, err := config.Parse("saved", saved)
		must(t, err)
		if got := valueOf(c, "train.stages"); got != twoStages || valueOf(again, "train.stages") != twoStages {
			t.Errorf("%q gives %s, and is saved as %s", text, got, valueOf(again, "train.stages"))
		}
	}
}

func TestMistakesInStagesAreNamed(t *testing.T) {
	for text, want := range map[string]string{
		"train.stages:\n  - until_batch: 2\n  - document: 50": `c.yaml:3: unknown setting "train.stages.2.document"; did you mean train.stages.2.documents?`,
		"train.stages:\n  - until_batch: 0":                   `c.yaml:2: train.stages.1.until_batch is "0"; it must be at least 1`,
		"train.stages:\n  documents: 50":                      "c.yaml:1: train.stages takes a list",
		"train.stages: easy.jsonl":                            `train.stages.1 is "easy.jsonl"; write it as key=value`,
		"train.stages: files=a,files=b":                       "train.stages.1.files is given twice",
		"train.stages: files=,until_batch=2":                  "train.stages.1.files has no value",
		"train.stages: until_reward=60%":                      "it must be a number",
	} {
		if _, err := load(t, text); !strings.Contains(fmt.Sprint(err), want) || strings.Count(err.Error(), "c.yaml") != 1 {
			t.Errorf("%q: got %v, want %q", text, err, want)
		}
	}
}

func TestAStagesFilesAreFoundAsOtherPathsAre(t *testing.T) {
	t.Setenv("HOME", "/home/ada")
	project := t.TempDir()
	must(t, os.WriteFile(filepath.Join(project, "a.jsonl"), nil, 0o666))
	c, err := load(t, "relative_to: "+project+"\ntrain.stages:\n  - {files: a.jsonl, eval_files: ~/b.jsonl}")
	must(t, err)
	if got := valueOf(c, "train.stages"); got != "files="+project+"/a.jsonl,eval_files=/home/ada/b.jsonl" {
		t.Error(got)
	}
}
