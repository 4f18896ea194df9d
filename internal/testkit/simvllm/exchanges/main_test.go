package main

import (
	"encoding/json"
	"strings"
	"testing"
)

func TestEveryRouteIsExercised(t *testing.T) {
	var out strings.Builder
	if err := run(t.Context(), &out); err != nil {
		t.Fatal(err)
	}
	succeeded := map[string]bool{}
	for line := range strings.Lines(out.String()) {
		var exchange struct {
			Path   string
			Status int
		}
		if err := json.Unmarshal([]byte(line), &exchange); err != nil {
			t.Fatal(err)
		}
		if path, _, _ := strings.Cut(exchange.Path, "?"); exchange.Status == 200 {
			succeeded[path] = true
		}
	}
	if len(succeeded) != 25 {
		t.Errorf("routes: %v", succeeded)
	}
}
