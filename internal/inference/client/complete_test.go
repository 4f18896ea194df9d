package client_test

import (
	"errors"
	"fmt"
	"math"
	"reflect"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/memroll/memroll/internal/inference/client"
	"github.com/memroll/memroll/internal/platform/fault"
	"github.com/memroll/memroll/internal/testkit/simvllm"
)

const goodReply = `{"choices":[{"index":0,"text":"a\n\ud83d\ude00","logprobs":{"token_logprobs":[-0.5,-1.25e-7],"top_logprobs":[{"]":-0.5},null]},` +
	`"finish_reason":"stop","stop_reason":2,"token_ids":[151643,2],"prompt_token_ids":[7,8,9]}],"usage":{"prompt_tokens_details":{"cached_tokens":2}}}`

func TestCompleteSendsEveryFieldEvenAtZero(t *testing.T) {
	s, sc := scripted(t, `{"data":[{"id":"sim","owned_by":"vllm"}]}`, always(200, goodReply))
	r := request()
	r.Sampling.Temperature, r.Model, r.CacheSalt, r.StopTokenIDs = 0, `a"b`, "run-3", []int32{2, 0}
	if err := errors.Join(only(s.Models(t.Context())), only(s.Complete(t.Context(), r))); err != nil {
		t.Fatal(err)
	}
	expectJSON(t, sc.sent()[0], `{"model":"a\"b","prompt":[7,8,9],"max_tokens":4,"temperature":0,"top_p":1,"top_k":0,"min_p":0,
		"repetition_penalty":1,"presence_penalty":0,"frequency_penalty":0,"seed":0,"logprobs":0,"return_token_ids":true,"return_weight_versions":true,
		"skip_special_tokens":false,"watermarking":false,"cache_salt":"run-3","stop_token_ids":[2,0]}`)
}

func TestCompleteKeepsTheServersIDsAndLogprobs(t *testing.T) {
	want := client.Reply{Text: "a\n😀", FinishReason: "stop", IDs: []int32{151643, 2}, Logprobs: []float32{-0.5, -1.25e-7}, CachedTokens: 2}
	for _, body := range []string{goodReply, strings.ReplaceAll(goodReply, ",", " ,\n ")} {
		s, _ := scripted(t, "", always(200, body))
		if got, err := s.Complete(t.Context(), request()); err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("got %+v, %v", got, err)
		}
	}
}

func TestCompleteRefusesABadReply(t *testing.T) {
	for _, tc := range []struct {
		old, new string
		kind     fault.Kind
		text     string
	}{
		{`"stop",`, `"abort",`, fault.Transient, `"abort"`},
		{`"stop",`, `"repetition",`, fault.Transient, `"repetition"`},
		{`"stop",`, `null,`, fault.Transient, "did not finish"},
		{`"stop","stop_reason":2,"token_ids":[151643,2]`, `"abort"`, fault.Transient, `"abort"`},
		{`"token_ids":[151643,2]`, `"token_ids":null`, fault.Fatal, "no token ids"},
		{`,"prompt_token_ids":[7,8,9]`, ``, fault.Fatal, "no token ids"},
		{`"token_logprobs"`, `"content"`, fault.Fatal, "no logprobs"},
		{`"text"`, `"other"`, fault.Transient, "no text"},
		{`[151643,2]`, `[151643]`, fault.Transient, "1 token ids but 2 logprobs"},
		{`[151643,2]`, `[151643,-2]`, fault.Transient, "negative id"},
		{`[151643,2]`, `[4294967297,2]`, fault.Transient, "32-bit integer"},
		{`[151643,2]`, `[1.5,2]`, fault.Transient, "32-bit integer"},
		{`[151643,2]`, `[null,2]`, fault.Transient, "a number"},
		{`[-0.5,`, `[null,`, fault.Transient, "null logprob"},
		{`[-0.5,`, `[-9999.0,`, fault.Transient, "-9999"},
		{`[-0.5,`, `[NaN,`, fault.Transient, "a number"},
		{`[-0.5,`, `[17.25,`, fault.Fatal, "--logprobs-mode"},
		{`[7,8,9]`, `[1,7,8,9]`, fault.Transient, "not the 3 that were sent"},
		{`[7,8,9]`, `[7,8,90]`, fault.Transient, "not the 3 that were sent"},
		{`[7,8,9]`, `[8,9]`, fault.Transient, "not the 3 that were sent"},
		{`"choices":[`, `"choices":[{},`, fault.Transient, "2 choices"},
		{`"choices"`, `"error"`, fault.Transient, "0 choices"},
		{`2}}}`, `2}}`, fault.Transient, "cut short"},
		{`2}}}`, `2}}}{}`, fault.Transient, "the end"},
	} {
		s, _ := scripted(t, "", always(200, strings.Replace(goodReply, tc.old, tc.new, 1)))
		reply, err := s.Complete(t.Context(), request())
		if expectError(t, err, tc.kind, tc.text); reply.IDs != nil || reply.Text != "" {
			t.Errorf("%s came with %+v", tc.new, reply)
		}
	}

	r := request()
	r.Sampling.MaxTokens = 1
	s, _ := scripted(t, "", always(200, goodReply))
	expectError(t, only(s.Complete(t.Context(), r)), fault.Transient, "at most 1")
	s, _ = scripted(t, "", always(200, strings.NewReplacer("[151643,2]", "[]", "[-0.5,-1.25e-7]", "[]").Replace(goodReply)))
	expectError(t, only(s.Complete(t.Context(), r)), fault.Transient, "no tokens")
}

func TestAnImpossibleRequestIsNotSent(t *testing.T) {
	s, sc := scripted(t, "", always(200, goodReply))
	for text, change := range map[string]func(*client.Request){
		"empty":       func(r *client.Request) { r.PromptIDs = nil },
		"negative":    func(r *client.Request) { r.PromptIDs[1] = -1 },
		"max_tokens":  func(r *client.Request) { r.Sampling.MaxTokens = 0 },
		"temperature": func(r *client.Request) { r.Sampling.Temperature = math.NaN() },
	} {
		r := request()
		change(&r)
		expectError(t, only(s.Complete(t.Context(), r)), fault.Isolated, text)
	}
	if len(sc.sent()) > 0 {
		t.Errorf("sent %q", sc.sent())
	}
}

func TestSeedsAndSaltsThatVLLMWouldMisreadAreMapped(t *testing.T) {
	calls := make(chan simvllm.Call, 1)
	s, _ := simulate(t, simvllm.Options{Policy: func(c simvllm.Call) string { calls <- c; return "" }})
	seen := map[string]bool{}
	for _, salt := range []string{"runs/a@1", "runs/a@2", strings.Repeat("x", 200)} {
		r := request()
		r.Seed, r.CacheSalt = -1, salt
		if _, err := s.Complete(t.Context(), r); err != nil {
			t.Fatal(err)
		}
		c := <-calls
		if c.Seed == -1 || c.CacheSalt == "" || seen[c.CacheSalt] {
			t.Errorf("call = %+v", c)
		}
		seen[c.CacheSalt] = true
	}
}

// Each caller has its own prompt, so a buffer that was reused too early shows.
func TestARetryGivesTheReplyOfAnUndisturbedCall(t *testing.T) {
	policy := func(c simvllm.Call) string { return fmt.Sprint(c.Seed, c.Prompt[:9]) }
	calm, _ := simulate(t, simvllm.Options{Policy: policy})
	faults := []simvllm.Fault{
		simvllm.Status500, simvllm.Status429, simvllm.Reset, simvllm.CutJSON, simvllm.Abort, simvllm.LengthMismatch, simvllm.WrongEcho,
	}
	const callers = 42
	var attempts [callers]atomic.Int32
	stormy, sim := simulate(t, simvllm.Options{Policy: policy, Fault: func(c simvllm.Call) simvllm.Fault {
		if attempts[c.Seed].Add(1) > 2 {
			return simvllm.NoFault
		}
		return faults[int(c.Seed)%len(faults)]
	}})
	var running sync.WaitGroup
	for i := range callers {
		running.Go(func() {
			r := request()
			r.Seed, r.Sampling.MaxTokens = int64(i), 99
			r.PromptIDs = simvllm.Bytes{}.Encode(nil, strings.Repeat(fmt.Sprint(i, " "), 300), nil)
			want, err1 := calm.Complete(t.Context(), r)
			got, err2 := stormy.Complete(t.Context(), r)
			if err1 != nil || err2 != nil || !reflect.DeepEqual(got, want) {
				t.Errorf("got %+v, %v; want %+v, %v", got, err2, want, err1)
			}
		})
	}
	running.Wait()
	if n := sim.Requests("/v1/completions"); n != 3*callers {
		t.Errorf("%d requests", n)
	}
}

func TestLogprobMode(t *testing.T) {
	for _, mode := range []string{"raw", "processed"} {
		s, sim := simulate(t, simvllm.Options{LogprobMode: mode})
		if got, err := s.LogprobMode(t.Context(), "sim", []int32{1}); got != mode || err != nil || sim.Requests("/v1/completions") != 2 {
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
		s, _ := scripted(t, "", func(body string) (int, string) {
			if strings.Contains(body, `"temperature":2,`) {
				return 200, tc.warm
			}
			return 200, tc.cold
		})
		got, err := s.LogprobMode(t.Context(), "m", []int32{1})
		if got != tc.want || (err != nil) != (tc.want == "") {
			t.Errorf("%s: got %q, %v", tc.name, got, err)
		} else if err != nil {
			expectError(t, err, fault.Fatal, "logits")
		}
	}
}
