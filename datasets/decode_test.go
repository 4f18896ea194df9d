package datasets_test

import (
	"strings"
	"testing"

	"github.com/memroll/memroll/datasets"
	"github.com/memroll/memroll/internal/platform/fault"
)

func TestDecodeTakesExactlyOneTask(t *testing.T) {
	const one = `{"id":7,"hint":1,"documents":[{"id":"d","text":"x"}],"questions":[{"id":"q","text":"?","answers":"a"}]}`
	got, warnings, err := datasets.Decode("body", []byte(one))
	if err != nil || got.ID != "7" || got.Questions[0].Answers[0] != "a" || len(warnings) != 1 || !strings.Contains(warnings[0], `"hint"`) {
		t.Errorf("%+v, %q, %v", got, warnings, err)
	}
	for text, want := range map[string]string{
		"":                                   "expected an object",
		"[" + one + "]":                      "expected an object",
		one + one:                            "a second task",
		one[:40]:                             "cut short",
		strings.Replace(one, `"a"`, "[]", 1): "has no answers",
	} {
		if _, _, err := datasets.Decode("body", []byte(text)); !fault.IsInput(err) || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: %v, want %q", text, err, want)
		}
	}
}
