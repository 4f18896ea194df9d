package env_test

import (
	"context"
	"fmt"
	"log"
	"unicode/utf8"

	"github.com/memroll/memroll/env"
	"github.com/memroll/memroll/task"
)

// characters is a tokenizer with a token for each character, and no special ones.
type characters struct{}

func (characters) Count(text string) int { return utf8.RuneCountInString(text) }

func (characters) Ends(text string) (ends []int) {
	for i, r := range text {
		ends = append(ends, i+utf8.RuneLen(r))
	}
	return ends
}

func (characters) Encode(dst []int32, text string, _ [][2]int) []int32 {
	return append(dst, []rune(text)...)
}

func (characters) EncodePrefix(text string, _ [][2]int) ([]int32, int) {
	return []rune(text), len(text)
}

// byteCounts is an embedder that counts each byte.
type byteCounts struct{}

func (byteCounts) Embed(_ context.Context, texts []string) ([][]float32, error) {
	vectors := make([][]float32, len(texts))
	for i, text := range texts {
		vectors[i] = make([]float32, 256)
		for _, b := range []byte(text) {
			vectors[i][b]++
		}
	}
	return vectors, nil
}

func Example() {
	e, err := env.New(env.DefaultConfig(), env.Parts{Tokenizer: characters{}, Embedder: byteCounts{}})
	if err != nil {
		log.Fatal(err)
	}
	prepared, err := e.Prepare(task.View{
		Passages:  []task.Passage{{Text: "Ada moved to Lima."}},
		Questions: []string{"Where does Ada live?"},
	})
	if err != nil {
		log.Fatal(err)
	}
	completions := []string{
		"<create_memory>Ada lives in Lima.</create_memory>",
		"<read_memory>Ada</read_memory>",
		"<answer>Lima</answer>",
	}
	for ep := prepared.Reset(); !ep.Done(); completions = completions[1:] {
		o, err := ep.Observe(context.Background()) // a policy would be sent o.AppendIDs(nil)
		if err != nil {
			log.Fatal(err)
		}
		r, err := ep.Step(completions[0])
		if err != nil {
			log.Fatal(err)
		}
		fmt.Printf("%s: %d shown, answer %q\n", o.Phase, len(o.Retrieved), r.Answer)
	}
	// Output:
	// read: 0 shown, answer ""
	// answer: 0 shown, answer ""
	// answer: 1 shown, answer "Lima"
}
