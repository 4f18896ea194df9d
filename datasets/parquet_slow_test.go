//go:build slow

package datasets

import (
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/memroll/memroll/internal/testkit/testenv"
)

func TestAPageOfLongContexts(t *testing.T) {
	path := filepath.Join(t.TempDir(), "train.parquet")
	out, err := exec.Command(testenv.Python(t), "-c", `
import sys, pyarrow as pa, pyarrow.parquet as pq
rows = [
    {"context": f"{i} " + "x" * 100_000, "prompt": [{"role": "user", "content": "Which?"}], "reward_model": {"ground_truth": [str(i)]}}
    for i in range(1000)
]
pq.write_table(pa.Table.from_pylist(rows), sys.argv[1], compression="none")`, path).CombinedOutput()
	if err != nil {
		t.Fatalf("%v: %s", err, out)
	}
	if _, tasks := load(t, path, Options{Limit: 2}); tasks[1].Questions[0].Answers[0] != "1" || len(tasks[1].Documents[0].Text) != 100_002 {
		t.Errorf("got the questions %+v", tasks[1].Questions)
	}
}
