package fleet

import (
	"strings"
	"testing"

	"github.com/memroll/memroll/internal/platform/release"
)

func TestAWorkerOfAnotherCommitIsRefusedIfBothAreKnown(t *testing.T) {
	for commits, refused := range map[[2]string]bool{{"aaa", "bbb"}: true, {"aaa", "aaa"}: false, {"", "bbb"}: false, {"aaa", ""}: false} {
		why := mismatch(buildInfo{Release: release.Name, Commit: commits[0], Name: "node-7"}, commits[1])
		if refused && !strings.Contains(why, "node-7 is built from commit aaa and the coordinator from bbb") || !refused && why != "" {
			t.Errorf("%q: %q", commits, why)
		}
	}
}
