//go:build slow

package reward

// For the test that reads LoCoMo, which lies outside as datasets imports this package.
var (
	LocomoWords    = locomoWords
	Stem           = stem
	DoubleSuffixes = doubleSuffixes
	LastSuffixes   = lastSuffixes
	IrregularStems = irregularStems
)
