package client_test

import (
	"context"
	"encoding/json"
	"strings"
	"testing"

	"github.com/memroll/memroll/internal/inference/client"
	"github.com/memroll/memroll/internal/platform/fault"
	"github.com/memroll/memroll/internal/testkit/simvllm"
)

func TestASchemaIsSentInOrderUnlessItIsRefused(t *testing.T) {
	const usual, odd = `{"properties":{"why":{},"answer":{}}}`, `{"uniqueItems":true}`
	for route, send := range map[string]func(*client.Server, context.Context, client.Request) (client.Reply, error){
		"/v1/completions": (*client.Server).Complete, "/v1/chat/completions": (*client.Server).Chat,
	} {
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
			s := connect(t, listen(t, sim), client.Options{Attempts: 1})
			r := request()
			r.Sampling.MaxTokens, r.StopTokenIDs = 100, nil

			// A request that is refused for another reason says nothing of schemas.
			if _, err := send(s, t.Context(), r); err != nil {
				t.Fatal(err)
			}
			bad := r
			bad.Seed, bad.Schema = 400, json.RawMessage(usual)
			if _, err := send(s, t.Context(), bad); !fault.IsIsolated(err) {
				t.Errorf("%s, %s: got %v", route, name, err)
			}
			before, replies, notices := sim.Requests(route), "", 0
			for _, schema := range []string{odd, usual, odd, usual} {
				r.Schema = json.RawMessage(schema)
				reply, err := send(s, t.Context(), r)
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
