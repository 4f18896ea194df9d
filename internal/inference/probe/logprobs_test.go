package probe_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/memroll/memroll/internal/inference/client/clienttest"
	"github.com/memroll/memroll/internal/inference/probe"
	"github.com/memroll/memroll/internal/platform/fault"
	"github.com/memroll/memroll/internal/testkit/simvllm"
)

func TestLogprobMode(t *testing.T) {
	for _, mode := range []string{"raw", "processed"} {
		s, sim := clienttest.Simulate(t, simvllm.Options{LogprobMode: mode})
		if got, err := probe.LogprobMode(t.Context(), s.Tokens, "sim", []int32{1}); got != mode || err != nil || sim.Requests("/v1/completions") != 2 {
			t.Errorf("%s: got %q, %v", mode, got, err)
		}
	}

	reply := func(id int, logprob float64, top string) string {
		return fmt.Sprintf(`{"choices":[{"text":"","finish_reason":"length","token_ids":[%d],"prompt_token_ids":[1],
			"logprobs":{"token_logprobs":[%v],"top_logprobs":[%s]}}]}`, id, logprob, top)
	}
	for _, tc := range []struct{ name, cold, warm, want string }{
		{"raw, with bf16 noise and another token drawn", reply(1, -1, `{"a":-1,"b":-2}`), reply(9, -8, `{"z":-8,"a":-1.1,"b":-1.95}`), "raw"},
		{"raw and certain", reply(1, 0, `{"a":0,"b":-40}`), reply(1, 0, `{"a":0,"b":-40}`), "raw"},
		{"processed and certain", reply(1, 0, `{"a":0,"b":-320}`), reply(1, 0, `{"a":0,"b":-20}`), "processed"},
		{"uniform", reply(1, -4, `{"a":-4,"b":-4}`), reply(1, -4, `{"a":-4,"b":-4}`), "unknown"},
		{"negative logits", reply(1, -90, `{"a":-90,"b":-91}`), reply(1, -90, `{"a":-90,"b":-91}`), ""},
		{"logits near zero", reply(1, -0.1, `{"a":-0.1,"b":-0.2}`), reply(1, -0.1, `{"a":-0.1,"b":-0.2}`), ""},
		{"no alternatives, raw", reply(1, -1, "null"), reply(2, -5, "null"), "raw"},
		{"no alternatives, processed", reply(1, 0, "null"), reply(2, -5, "null"), "processed"},
		{"no alternatives, processed, one token", reply(1, 0, "null"), reply(1, -0.5, "null"), "processed"},
		{"no alternatives, certain", reply(1, 0, "null"), reply(1, 0, "null"), "unknown"},
	} {
		s, _ := clienttest.Scripted(t, "", func(body string) (int, string) {
			if strings.Contains(body, `"temperature":2,`) {
				return 200, tc.warm
			}
			return 200, tc.cold
		})
		got, err := probe.LogprobMode(t.Context(), s.Tokens, "m", []int32{1})
		if got != tc.want || (err != nil) != (tc.want == "") {
			t.Errorf("%s: got %q, %v", tc.name, got, err)
		} else if err != nil {
			clienttest.ExpectError(t, err, fault.Fatal, "logits")
		}
	}
}
