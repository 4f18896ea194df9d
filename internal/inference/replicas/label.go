package replicas

import (
	"crypto/rand"
	"strings"
)

const (
	restoredPrefix = "restored-by-memroll-"
	loadingPrefix  = "memroll-loading"
)

// Label returns what a server's label says of its weights: "" for those that
// it was started with, whether untouched or put back.
func Label(label string) string {
	if label == "default" || label == "restored" || strings.HasPrefix(label, restoredPrefix) {
		return ""
	}
	return label
}

// RestoredLabel returns a label for starting weights that were put back. It is
// new each time, so that a client which missed the other weights sees a change.
func RestoredLabel() string { return restoredPrefix + strings.ToLower(rand.Text()[:6]) }

// LoadingLabel returns a label for a server whose weights are being replaced.
// It is new each time, so that two processes can tell whose load is under way.
func LoadingLabel() string { return loadingPrefix + "-" + strings.ToLower(rand.Text()[:6]) }

// IsLoading reports whether a server with this label holds nothing usable.
func IsLoading(label string) bool { return strings.HasPrefix(label, loadingPrefix) }
