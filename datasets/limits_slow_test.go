//go:build slow

package datasets

import "testing"

func TestTheLargestBombsAreRefusedEarly(t *testing.T) {
	refusesBomb(t, `{"id":"`, "a", "f:1: the record is larger than 128 MiB")
	refusesBomb(t, `{"a":[`, "[0,0,0,0,0,0,0,0,0,0,0,0,0,0,0],", "f:1: the record has more than 8000000 values")
}
