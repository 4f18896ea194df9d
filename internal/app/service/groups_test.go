package service_test

import (
	"bytes"
	"context"
	"net/http"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/memroll/memroll/internal/app/sample"
	"github.com/memroll/memroll/internal/inference/client"
	"github.com/memroll/memroll/internal/inference/client/clienttest"
	"github.com/memroll/memroll/internal/platform/progress"
	"github.com/memroll/memroll/internal/testkit/scripted"
	"github.com/memroll/memroll/internal/testkit/simvllm"
	"github.com/memroll/memroll/trainer_bridge"
	"github.com/memroll/memroll/trajectory"
)

func (b *bench) readGroup(file []byte, i int) (trajectory.Group, trainer_bridge.Metadata) {
	b.Helper()
	r, err := trainer_bridge.NewReader(bytes.NewReader(file), int64(len(file)))
	b.must(err)
	g, err := r.Group(i)
	b.must(err)
	return g, r.Metadata()
}

// group samples task 1.
func (b *bench) group(request object) (trajectory.Group, trainer_bridge.Metadata) {
	b.Helper()
	request["task"] = scripted.Task(1)
	return b.readGroup(b.ok("POST", "/v1/groups", request, "Accept", arrowType), 0)
}

func TestAGroupIsTheOneThatARunSamplesAtItsPlace(t *testing.T) {
	b := newBench(t)
	b.policy(simvllm.Options{})
	b.Tasks.Files = []string{scripted.Tasks(t, 0, 2)}
	dir := filepath.Join(t.TempDir(), "run")
	_, err := sample.Run(t.Context(), b.Config, dir, progress.NewDisplay(&b.stderr))
	b.must(err)
	file, err := os.ReadFile(filepath.Join(dir, "batches", "000001.arrow"))
	b.must(err)
	want, metadata := b.readGroup(file, 1)

	b.start()
	if got, m := b.group(object{"place": 1}); !reflect.DeepEqual(got, want) || m != metadata || !want.HasSignal() {
		t.Errorf("as Arrow: %+v, %+v", got, m)
	}
	got := parse[struct {
		Metadata            trainer_bridge.Metadata
		Rewards, Advantages []float64
		Rows                []struct {
			Member, Step  int
			Seed          int64
			PromptIDs     []int32 `json:"prompt_ids"`
			CompletionIDs []int32 `json:"completion_ids"`
			Logprobs      []float32
			Advantage     float64
		}
	}](b, b.ok("POST", "/v1/groups", object{"task": scripted.Task(1), "place": 1}))
	if got.Metadata != metadata || len(got.Rows) != 3*len(want.Members[0].Steps) {
		t.Fatalf("as JSON: %d rows, %+v", len(got.Rows), got.Metadata)
	}
	for _, row := range got.Rows {
		m := want.Members[row.Member]
		s := m.Steps[row.Step]
		if row.Seed != s.Seed || !slices.Equal(row.PromptIDs, s.PromptIDs) || !slices.Equal(row.CompletionIDs, s.CompletionIDs) || !slices.Equal(row.Logprobs, s.Logprobs) ||
			row.Advantage != m.Advantage || got.Advantages[row.Member] != m.Advantage || got.Rewards[row.Member] != m.Reward {
			t.Errorf("as JSON, member %d, step %d differs", row.Member, row.Step)
		}
	}
}

func TestGroupsWithNoPlaceShareNoSeedEvenAcrossARestart(t *testing.T) {
	b := newBench(t)
	b.policy(simvllm.Options{})
	for range 2 {
		b.start()
		b.group(object{})
		b.group(object{})
		b.must(b.stop())
	}
	calls, seeds := b.takeCalls(), map[int64]bool{}
	for _, c := range calls {
		seeds[c.Seed] = true
	}
	if len(seeds) != len(calls) || len(calls) == 0 {
		t.Errorf("%d seeds in %d calls", len(seeds), len(calls))
	}
}

func TestOnlyGroupsOfOnePolicyVersionShareACache(t *testing.T) {
	b := newBench(t)
	b.policy(simvllm.Options{})
	b.start()
	var salts []string
	for _, version := range []int64{7, 7, 8, 0, -1, -1} {
		request := object{}
		if version >= 0 {
			request["policy_version"] = version
		}
		g, _ := b.group(request)
		for _, m := range g.Members {
			if slices.ContainsFunc(m.Steps, func(s trajectory.Step) bool { return s.PolicyVersion != max(version, 0) }) {
				t.Errorf("a step does not record version %d", version)
			}
		}
		for _, c := range b.takeCalls() {
			salts = append(salts, c.CacheSalt)
		}
	}
	if runs := slices.Compact(salts); len(runs) != 5 || len(slices.Compact(slices.Sorted(slices.Values(runs)))) != 5 {
		t.Errorf("salts %q; want one for both groups of version 7, and one for each other group", runs)
	}
}

func TestAModelIsUsedOnlyIfEveryReplicaListsIt(t *testing.T) {
	b := newBench(t, "policy.model=sim")
	watch := simvllm.Options{EmbedModel: "embedder"}
	watch.Fault = func(c simvllm.Call) simvllm.Fault {
		if !slices.Contains([]string{"", "sim", "step-3"}, c.Model) {
			t.Errorf("a replica was sent the name %q", c.Model)
		}
		return simvllm.NoFault
	}
	b.policy(watch)
	b.policy(watch)
	b.start()
	adapter := t.TempDir()
	b.must(os.WriteFile(filepath.Join(adapter, "adapter_config.json"), []byte("{}"), 0o644))
	for _, url := range b.Policy.URLs {
		for _, name := range []string{"step-3", adapter, "embedder", b.Policy.URLs[0]} {
			b.refused(b.do("POST", "/v1/groups", object{"task": scripted.Task(1), "model": name}), 422, "unknown_model", "lists no adapter")
		}
		server := clienttest.Connect(t, url, client.Options{})
		b.must(server.LoadAdapter(t.Context(), "step-3", adapter))
	}
	_, m := b.group(object{"model": "step-3", "policy_version": 3})
	if calls := b.takeCalls(); m.Model != "step-3" || len(calls) == 0 || slices.ContainsFunc(calls, func(c simvllm.Call) bool { return c.Weights != adapter }) {
		t.Errorf("the group of %s was not all sampled from the adapter", m.Model)
	}
}

func TestAFailedServerIsAnErrorAndShowsNoSecret(t *testing.T) {
	b := newBench(t, "rollout.outage_timeout=50ms")
	b.token = "token-hunter2"
	server := b.policy(simvllm.Options{Fault: failSteps(simvllm.Abort)})
	b.Policy.URLs[0] = strings.Replace(server.URL, "://", "://user:hunter2@", 1)
	b.start()
	failed := b.do("POST", "/v1/groups", object{"task": scripted.Task(1)})
	b.refused(failed, 502, "server_failed", "abort")
	server.Close()
	down := b.do("POST", "/v1/groups", object{"task": scripted.Task(1)})
	b.refused(down, 503, "server_down", "the policy has been down")
	shown := string(slices.Concat(failed.body, down.body, b.ok("GET", "/v1/info", nil), b.ok("GET", "/metrics", nil))) + b.stderr.String()
	if strings.Contains(shown, "hunter2") || !strings.Contains(b.stderr.String(), "abort") || !b.metric("replicas_up 0") {
		t.Error(shown)
	}
}

func TestATaskThatLeavesNoRoomForAWholeReplyIsTheCallersFault(t *testing.T) {
	for _, tokens := range []string{"100", "4200"} { // no room at all, and too little
		t.Run(tokens, func(t *testing.T) {
			b := newBench(t, "policy.context_tokens="+tokens)
			b.policy(simvllm.Options{})
			b.start()
			for _, path := range []string{"/v1/groups", "/v1/environments"} {
				b.refused(b.do("POST", path, object{"task": scripted.Task(1)}), 422, "task_too_long", "a context of "+tokens)
			}
			if !b.metric("environments 0") {
				t.Error("a refused task left an environment open")
			}
		})
	}
}

func TestAGroupOfTheChatAPIHasNoIDsOfItsCompletions(t *testing.T) {
	b := newBench(t, "policy.api=chat")
	b.policy(simvllm.Options{})
	b.start()
	if group := b.ok("POST", "/v1/groups", object{"task": scripted.Task(1)}); !bytes.Contains(group, []byte(`"completion_ids":[]`)) {
		t.Errorf("%.300s", group)
	}
}

// hungGroup returns once a group's three members wait on a policy that never answers.
func (b *bench) hungGroup(ctx context.Context) <-chan response {
	reply := make(chan response, 1)
	go func() { reply <- b.send(b.request(ctx, "POST", "/v1/groups", object{"task": scripted.Task(1)})) }()
	b.awaitMetric("policy_requests 3")
	return reply
}

func TestACallerThatLeavesCancelsItsGroupAndFreesItsPlace(t *testing.T) {
	b := newBench(t, "serve.max_groups=1")
	b.policy(simvllm.Options{Fault: failSteps(simvllm.Hang)})
	b.start()
	for range 2 {
		ctx, leave := context.WithCancel(t.Context())
		reply := b.hungGroup(ctx)
		b.refused(b.do("POST", "/v1/groups", object{"task": scripted.Task(2)}), 429, "busy", "serve.max_groups")
		b.reset(scripted.Task(2)) // environments have places of their own
		leave()
		<-reply
		b.awaitMetric("groups 0")
		b.awaitMetric("policy_requests 0")
	}
	b.awaitMetric(`requests_total{code="499",route="POST /v1/groups"} 2`)
}

func TestStoppingAnswersTheRequestsInProgress(t *testing.T) {
	b := newBench(t)
	b.policy(simvllm.Options{Fault: failSteps(simvllm.Hang)})
	b.start()
	reply := b.hungGroup(t.Context())
	b.must(b.stop())
	b.refused(<-reply, http.StatusServiceUnavailable, "stopping", "stopping")
}

func TestSamplingMayOutlastTheTransferTimeout(t *testing.T) {
	b := newBench(t, "serve.transfer_timeout=1s")
	b.policy(simvllm.Options{Latency: func(c simvllm.Call) time.Duration {
		if isStep(c) {
			return 200 * time.Millisecond
		}
		return 0
	}})
	b.start()
	if g, _ := b.group(object{}); len(g.Members[0].Steps) < 6 {
		t.Error("the group was too short to outlast it")
	}
}
