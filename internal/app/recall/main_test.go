package main

import (
	"math"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/memroll/memroll/internal/config"
)

func TestRecallIsTheMeanShareOfEachQuestionsEvidence(t *testing.T) {
	const documents = `"documents": [{"id": "a", "text": "apple"}, {"id": "b", "text": "birch"}]`
	c := config.Default()
	c.Tasks.Files, c.Systems.TopK, c.Systems.RAG.DenseTopK = []string{filepath.Join(t.TempDir(), "t.jsonl")}, 1, 1
	if err := os.WriteFile(c.Tasks.Files[0], []byte(
		`{"id": "1", `+documents+`, "questions": [{"id": "q", "text": "apple", "answers": ["x"], "evidence": ["a", "b"]}, {"id": "r", "text": "apple", "answers": ["x"]}]}
{"id": "2", `+documents+`, "questions": [{"id": "q", "text": "birch", "answers": ["x"], "evidence": ["b"]}]}`), 0o600); err != nil {
		t.Fatal(err)
	}
	var out strings.Builder
	if err := run(t.Context(), c, &out); err != nil || !strings.Contains(out.String(), "| t.jsonl | 2 | rag | 1 | 75.0 ± 25.0 | 50.0 | 5 |") {
		t.Errorf("%v\n%s", err, &out)
	}
	// Residuals of -0.5 and 0.5 give sqrt(0.5 * 2) / 4.
	if _, got := pool([]sum{{questions: 1}, {questions: 3, recall: 2}}); math.Abs(got-0.25) > 1e-12 {
		t.Errorf("the standard error of unequal tasks is %v, want 0.25", got)
	}
}
