package main

import (
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/memroll/memroll/internal/testkit/scripttest"
)

type object = map[string]any

// otherServer is a server of another maker, with one habit. A byte is its token.
type otherServer string

func (habit otherServer) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	var request object
	_ = json.NewDecoder(r.Body).Decode(&request) // a GET has none
	status, reply := habit.answer(r, request)
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(reply)
}

func (habit otherServer) answer(r *http.Request, request object) (status int, reply any) {
	key := r.Header.Get("Authorization")
	switch {
	case habit == "locked" && key != "Bearer right", habit != "locked" && key != "":
		return http.StatusUnauthorized, nil
	case habit == "tei" || habit == "zeros":
		return habit.pool(r.URL.Path, request)
	case r.URL.Path == "/v1/models":
		return http.StatusOK, object{"data": []object{{"id": "m"}}}
	case r.URL.Path != "/v1/chat/completions":
		return http.StatusNotFound, nil
	case request[string(habit)] != nil, habit == "reasoning" && request["temperature"] != nil && request["temperature"] != 1.0:
		return http.StatusBadRequest, object{"error": "not here"}
	}
	messages, _ := request["messages"].([]any)
	prompt, _ := messages[len(messages)-1].(object)["content"].(string)
	read, reason := len(prompt), "stop"
	if habit == "short" {
		read = min(read, 333)
	}
	if habit == "capped" && request["max_tokens"] != 1.0 {
		reason = "length"
	}
	return http.StatusOK, object{
		"choices": []object{{"finish_reason": reason, "message": object{"content": "<answer>Tarn</answer>"}}},
		"usage":   object{"prompt_tokens": read, "completion_tokens": 21},
	}
}

func (habit otherServer) pool(route string, request object) (status int, reply any) {
	var results []object
	texts, _ := request["texts"].([]any)
	for i := range texts {
		results = append(results, object{"index": i, "score": -i})
	}
	inputs, _ := request["input"].([]any)
	for i, input := range inputs {
		text, _ := input.(string)
		vector := []int{1, len(text)}
		if habit == "zeros" && len(text) > 30 { // longer than any probe
			vector = []int{0, 0}
		}
		results = append(results, object{"index": i, "embedding": vector})
	}
	switch {
	case route == "/v1/embeddings":
		return http.StatusOK, object{"data": results}
	case route != "/rerank":
		return http.StatusNotFound, nil
	case texts == nil:
		return http.StatusUnprocessableEntity, nil
	}
	return http.StatusOK, results
}

// The scripts also have `other VAR HABIT`.
func TestServersOfOtherMakers(t *testing.T) {
	p := scripttest.Params(t)
	p.Dir = "testdata/servers"
	p.Cmds["other"] = func(ts *testscript.TestScript, _ bool, args []string) {
		server := httptest.NewServer(otherServer(args[1]))
		ts.Defer(server.Close)
		ts.Setenv(args[0], server.URL)
	}
	testscript.Run(t, p)
}
