package audit_test

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/memroll/memroll/internal/app/audit"
	"github.com/memroll/memroll/internal/data/tasklist"
	"github.com/memroll/memroll/internal/runfolder/runtest"
	"github.com/memroll/memroll/internal/testkit/testenv"
	"github.com/memroll/memroll/trajectory"
)

// spellIDs is a tokenizer with the given hash.
type spellIDs string

func (s spellIDs) Hash() string            { return string(s) }
func (spellIDs) Decode(ids []int32) string { return fmt.Sprint(ids) }

func export(t *testing.T, dir string, o audit.ExportOptions) (string, error) {
	t.Helper()
	o.Out = filepath.Join(t.TempDir(), "export")
	if _, err := audit.Export(t.Context(), dir, o); err != nil {
		equal(t, "files left by a failed export", runtest.Snapshot(t, filepath.Dir(o.Out)), map[string]string{})
		return "", err
	}
	return o.Out, nil
}

func exportText(t *testing.T, dir string, o audit.ExportOptions) string {
	t.Helper()
	path, err := export(t, dir, o)
	must(t, err)
	text, err := os.ReadFile(path)
	must(t, err)
	return string(text)
}

func TestSFTLines(t *testing.T) {
	const start = `{"format":1,"task_id":"t0","group_id":"g0","member":0,"step":0,"reward":1,"tokenizer_hash":"sha256:0000","prompt_ids":[1,2,3,100],`
	questions, _ := tasklist.Digests(runtest.Task(0))
	end := `"completion":"<create_memory>Ada: Lima</create_memory><delete_memory>7</delete_memory>",` +
		`"trained_on":{"id":"t0","questions":["` + strings.Join(questions, `","`) + `"]}}` + "\n"
	dir := newRun(t, nil)
	text := exportText(t, dir, audit.ExportOptions{Format: "sft", Tokenizer: spellIDs("sha256:0000")})
	equal(t, "line", firstLine(text), start+`"completion_ids":[100,9],"prompt":"[1 2 3 100]",`+end)

	text = exportText(t, dir, audit.ExportOptions{Format: "sft", MinReward: new(0.0)})
	equal(t, "cut and whole steps of member 3", []int{strings.Count(text, `"member":3,"step":0`), strings.Count(text, `"member":3,"step":1`)}, []int{0, 4})

	chat, m := t.TempDir(), runtest.Manifest()
	m.Metadata.API, m.Metadata.LogprobMode = "chat", "none"
	runtest.Write(t, chat, m, everyStep(func(s *trajectory.Step) { s.CompletionIDs, s.Logprobs = nil, nil }))
	equal(t, "a chat teacher's line", firstLine(exportText(t, chat, audit.ExportOptions{Format: "sft"})), start+end)
}

func everyStep(edit func(*trajectory.Step)) func(*trajectory.Group) {
	return func(g *trajectory.Group) {
		for _, member := range g.Members {
			for i := range member.Steps {
				edit(&member.Steps[i])
			}
		}
	}
}

func TestExportsThatWouldMisleadAreRefused(t *testing.T) {
	dir := newRun(t, everyStep(func(s *trajectory.Step) { s.FinishReason = trajectory.FinishLength }))
	_, err := export(t, dir, audit.ExportOptions{Format: "sft"})
	wantError(t, err, "was cut off at its token budget")
	_, err = export(t, dir, audit.ExportOptions{Format: "jsonl", Tokenizer: spellIDs("sha256:1111")})
	wantError(t, err, "another vocabulary")
	change(t, dir, "batches/000002.arrow", func(s string) string { return s[:100] })
	_, err = export(t, dir, audit.ExportOptions{Format: "parquet"})
	wantError(t, err, "000002.arrow: the file is cut short")
	must(t, os.Remove(filepath.Join(dir, "batches/000001.arrow")))
	_, err = export(t, dir, audit.ExportOptions{Format: "jsonl"})
	wantError(t, err, "000001.arrow is missing")
}

func TestBatchesWithAndWithoutTheOverflowedColumnMakeOneParquetFile(t *testing.T) {
	dir := newRun(t, nil)
	older, err := os.ReadFile("../../runfolder/testdata/format1/batches/000001.arrow")
	must(t, err)
	change(t, dir, "batches/000001.arrow", func(string) string { return string(older) })
	_, err = export(t, dir, audit.ExportOptions{Format: "parquet"})
	must(t, err)
}

func TestPyarrowFindsTheBatchesInBothExports(t *testing.T) {
	python := testenv.Python(t)
	// The members that are kept are not neighbours, and do not start their group.
	dir := newRun(t, func(g *trajectory.Group) { g.Members[0].Reward, g.Members[1].Reward, g.Members[3].Reward = 0, 0.5, 1 })
	args := []string{"-c", `
import glob, json, sys
import pyarrow as pa, pyarrow.parquet as pq
run, jsonl, parquet = sys.argv[1:]
tables = [pa.ipc.open_file(p).read_all() for p in sorted(glob.glob(run + "/batches/*.arrow"))]
want = [row | {"batch": n, "prompt": str(row["prompt_ids"]).replace(",", "")}
        for n, table in enumerate(tables, 1) for row in table.to_pylist() if row["reward"] >= 0.5]
assert len(want) == 16
table = pq.read_table(parquet)
table.validate(full=True)
assert table.to_pylist() == want, table.to_pylist()
assert table.schema.metadata == tables[0].schema.metadata, table.schema.metadata
lines = [json.loads(line) for line in open(jsonl, encoding="utf-8")]
assert lines == [row | {"format": 1, "tokenizer_hash": "sha256:0000"} for row in want], lines
`, dir}
	for _, format := range []string{"jsonl", "parquet"} {
		path, err := export(t, dir, audit.ExportOptions{Format: format, MinReward: new(0.5), Tokenizer: spellIDs("sha256:0000")})
		must(t, err)
		args = append(args, path)
	}
	if out, err := exec.Command(python, args...).CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
}

func TestJSONLKeepsItsOrderOfKeys(t *testing.T) {
	equal(t, "line", firstLine(exportText(t, newRun(t, nil), audit.ExportOptions{})),
		`{"format":1,"task_id":"t0","group_id":"g0","member":0,"step":0,"reward":1,"tokenizer_hash":"sha256:0000","prompt_ids":[1,2,3,100],`+
			`"completion_ids":[100,9],"completion":"<create_memory>Ada: Lima</create_memory><delete_memory>7</delete_memory>","batch":1,"place":0,`+
			`"phase":"read","chunk":0,"question_id":null,"prediction":null,"finish_reason":"stop","advantage":0.75,"policy_version":0,"seed":0,`+
			`"max_tokens":64,"prefix_id":0,"shared_prefix_len":3,"store_size":1,"overflowed":false,"actions":[`+
			`{"op":"create","id":1,"text":"Ada: Lima","outcome":"applied"},{"op":"delete","id":7,"text":"","outcome":"unknown_id"}],`+
			`"retrieved":[],"logprobs":[-0.5,0]}`+"\n")
}

func TestExportsOfARunWithATermAndACredit(t *testing.T) {
	dir, m := t.TempDir(), runtest.Manifest()
	m.Metadata.Terms, m.Metadata.Credit = "bonus=1", "own"
	runtest.Write(t, dir, m, func(g *trajectory.Group) {
		g.Members[0].StepAdvantages = []float64{7, 8}
		g.Members[2].Reward, g.Members[2].Details = 1, &trajectory.Details{Terms: map[string]float64{"bonus": 1}}
	})
	count := func(o audit.ExportOptions, text string) int { return strings.Count(exportText(t, dir, o), text) }
	equal(t, "second steps with their own advantage", count(audit.ExportOptions{}, `"advantage":8,`), 4)
	equal(t, "details", count(audit.ExportOptions{}, `"details":"{\"score\":0,\"terms\":{\"bonus\":1},\"advantage\":-0.25}"`), 4)
	equal(t, "wrong answers to imitate", count(audit.ExportOptions{Format: "sft"}, "Oslo"), 0)
	equal(t, "those asked for", count(audit.ExportOptions{Format: "sft", MinReward: new(1.0)}, "Oslo"), 4)
}

func TestAChargeOnEveryTrajectoryLeavesTheBestRightOneToImitate(t *testing.T) {
	dir, m := t.TempDir(), runtest.Manifest()
	m.Metadata.Terms = "tokens=1"
	runtest.Write(t, dir, m, func(g *trajectory.Group) {
		for i, score := range []float64{1, 1, 0, 0} {
			charge := -0.25 / float64(i+1)
			g.Members[i].Reward, g.Members[i].Details = score+charge, &trajectory.Details{Score: score, Terms: map[string]float64{"tokens": charge}}
		}
	})
	text := exportText(t, dir, audit.ExportOptions{Format: "sft"})
	equal(t, "lines, and those of member 1", []int{strings.Count(text, "\n"), strings.Count(text, `"member":1,`)}, []int{8, 8})
}
