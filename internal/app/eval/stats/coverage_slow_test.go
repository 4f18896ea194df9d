//go:build slow

package stats_test

import "testing"

func TestIntervalsCoverClosely(t *testing.T) { checkCoverage(t, 4000) }
