package sglang_test

import (
	"errors"
	"net/http"
	"net/http/httptest"
	"reflect"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/memroll/memroll/internal/inference/backends/backendtest"
	"github.com/memroll/memroll/internal/inference/backends/chat"
	"github.com/memroll/memroll/internal/inference/backends/sglang"
	"github.com/memroll/memroll/internal/inference/client"
	"github.com/memroll/memroll/internal/inference/client/clienttest"
	"github.com/memroll/memroll/internal/inference/llm"
	"github.com/memroll/memroll/internal/inference/policy"
	"github.com/memroll/memroll/internal/inference/weights"
	"github.com/memroll/memroll/internal/platform/fault"
	"github.com/memroll/memroll/internal/testkit/simsglang"
	"github.com/memroll/memroll/internal/testkit/simvllm"
	"github.com/memroll/memroll/internal/testkit/testenv"
)

const key = "admin-key"

var everyFlag = simsglang.Options{AdminKey: key, MemorySaver: true, WeightsBackup: true, LoRARank: 8}

func TestTheContractIsKept(t *testing.T) {
	for _, kind := range []llm.Kind{sglang.Kind, sglang.ChatKind} {
		backendtest.Run(t, kind, func(engine http.Handler) http.Handler {
			front := simsglang.New(engine, everyFlag)
			return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				r.Header.Set("Authorization", "Bearer "+key)
				front.ServeHTTP(w, r)
			})
		})
	}
}

// A server is a simulated SGLang, whose completions name the weights that wrote them.
type server struct {
	clienttest.Server
	llm.Controls
	t      *testing.T
	front  atomic.Pointer[simsglang.Server]
	engine *simvllm.Server
	flags  simsglang.Options
}

func serve(t *testing.T, flags simsglang.Options) *server {
	s := &server{t: t, flags: flags}
	s.start("/models/start")
	options := clienttest.Quick
	options.APIKey = key
	s.Server = clienttest.Connect(t, clienttest.Listen(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		s.front.Load().ServeHTTP(w, r)
	})), options)
	var err error
	s.Controls, err = s.Tokens.Controls(t.Context())
	testenv.Must(t, err)
	return s
}

func (s *server) start(path string) {
	s.engine = simvllm.New(simvllm.Options{Weights: path, Policy: func(c simvllm.Call) string { return c.Weights }})
	s.front.Store(simsglang.New(s.engine, s.flags))
}

// post is another client's request.
func (s *server) post(route, body string) {
	r, w := httptest.NewRequest(http.MethodPost, route, strings.NewReader(body)), httptest.NewRecorder()
	r.Header.Set("Authorization", "Bearer "+key)
	s.front.Load().ServeHTTP(w, r)
	if w.Code != http.StatusOK {
		s.t.Fatalf("%s: %s", route, w.Body)
	}
}

func (s *server) wantWriter(model, path string) {
	s.t.Helper()
	r := clienttest.Request()
	r.Model, r.Sampling.MaxTokens = model, 64
	for _, api := range []*llm.Server{s.Tokens, s.Chat} {
		if reply, err := api.Sample(s.t.Context(), r); err != nil || reply.Text != path || len(reply.Labels) != 1 {
			s.t.Errorf("%s through %s: got %+v, %v; want a labelled reply by %s", model, api.API, reply, err, path)
		}
	}
}

func (s *server) wantList(want ...client.Model) {
	s.t.Helper()
	for i := range want {
		want[i].Owner, want[i].MaxLen = "sglang", 32768
	}
	// A new client has only the server's word.
	for _, conn := range []clienttest.Server{s.Server, clienttest.Connect(s.t, s.URL(), clienttest.Quick)} {
		if got, err := conn.Models(s.t.Context()); err != nil || !slices.Equal(got, want) {
			s.t.Errorf("got %+v, %v\nwant %+v", got, err, want)
		}
	}
}

func TestTheModelKeepsItsNameAndPathThroughReloads(t *testing.T) {
	s := serve(t, everyFlag)
	s.wantList(client.Model{ID: "sim", Root: "/models/start"})

	s.post("/load_lora_adapter", `{"lora_name": "a", "lora_path": "/a"}`)
	s.post("/update_weights_from_disk", `{"model_path": "/run:1/2", "weight_version": "v2"}`)
	s.wantList(client.Model{ID: "sim", Root: "/models/start"}, client.Model{ID: "a", Root: "/a", Parent: "sim"})
	s.wantWriter("sim", "/run:1/2")
	s.wantWriter("a", "/a")

	s.start("/models/other")
	s.wantList(client.Model{ID: "sim", Root: "/models/other"})
	s.post("/update_weights_from_disk", `{"model_path": "/unlabelled"}`)
	s.wantList(client.Model{ID: "sim", Root: "/unlabelled"})
	s.wantWriter("sim", "/unlabelled")
	for _, needs := range []weights.Needs{{}, {Adapters: true}} {
		if _, err := weights.Check(t.Context(), s.Tokens, needs); !fault.IsInput(err) || !strings.Contains(err.Error(), "restart it") {
			t.Errorf("%+v on weights that were loaded by hand: %v", needs, err)
		}
	}
}

func TestAProxyIsAskedForItsModelsByTheirOwnNames(t *testing.T) {
	const others = `{"id":"a","owned_by":"sglang"},{"id":"b","owned_by":"vllm"},`
	for _, tc := range []struct{ others, name, unknownRoute, sent string }{
		{others, "c", `{"served_model_name":"a","model_path":"/a"}`, "c"},
		{"", "qwen3:8b", "\n<!DOCTYPE html>", "qwen3:8b"},
		{"", "s3://bucket/model", `{}`, "s3"}, // only SGLang itself has such a name
	} {
		list := `{"data":[` + tc.others + `{"id":"` + tc.name + `","owned_by":"sglang"}]}`
		s, script := clienttest.Scripted(t, list, func(body string) (int, string) {
			if body == "" {
				return http.StatusOK, tc.unknownRoute
			}
			return http.StatusOK, goodReply
		})
		m, err := s.Model(t.Context(), tc.name)
		if err != nil || m.Parent != "" {
			t.Fatalf("%s: got %+v, %v", tc.name, m, err)
		}
		r := clienttest.Request()
		r.Model = m.ID
		testenv.Must(t, clienttest.Only(s.Chat.Sample(t.Context(), r)))
		if sent := script.Sent(); !strings.Contains(sent[len(sent)-1], `"model":"`+tc.sent+`"`) {
			t.Errorf("%s: sent %s", tc.name, sent)
		}
	}
}

func TestAnAdapterIsNeverAnsweredForByTheBaseModel(t *testing.T) {
	s := serve(t, everyFlag)
	testenv.Must(t, s.LoadAdapter(t.Context(), "a", "/a"))
	ask, err := chat.Asker(t.Context(), s.Chat, "a")
	testenv.Must(t, err)
	if answer, err := ask(t.Context(), "who?"); answer != "/a" {
		t.Errorf("the judge is %q, %v", answer, err)
	}
	s.start("/models/start")
	r := clienttest.Request()
	r.Model = "a"
	for _, api := range []*llm.Server{s.Tokens, s.Chat} {
		clienttest.ExpectError(t, clienttest.Only(api.Sample(t.Context(), r)), fault.Fatal, `"a" is not served`)
	}
}

// scripted lists a model as a proxy would, with no other route of SGLang's.
func scripted(t *testing.T, reply string) (clienttest.Server, *clienttest.Script) {
	return clienttest.Scripted(t, `{"data":[{"id":"sim","owned_by":"sglang","max_model_len":9}]}`, func(body string) (int, string) {
		if body == "" {
			return http.StatusNotFound, ""
		}
		return http.StatusOK, reply
	})
}

const goodReply = `{"choices":[{"index":0,"text":"a","message":{"content":"a"},"logprobs":{"text_offset":[-1,-1],"token_logprobs":[-0.5,-0.25],` +
	`"tokens":["a","b"],"top_logprobs":[{"a":-0.5,"b":null}]},"finish_reason":"stop","matched_stop":2,"token_ids":[5,2],"prompt_token_ids":[7,8,9]}],` +
	`"usage":{"prompt_tokens_details":{"cached_tokens":2}},"metadata":{"weight_version":"v2",` +
	`"weight_versions":[{"version":"v1","start":0,"end":1},{"version":"v2","start":1,"end":2}]}}`

func TestEverySamplingFieldIsSent(t *testing.T) {
	const common = `"model":"sim","max_tokens":4,"temperature":1,"top_p":1,"top_k":-1,"min_p":0,"repetition_penalty":1,"presence_penalty":0,
		"frequency_penalty":0,"seed":9007199254740993,"skip_special_tokens":false,"watermark":{"enabled":false},"cache_salt":"v1"`
	s, script := scripted(t, goodReply)
	r := clienttest.Request()
	r.Seed, r.CacheSalt, r.StopTokenIDs = 1<<53+1, "v1", []int32{2}
	testenv.Must(t, errors.Join(clienttest.Only(s.Tokens.Sample(t.Context(), r)), clienttest.Only(s.Chat.Sample(t.Context(), r))))
	sent := slices.DeleteFunc(script.Sent(), func(body string) bool { return body == "" })
	clienttest.ExpectJSON(t, sent[0], `{`+common+`,"prompt":[7,8,9],"logprobs":0,"return_token_ids":true,"stop_token_ids":[2]}`)
	clienttest.ExpectJSON(t, sent[1], `{`+common+`,"messages":[{"role":"user","content":"hi"}],"stream":false}`)
}

func TestAReplyNamesAllItsWeightsOrNone(t *testing.T) {
	want := llm.Reply{
		Text: "a", FinishReason: "stop", IDs: []int32{5, 2}, Logprobs: []float32{-0.5, -0.25}, CachedTokens: new(2),
		Alternatives: []float64{-0.5}, Labels: []string{"v1", "v2"},
	}
	r := clienttest.Request()
	r.Alternatives = 2
	for _, reply := range []string{goodReply, strings.Replace(goodReply, "weight_versions", "other", 1)} {
		s, _ := scripted(t, reply)
		if got, err := s.Tokens.Sample(t.Context(), r); err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("got %+v, %v\nwant %+v", got, err, want)
		}
		want.Labels = nil
	}
}

func TestAStopTokenThatWasNotSampledIsRefused(t *testing.T) {
	s, _ := scripted(t, strings.Replace(goodReply, `"matched_stop":2`, `"matched_stop":"NaN happened"`, 1))
	for _, api := range []*llm.Server{s.Tokens, s.Chat} {
		clienttest.ExpectError(t, clienttest.Only(api.Sample(t.Context(), clienttest.Request())), fault.Transient, "could not sample")
	}
}

func TestTheContextIsNoLongerThanTheKVCache(t *testing.T) {
	s, _ := clienttest.Scripted(t, `{"data":[{"id":"sim","owned_by":"sglang","max_model_len":4096}]}`, clienttest.Always(200, `{"max_req_len":1000}`))
	if m, err := s.Model(t.Context(), ""); m.MaxLen != 1000 {
		t.Errorf("got %+v, %v", m, err)
	}
}

func TestAMissingFlagIsNamedBeforeAnyWork(t *testing.T) {
	lora, colocated := weights.Needs{Adapters: true, Rank: 8}, weights.Needs{Sleep: true}
	for _, tc := range []struct {
		flags simsglang.Options
		needs weights.Needs
		want  string
	}{
		{simsglang.Options{}, weights.Needs{}, "--admin-api-key"},
		{simsglang.Options{AdminKey: "another", LoRARank: 8}, lora, "MEMROLL_POLICY_KEY"},
		{simsglang.Options{MemorySaver: true}, colocated, "--admin-api-key"},
		{simsglang.Options{AdminKey: key}, weights.Needs{}, ""},
		{simsglang.Options{AdminKey: key, Workers: 2}, weights.Needs{}, "--tokenizer-worker-num"},
		{simsglang.Options{AdminKey: key}, lora, "--enable-lora"},
		{simsglang.Options{AdminKey: key, LoRARank: 4}, lora, "--max-lora-rank 4"},
		{simsglang.Options{AdminKey: key}, colocated, "--enable-memory-saver"},
		{simsglang.Options{AdminKey: key, MemorySaver: true}, colocated, ""},
		{simsglang.Options{AdminKey: key, MemorySaver: true, LoRARank: 8}, weights.Needs{Adapters: true, Sleep: true}, "--enable-weights-cpu-backup"},
		{everyFlag, weights.Needs{Adapters: true, Sleep: true}, ""},
	} {
		s := serve(t, tc.flags)
		warning, err := weights.Check(t.Context(), s.Tokens, tc.needs)
		if warning != "" || (err == nil) != (tc.want == "") || err != nil && (!fault.IsInput(err) || !strings.Contains(err.Error(), tc.want) || strings.Contains(err.Error(), "vLLM")) {
			t.Errorf("%+v for %+v: got %q, %v; want %q", tc.flags, tc.needs, warning, err, tc.want)
		}
		s.wantWriter("sim", "/models/start")
	}
}

func TestWeightsThatSleepLosesAreNeverSampledFrom(t *testing.T) {
	s := serve(t, simsglang.Options{AdminKey: key, MemorySaver: true})
	wake := func() error { return policy.Recover(t.Context(), []*llm.Server{s.Tokens}, "", true) }
	if err := s.Sleep(t.Context(), false); !fault.IsInput(err) {
		t.Errorf("parking the weights: %v", err)
	}
	s.wantWriter("sim", "/models/start")

	s.post("/pause_generation", `{"mode": "retract"}`)
	s.post("/release_memory_occupation", `{}`)
	testenv.Must(t, wake())
	s.wantWriter("sim", "/models/start")

	s.post("/update_weight_version", `{"new_version": "theirs"}`)
	s.post("/pause_generation", `{"mode": "retract"}`)
	s.post("/release_memory_occupation", `{}`)
	if err := wake(); !fault.IsInput(err) || !strings.Contains(err.Error(), `"theirs"`) {
		t.Errorf("waking another client's weights: %v", err)
	}
	if violations := s.engine.Violations(); len(violations) > 0 {
		t.Error(violations)
	}
}

func TestItServesAsAnEmbedder(t *testing.T) {
	_, err := serve(t, simsglang.Options{}).EmbeddingModel(t.Context(), "")
	clienttest.ExpectError(t, err, fault.Fatal, "--is-embedding")
	s := serve(t, simsglang.Options{Embedding: true, AutoTruncate: true})
	model, err := s.EmbeddingModel(t.Context(), "")
	testenv.Must(t, err)
	if vectors, err := s.Embed(t.Context(), model, []string{"Lima", strings.Repeat("long ", 7000)}, true); len(vectors) != 2 {
		t.Errorf("got %d vectors, %v", len(vectors), err)
	}
}
