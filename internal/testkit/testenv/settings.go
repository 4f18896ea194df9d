package testenv

import (
	"strings"
	"testing"
)

// Set applies settings of the form key=value to a configuration.
func Set(t testing.TB, c interface{ Set(key, value string) error }, settings ...string) {
	t.Helper()
	for _, s := range settings {
		key, value, _ := strings.Cut(s, "=")
		if err := c.Set(key, value); err != nil {
			t.Fatal(err)
		}
	}
}
