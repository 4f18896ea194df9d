//go:build slow

package datasets

import "testing"

func TestNoLabelOfTheRealSamplesReachesAPrompt(t *testing.T) {
	for _, file := range conversationSamples(t) {
		wantNoLabels(t, file)
	}
}
