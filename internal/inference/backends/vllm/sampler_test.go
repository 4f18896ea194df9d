package vllm_test

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"reflect"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/memroll/memroll/internal/inference/client/clienttest"
	"github.com/memroll/memroll/internal/inference/llm"
	"github.com/memroll/memroll/internal/platform/fault"
	"github.com/memroll/memroll/internal/testkit/simvllm"
	"github.com/memroll/memroll/trainer_bridge"
)

const goodReply = `{"choices":[{"index":0,"text":"a\n\ud83d\ude00","logprobs":{"token_logprobs":[-0.5,-1.25e-7],"top_logprobs":[{"]":-0.5},null]},` +
	`"finish_reason":"stop","stop_reason":2,"token_ids":[151643,2],"prompt_token_ids":[7,8,9]}],"usage":{"prompt_tokens_details":{"cached_tokens":2}}}`

func TestSampleSendsEveryFieldEvenAtZero(t *testing.T) {
	s, sc := clienttest.Scripted(t, `{"data":[{"id":"sim","owned_by":"vllm"}]}`, clienttest.Always(200, goodReply))
	r := clienttest.Request()
	r.Sampling.Temperature, r.Model, r.CacheSalt, r.StopTokenIDs = 0, `a"b`, "run-3", []int32{2, 0}
	if err := errors.Join(clienttest.Only(s.Models(t.Context())), clienttest.Only(s.Tokens.Sample(t.Context(), r))); err != nil {
		t.Fatal(err)
	}
	clienttest.ExpectJSON(t, sc.Sent()[0], `{"model":"a\"b","prompt":[7,8,9],"max_tokens":4,"temperature":0,"top_p":1,"top_k":0,"min_p":0,
		"repetition_penalty":1,"presence_penalty":0,"frequency_penalty":0,"seed":0,"logprobs":0,"return_token_ids":true,"return_weight_versions":true,
		"skip_special_tokens":false,"watermarking":false,"cache_salt":"run-3","stop_token_ids":[2,0]}`)
}

func TestSampleKeepsTheServersIDsAndLogprobs(t *testing.T) {
	want := llm.Reply{Text: "a\n😀", FinishReason: "stop", IDs: []int32{151643, 2}, Logprobs: []float32{-0.5, -1.25e-7}, CachedTokens: new(2)}
	for _, body := range []string{goodReply, strings.ReplaceAll(goodReply, ",", " ,\n ")} {
		s, _ := clienttest.Scripted(t, "", clienttest.Always(200, body))
		if got, err := s.Tokens.Sample(t.Context(), clienttest.Request()); err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("got %+v, %v", got, err)
		}
	}
}

func TestSampleRefusesABadReply(t *testing.T) {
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
		{`[151643,2]`, `[4294967297,2]`, fault.Transient, "out of range"},
		{`[151643,2]`, `[1.5,2]`, fault.Transient, `"1.5": invalid syntax`},
		{`[151643,2]`, `[null,2]`, fault.Transient, `"null": invalid syntax`},
		{`[-0.5,`, `[null,`, fault.Transient, "null logprob"},
		{`[-0.5,`, `[-9999.0,`, fault.Transient, "-9999"},
		{`[-0.5,`, `[NaN,`, fault.Transient, "invalid character 'N'"},
		{`[-0.5,`, `[17.25,`, fault.Fatal, "--logprobs-mode"},
		{`[7,8,9]`, `[1,7,8,9]`, fault.Transient, "not the 3 that were sent"},
		{`[7,8,9]`, `[7,8,90]`, fault.Transient, "not the 3 that were sent"},
		{`[7,8,9]`, `[8,9]`, fault.Transient, "not the 3 that were sent"},
		{`"choices":[`, `"choices":[{},`, fault.Transient, "2 choices"},
		{`"choices"`, `"error"`, fault.Transient, "0 choices"},
		{`2}}}`, `2}}`, fault.Transient, "cut short"},
		{`2}}}`, `2}}}{}`, fault.Transient, "after top-level value"},
	} {
		s, _ := clienttest.Scripted(t, "", clienttest.Always(200, strings.Replace(goodReply, tc.old, tc.new, 1)))
		reply, err := s.Tokens.Sample(t.Context(), clienttest.Request())
		if clienttest.ExpectError(t, err, tc.kind, tc.text); reply.IDs != nil || reply.Text != "" {
			t.Errorf("%s came with %+v", tc.new, reply)
		}
	}

	r := clienttest.Request()
	r.Sampling.MaxTokens = 1
	s, _ := clienttest.Scripted(t, "", clienttest.Always(200, goodReply))
	clienttest.ExpectError(t, clienttest.Only(s.Tokens.Sample(t.Context(), r)), fault.Transient, "at most 1")
	s, _ = clienttest.Scripted(t, "", clienttest.Always(200, strings.NewReplacer("[151643,2]", "[]", "[-0.5,-1.25e-7]", "[]").Replace(goodReply)))
	clienttest.ExpectError(t, clienttest.Only(s.Tokens.Sample(t.Context(), r)), fault.Transient, "no tokens")
}

func TestSeedsAndSaltsThatVLLMWouldMisreadAreMapped(t *testing.T) {
	calls := make(chan simvllm.Call, 1)
	s, _ := clienttest.Simulate(t, simvllm.Options{Policy: func(c simvllm.Call) string { calls <- c; return "" }})
	seen := map[string]bool{}
	for _, salt := range []string{"runs/a@1", "runs/a@2", strings.Repeat("x", 200)} {
		r := clienttest.Request()
		r.Seed, r.CacheSalt = -1, salt
		if _, err := s.Tokens.Sample(t.Context(), r); err != nil {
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
	calm, _ := clienttest.Simulate(t, simvllm.Options{Policy: policy})
	faults := []simvllm.Fault{
		simvllm.Status500, simvllm.Status429, simvllm.Reset, simvllm.CutJSON, simvllm.Abort, simvllm.LengthMismatch, simvllm.WrongEcho,
	}
	const callers = 42
	var attempts [callers]atomic.Int32
	stormy, sim := clienttest.Simulate(t, simvllm.Options{Policy: policy, Fault: func(c simvllm.Call) simvllm.Fault {
		if c.Path == "/v1/models" || attempts[c.Seed].Add(1) > 2 {
			return simvllm.NoFault
		}
		return faults[int(c.Seed)%len(faults)]
	}})
	var running sync.WaitGroup
	for i := range callers {
		running.Go(func() {
			r := clienttest.Request()
			r.Seed, r.Sampling.MaxTokens = int64(i), 99
			r.PromptIDs = simvllm.Bytes{}.Encode(nil, strings.Repeat(fmt.Sprint(i, " "), 300), nil)
			want, err1 := calm.Tokens.Sample(t.Context(), r)
			got, err2 := stormy.Tokens.Sample(t.Context(), r)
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

func TestATrainingRequestGoesWithoutLabelsAndNothingElse(t *testing.T) {
	for _, field := range []string{"return_weight_versions", "seed", "cache_salt", "top_k", "logprobs", "return_token_ids"} {
		sim := simvllm.New(simvllm.Options{})
		s := clienttest.Connect(t, clienttest.Listen(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			body, _ := io.ReadAll(r.Body)
			if clienttest.AnyOf(field)(clienttest.Decoded(string(body))) {
				w.WriteHeader(http.StatusBadRequest)
				return
			}
			r.Body = io.NopCloser(strings.NewReader(string(body)))
			sim.ServeHTTP(w, r)
		})), clienttest.Quick)
		r := clienttest.Request()
		r.CacheSalt = "v1"
		if _, err := s.Tokens.Sample(t.Context(), r); (err == nil) != (field == "return_weight_versions") {
			t.Errorf("with %s refused: %v", field, err)
		}
	}
}

func TestTheClientTakesTheLogprobsThatABatchFileTakes(t *testing.T) {
	for logprob, taken := range map[float32]bool{5e-4: true, trainer_bridge.MaxLogprob: true, 1.1 * trainer_bridge.MaxLogprob: false} {
		s, _ := clienttest.Scripted(t, "", clienttest.Always(200, fmt.Sprintf(`{"choices":[{"text":"a","finish_reason":"stop","token_ids":[5],
			"prompt_token_ids":[7,8,9],"logprobs":{"token_logprobs":[%v]}}]}`, logprob)))
		if err := clienttest.Only(s.Tokens.Sample(t.Context(), clienttest.Request())); (err == nil) != taken {
			t.Errorf("logprob %v: %v", logprob, err)
		}
	}
}
