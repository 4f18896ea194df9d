package eval

import (
	"fmt"
	"strings"
)

// Text returns the tables, and a last line that counts the answers in dir.
func (s Summary) Text(dir string) string {
	var b strings.Builder
	_ = s.Print(&b) // a builder never fails
	var scored, failed int
	for _, r := range s.Systems {
		scored += r.Scored
		failed += r.Failed
	}
	return fmt.Sprintf("%s%s: %d answers scored, %d failed; %d were on record already", &b, dir, scored, failed, s.Reused)
}
