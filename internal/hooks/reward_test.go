package hooks_test

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os/exec"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/memroll/memroll/internal/hooks"
	"github.com/memroll/memroll/internal/hooks/python"
	"github.com/memroll/memroll/internal/inference/client"
	"github.com/memroll/memroll/internal/inference/remote"
	"github.com/memroll/memroll/internal/platform/fault"
	"github.com/memroll/memroll/internal/testkit/testenv"
	"github.com/memroll/memroll/reward"
	"github.com/memroll/memroll/task"
	"github.com/memroll/memroll/trajectory"
)

// returns is a function with one result.
type returns string

func (r returns) Reward(context.Context, python.Argument) (json.RawMessage, error) {
	return []byte(r), nil
}

func TestOnlyTrainableNumbersUnderPlainNamesBecomeAReward(t *testing.T) {
	s := reward.Settings{Function: "mine.py:f", Terms: "tokens=1"}
	rewardFor := func(result string) (trajectory.Trajectory, error) {
		m := trajectory.Trajectory{Details: &trajectory.Details{Score: 7}}
		if err := hooks.NewTask(task.Task{}).Reward(t.Context(), returns(result), s, hooks.Attempt{Trajectory: &m}); err != nil {
			return m, err
		}
		err := s.AddTerms(task.Task{}, &m)
		return m, err
	}
	for result, want := range map[string]string{
		"0.5\n":                       "0.5 map[function:0.5 tokens:0]",
		"-0.0":                        "0 map[function:0 tokens:0]",
		"{}":                          "0 map[tokens:0]",
		`{"memory_size": 1, "é/": 2}`: "3 map[memory_size:1 tokens:0 é/:2]",
		`{"a":0.1,"b":0.2,"c":0.3}`:   "0.6000000000000001 map[a:0.1 b:0.2 c:0.3 tokens:0]",
		`{"a":0.3,"b":0.2,"c":0.1}`:   "0.6000000000000001 map[a:0.3 b:0.2 c:0.1 tokens:0]",
	} {
		if m, err := rewardFor(result); err != nil || fmt.Sprint(m.Reward, m.Details.Terms) != want {
			t.Errorf("%s gives %v %v, %v; want %s", result, m.Reward, m.Details.Terms, err, want)
		}
	}
	var many []string
	for i := range 65 {
		many = append(many, fmt.Sprintf(`"t%d":1`, i))
	}
	for _, result := range []string{
		"", "null", "NaN", "1e999", "1e13", "true", `"1"`, "[1]", "1 2", "<html>1</html>", `{"a":1`, `{"a":1}{}`,
		`{"a":null}`, `{"a":"1"}`, `{"a":{"b":1}}`, `{"a":1,"a":2}`, `{"a":1,"\u0061":2}`, `{"a":1e13,"b":-1e13}`,
		`{"":1}`, `{" a":1}`, `{"a\nb":1}`, `{"a\u001b":1}`, `{"a\u202e":1}`, `{"\ud800":1}`, `{"tokens":1}`,
		`{"` + strings.Repeat("a", 65) + `":1}`, "{" + strings.Join(many, ",") + "}",
	} {
		if m, err := rewardFor(result); !fault.IsIsolated(err) || !strings.HasPrefix(err.Error(), "mine.py:f returned ") || m.Details.Function != nil {
			t.Errorf("%.40s gives %v, %v", result, m.Details.Function, err)
		}
	}
}

func TestAnAnswerersStepIsMarkedAndCostsThePolicyNoTokens(t *testing.T) {
	step := trajectory.Step{Phase: trajectory.PhaseAnswer, Completion: "<answer>Oslo</answer>", ByAnswerer: true}
	m := trajectory.Trajectory{Steps: []trajectory.Step{step}, Details: &trajectory.Details{}}
	parts, err := hooks.NewTask(task.Task{ID: "t"}).Argument(hooks.Attempt{Trajectory: &m})
	testenv.Must(t, err)
	for _, want := range []string{`"by_answerer":true`, `"completion_tokens":0`} {
		if argument := string(parts.JSON()); !strings.Contains(argument, want) {
			t.Errorf("want %s in %s", want, argument)
		}
	}
}

func TestNoListOrDictIsNull(t *testing.T) {
	web := task.Task{ID: "w", Env: task.Web, Questions: []task.Question{{ID: "q", Unanswerable: true}}}
	m := trajectory.Trajectory{Steps: make([]trajectory.Step, 1), Details: &trajectory.Details{}}
	parts, err := hooks.NewTask(web).Argument(hooks.Attempt{Trajectory: &m})
	argument := parts.JSON()
	for _, want := range []string{`"documents":[]`, `"answers":[]`, `"actions":[]`, `"retrieved":[]`, `"predictions":{}`, `"memory":[]`} {
		if err != nil || !json.Valid(argument) || !strings.Contains(string(argument), want) {
			t.Errorf("want %s in %s, %v", want, argument, err)
		}
	}
	if web.Questions[0].Answers != nil {
		t.Error("the caller's task was changed")
	}
}

func serve(t *testing.T, path string, timeout time.Duration, h http.HandlerFunc) (*hooks.Server, context.Context) {
	listener := httptest.NewServer(h)
	t.Cleanup(listener.Close)
	s, err := hooks.NewServer(listener.URL+path, timeout, remote.Options{OutageTimeout: time.Minute, Log: slog.New(slog.DiscardHandler)})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(s.Close)
	return s, client.Limit(t.Context(), client.Options{Backoff: time.Millisecond})
}

func TestAServerGetsItsExactAddressAndOnlyItsOwnKey(t *testing.T) {
	t.Setenv("OPENAI_API_KEY", "another server's")
	for _, key := range []string{"", "its-own-key"} {
		t.Setenv("MEMROLL_REWARD_KEY", key)
		s, ctx := serve(t, "/s3cret-path/v1?token=hunter2", time.Minute, func(w http.ResponseWriter, r *http.Request) {
			if r.RequestURI != "/s3cret-path/v1?token=hunter2" || strings.TrimPrefix(r.Header.Get("Authorization"), "Bearer ") != key {
				t.Errorf("%s with %v", r.RequestURI, r.Header)
			}
			if key == "" {
				w.WriteHeader(http.StatusUnauthorized)
			}
			fmt.Fprint(w, r.RequestURI, key)
		})
		_, err := s.Reward(ctx, python.Argument{Rest: []byte("{}")})
		if text := fmt.Sprint(err); err == nil || strings.Contains(text, "hunter2") || strings.Contains(text, "s3cret") || strings.Contains(text, "its-own") {
			t.Errorf("the error is %v", err)
		}
	}
}

func TestAServersOutageIsWaitedOutAndItsFailureOnOneTrajectoryIsNot(t *testing.T) {
	var down atomic.Int32
	s, ctx := serve(t, "", time.Minute, func(w http.ResponseWriter, r *http.Request) {
		if body, _ := io.ReadAll(r.Body); down.Add(-1) >= 0 || strings.Contains(string(body), "bad") {
			w.WriteHeader(http.StatusInternalServerError)
		}
		fmt.Fprint(w, 1)
	})
	for _, failures := range []int32{0, 4} { // a call's attempts, and the first probe
		down.Store(failures)
		if result, err := s.Reward(ctx, python.Argument{Rest: []byte("good")}); string(result) != "1" {
			t.Errorf("after %d failures: %s, %v", failures, result, err)
		}
	}
	if result, err := s.Reward(ctx, python.Argument{Rest: []byte("bad")}); !fault.IsTransient(err) {
		t.Errorf("%s, %v", result, err)
	}
}

func TestAServerThatHangsCostsItsTask(t *testing.T) {
	s, ctx := serve(t, "", 20*time.Millisecond, func(_ http.ResponseWriter, r *http.Request) {
		_, _ = io.ReadAll(r.Body)
		<-r.Context().Done()
	})
	s.FailFast = true // or its probe would hang too, which is an outage
	if _, err := s.Reward(ctx, python.Argument{Rest: []byte("{}")}); !fault.IsIsolated(err) || !strings.Contains(err.Error(), "no reply within 20ms") {
		t.Error(err)
	}
}

func BenchmarkArgument(b *testing.B) {
	long := task.Task{ID: "t"}
	for i := range 200 {
		long.Documents = append(long.Documents, task.Document{ID: fmt.Sprint(i), Text: strings.Repeat("some words ", 60)})
	}
	m := trajectory.Trajectory{Details: &trajectory.Details{}}
	for range 12 {
		action := trajectory.Action{Op: trajectory.Create, Text: strings.Repeat("a fact ", 40)}
		m.Steps = append(m.Steps, trajectory.Step{Completion: strings.Repeat("thinking ", 200), Actions: []trajectory.Action{action, action, action}})
	}
	encoded := hooks.NewTask(long)
	for b.Loop() {
		if err := encoded.Reward(b.Context(), returns(`{"a":1,"b":2}`), reward.Settings{}, hooks.Attempt{Trajectory: &m}); err != nil {
			b.Fatal(err)
		}
	}
}

// Its queue takes 5 connections, and it closes each after one reply.
const plainServer = `
import http.server
class Handler(http.server.BaseHTTPRequestHandler):
    def do_POST(self):
        self.rfile.read(int(self.headers["Content-Length"]))
        self.send_response(200)
        self.end_headers()
        self.wfile.write(b"1")
server = http.server.HTTPServer(("127.0.0.1", 0), Handler)
print(server.server_port, flush=True)
server.serve_forever()
`

func TestPythonsPlainServerTakesABurstOfCalls(t *testing.T) {
	process := exec.CommandContext(t.Context(), testenv.Python(t), "-c", plainServer)
	out, _ := process.StdoutPipe()
	if err := process.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = process.Wait() })
	var port string
	if _, err := fmt.Fscan(out, &port); err != nil {
		t.Fatal(err)
	}
	s, err := hooks.NewServer("127.0.0.1:"+port, time.Minute, remote.Options{})
	if err != nil {
		t.Fatal(err)
	}
	defer s.Close()
	s.FailFast = true
	var calls errgroup.Group
	for range 512 {
		calls.Go(func() error {
			m := trajectory.Trajectory{Details: &trajectory.Details{}}
			once := client.Limit(t.Context(), client.Options{Attempts: 1})
			return hooks.NewTask(task.Task{}).Reward(once, s, reward.Settings{}, hooks.Attempt{Trajectory: &m})
		})
	}
	if err := calls.Wait(); err != nil {
		t.Error(err)
	}
}
