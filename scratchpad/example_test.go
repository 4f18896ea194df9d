package scratchpad_test

import (
	"fmt"

	"github.com/memroll/memroll/scratchpad"
)

// letters makes each byte a token.
type letters struct{}

func (letters) Count(text string) int { return len(text) }

func (letters) Ends(text string) (ends []int) {
	for i := range len(text) {
		ends = append(ends, i+1)
	}
	return ends
}

func Example() {
	pad := scratchpad.New(letters{}, 9)
	pad.Write("Ada lives in Lima.")
	fmt.Println(pad.Text())
	// Output: Ada lives
}
