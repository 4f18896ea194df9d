package reward

import (
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"
)

// Unnamed is the name under which a function's plain number is stored.
const Unnamed = "function"

// The limits on what a function returns.
const (
	// Each name becomes a curve, and a key in every line of metrics.
	MaxNames      = 64
	maxNameLength = 64
	// maxValue keeps a gradient's square within the 32 bits that trainers compute in.
	maxValue = 1e12
)

// CheckFunction says why the named numbers that a user's function returned
// cannot be a reward, if they cannot. Its error reads on from "returned".
func (s Settings) CheckFunction(values map[string]float64) error {
	if len(values) > MaxNames {
		return fmt.Errorf("more than %d names; add some of them up", MaxNames)
	}
	builtIn, _ := s.Terms.byName() // AddTerms reports bad weights
	for _, name := range slices.Sorted(maps.Keys(values)) {
		switch {
		case !validName(name):
			return fmt.Errorf("the name %.80q; a name must have 1 to %d printable characters, and no space at either end", name, maxNameLength)
		case builtIn[name] != 0:
			return fmt.Errorf("the name %q, which reward.terms has too; rename it, or switch that term off", name)
		case !(math.Abs(values[name]) <= maxValue):
			return fmt.Errorf("%v as %q, which cannot be trained on; keep it within ±%v", values[name], name, maxValue)
		}
	}
	return nil
}

func validName(name string) bool {
	hidden := func(r rune) bool { return !unicode.IsPrint(r) || r == utf8.RuneError }
	return name != "" && name == strings.TrimSpace(name) && utf8.RuneCountInString(name) <= maxNameLength && !strings.ContainsFunc(name, hidden)
}

// total sorts, so that the same numbers give the same bits under any names and in any order.
func total(values map[string]float64) float64 {
	sum := 0.0
	for _, value := range slices.Sorted(maps.Values(values)) {
		sum += value
	}
	return sum
}
