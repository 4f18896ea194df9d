package llm_test

import (
	"encoding/json"
	"math"
	"strings"
	"testing"

	"github.com/memroll/memroll/internal/inference/backends"
	"github.com/memroll/memroll/internal/inference/client"
	"github.com/memroll/memroll/internal/inference/client/clienttest"
	"github.com/memroll/memroll/internal/inference/llm"
	"github.com/memroll/memroll/internal/platform/fault"
	"github.com/memroll/memroll/internal/testkit/simvllm"
)

func TestAnImpossibleRequestIsNotSent(t *testing.T) {
	s, sc := clienttest.Scripted(t, "", clienttest.Always(200, ""))
	for text, change := range map[string]func(*llm.Request){
		"empty":       func(r *llm.Request) { r.PromptIDs = nil },
		"negative":    func(r *llm.Request) { r.PromptIDs[1] = -1 },
		"max_tokens":  func(r *llm.Request) { r.Sampling.MaxTokens = 0 },
		"temperature": func(r *llm.Request) { r.Sampling.Temperature = math.NaN() },
	} {
		r := clienttest.Request()
		change(&r)
		clienttest.ExpectError(t, clienttest.Only(s.Tokens.Sample(t.Context(), r)), fault.Isolated, text)
	}
	if len(sc.Sent()) > 0 {
		t.Errorf("sent %q", sc.Sent())
	}
}

func TestASchemaIsSentInOrderUnlessItIsRefused(t *testing.T) {
	const usual, odd = `{"properties":{"why":{},"answer":{}}}`, `{"uniqueItems":true}`
	for route, api := range map[string]llm.API{"/v1/completions": llm.Tokens, "/v1/chat/completions": llm.Chat} {
		for name, tc := range map[string]struct {
			refuses           func(string) bool
			replies           string
			notices, requests int
		}{
			"none": {nil, odd + usual + odd + usual, 0, 4},
			"one":  {func(s string) bool { return s == odd }, "-" + usual + "-" + usual, 1, 7},
			"all":  {func(string) bool { return true }, "----", 1, 6},
		} {
			sim := simvllm.New(simvllm.Options{
				RefusesSchema: tc.refuses,
				Policy:        func(c simvllm.Call) string { return max(c.Schema, "-") },
				Fault: func(c simvllm.Call) simvllm.Fault {
					return map[int64]simvllm.Fault{400: simvllm.Status400}[c.Seed]
				},
			})
			s := backends.Open(clienttest.Connect(t, clienttest.Listen(t, sim), client.Options{Attempts: 1}).Server, api)
			r := clienttest.Request()
			r.Sampling.MaxTokens, r.StopTokenIDs = 100, nil

			// A request that is refused for another reason says nothing of schemas.
			if _, err := s.Sample(t.Context(), r); err != nil {
				t.Fatal(err)
			}
			bad := r
			bad.Seed, bad.Schema = 400, json.RawMessage(usual)
			if _, err := s.Sample(t.Context(), bad); !fault.IsIsolated(err) {
				t.Errorf("%s, %s: got %v", route, name, err)
			}
			before, replies, notices := sim.Requests(route), "", 0
			for _, schema := range []string{odd, usual, odd, usual} {
				r.Schema = json.RawMessage(schema)
				reply, err := s.Sample(t.Context(), r)
				if err != nil {
					t.Fatal(err)
				}
				replies, notices = replies+reply.Text, notices+strings.Count(reply.Notice, "this schema is not supported")
			}
			if requests := sim.Requests(route) - before; replies != tc.replies || notices != tc.notices || requests != tc.requests {
				t.Errorf("%s, refusing %s: %s with %d notices in %d requests", route, name, replies, notices, requests)
			}
		}
	}
}

// The guide's kind of server decodes straight into a Reply.
func TestANullInADecodedReplyIsNotAZero(t *testing.T) {
	for text, arrays := range map[string]string{"null logprob": `"IDs":[1],"Logprobs":[null]`, "invalid syntax": `"IDs":[null],"Logprobs":[-1]`} {
		s, _ := clienttest.Scripted(t, "", clienttest.Always(200, `{"FinishReason":"stop",`+arrays+`}`))
		r, reply := clienttest.Request(), llm.Reply{}
		err := client.Post(t.Context(), s.Server, "/generate", "", r.Fields(), &reply, func() error { return reply.Check(&r) })
		clienttest.ExpectError(t, err, fault.Transient, text)
	}
}
