package env

import (
	"slices"
	"strings"

	"github.com/memroll/memroll/task"
)

// Coverage returns, for each chunk that [Env.Prepare] cuts from v, the positions
// of the passages of which it shows any part, their headings included.
func (e *Env) Coverage(v task.View) ([][]int, error) {
	const separator = "\n\n"
	together := e.config.ChunkDocuments
	if together == 0 {
		together = max(len(v.Passages), 1)
	}
	var covered [][]int
	first := 0
	for run := range slices.Chunk(v.Passages, together) {
		documents, starts, at := make([]string, len(run)), make([]int, len(run)), 0
		for i, p := range run {
			var err error
			if documents[i], err = e.templates.render("document", document{Number: first + i + 1, Passage: p}); err != nil {
				return nil, err
			}
			starts[i], at = at, at+len(documents[i])+len(separator)
		}
		for _, span := range e.spans(strings.Join(documents, separator)) {
			var shown []int
			for i, start := range starts {
				if start < span[1] && span[0] < start+len(documents[i]) {
					shown = append(shown, first+i)
				}
			}
			covered = append(covered, shown)
		}
		first += len(run)
	}
	return covered, nil
}

// spans returns the byte range of each chunk that [Env.Cut] makes of text.
func (e *Env) spans(text string) (spans [][2]int) {
	size, overlap := e.config.ChunkTokens, e.config.ChunkOverlap
	edges := append([]int{0}, e.tokenizer.Ends(text)...)
	edge := func(tokens int) int { return edges[min(max(tokens, 0), len(edges)-1)] }
	for first := 0; first < len(edges)-1; first += size {
		if edge(first) < edge(first+size) {
			spans = append(spans, [2]int{edge(first - overlap), edge(first + size + overlap)})
		}
	}
	return spans
}
