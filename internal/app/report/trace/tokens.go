package trace

import (
	"errors"

	"github.com/memroll/memroll/scratchpad"
	"github.com/memroll/memroll/task"
)

var errNoTokenizer = errors.New("the run's tokenizer is not on this machine; give it with --tokenizer")

// Note returns as much of a note or a query as the run kept within that many tokens.
func (r *Run) Note(written string, tokens int) (string, error) {
	if r.tokenizer == nil {
		return "", errNoTokenizer
	}
	pad := scratchpad.New(r.tokenizer, tokens)
	pad.Write(written)
	return pad.Text(), nil
}

// Coverage returns, for each of t's chunks, the positions of the documents that it showed.
func (r *Run) Coverage(t task.Task) ([][]int, error) {
	if r.chunker == nil {
		return nil, errNoTokenizer
	}
	prepared, err := r.chunker.Prepare(t.View())
	if err != nil {
		return nil, err
	}
	return prepared.Coverage(), nil
}
