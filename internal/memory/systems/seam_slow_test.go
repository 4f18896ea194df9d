//go:build slow

package systems_test

import (
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/memroll/memroll/internal/app/eval"
	"github.com/memroll/memroll/internal/testkit/scripted"
	"github.com/memroll/memroll/internal/testkit/simvllm"
	"github.com/memroll/memroll/internal/testkit/testenv"
)

// withRecent builds rollout with package recent as one more line of the table.
func withRecent(t *testing.T) (program string) {
	root, dir := testenv.Root(t), t.TempDir()
	table := filepath.Join(root, "internal", "memory", "systems", "settings.go")
	source, err := os.ReadFile(table)
	if err != nil {
		t.Fatal(err)
	}
	edited := strings.NewReplacer(
		"import (\n", "import (\n\"github.com/memroll/memroll/internal/memory/factory/recent\"\n",
		"type Table struct {\n", "type Table struct {\nRecent recent.Settings `yaml:\"recent\"`\n",
	).Replace(string(source))
	overlay, _ := json.Marshal(map[string]any{"Replace": map[string]string{table: filepath.Join(dir, "settings.go")}})
	for name, content := range map[string][]byte{"settings.go": []byte(edited), "overlay.json": overlay} {
		if err := os.WriteFile(filepath.Join(dir, name), content, 0o666); err != nil {
			t.Fatal(err)
		}
	}
	program = filepath.Join(dir, "rollout")
	build := exec.CommandContext(t.Context(), "go", "build", "-overlay", filepath.Join(dir, "overlay.json"), "-o", program, "./cmd/rollout")
	build.Dir = root
	if out, err := build.CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
	return program
}

func TestASystemThatIsAddedByOneLineIsEvaluated(t *testing.T) {
	b, program, out := newBench(t, simvllm.Options{}), withRecent(t), t.TempDir()
	tasks := scripted.Tasks(t, 0, 1)
	evaluate := func(keep string) (s eval.Summary, err error) {
		printed, err := exec.CommandContext(t.Context(), program, "eval", "--json", "--out", out, "--tasks", tasks,
			"--system", "recent,recent+source,rag", "--set", "systems.recent.keep="+keep,
			"--policy", b.config.Policy.URLs[0], "--tokenizer", b.config.Policy.Tokenizer).Output()
		if err == nil {
			err = json.Unmarshal(printed, &s)
		}
		return s, err
	}
	// Each of the task's two questions has its answer in one of the first two of three documents.
	for _, tc := range []struct {
		keep   string
		em     float64
		reused int // only those of rag, which the setting does not concern
	}{{"3", 1, 0}, {"1", 0, 2}} {
		s, err := evaluate(tc.keep)
		if err != nil {
			t.Fatal(err)
		}
		got := s.Systems["recent"]
		if *got.EM != tc.em || s.Reused != tc.reused || got.Cost.AnsweringCallsPerQuestion != 1 || len(s.Systems) != 3 {
			t.Errorf("with keep=%s, %d answers were reused and recent has %+v", tc.keep, s.Reused, got)
		}
	}
	if _, err := evaluate("0"); err == nil {
		t.Error("the setting's bound was not kept")
	}
}
