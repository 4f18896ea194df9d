//go:build slow

package memforest

func init() { randomForests, factCounts = 24, append(factCounts, 10000) }
