package service_test

import (
	"bufio"
	"bytes"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/memroll/memroll/internal/app/service"
	"github.com/memroll/memroll/internal/platform/listen/listentest"
	"github.com/memroll/memroll/internal/testkit/scripted"
	"github.com/memroll/memroll/internal/testkit/simvllm"
	"github.com/memroll/memroll/internal/testkit/testenv"
)

func TestTheOpenAPIFileHasExactlyTheRoutesServed(t *testing.T) {
	b := newBench(t)
	var described []string
	for path, item := range spec.Paths.Map() {
		for method := range item.Operations() {
			described = append(described, method+" "+path)
		}
	}
	if slices.Sort(described); !slices.Equal(described, slices.Sorted(slices.Values(service.Routes()))) {
		t.Errorf("described %q, served %q", described, service.Routes())
	}
	b.start()
	if file, _ := os.ReadFile("openapi.yaml"); !bytes.Equal(b.ok("GET", "/openapi.yaml", nil), file) {
		t.Error("another file is served")
	}
	b.refused(b.do("GET", "/v1/groups", nil), 405, "wrong_method", "takes POST")
	b.refused(b.do("GET", "/v2/groups", nil), 404, "no_route", "/openapi.yaml")
}

func TestAWrongOrMissingTokenGetsNothing(t *testing.T) {
	b := newBench(t)
	b.token = "secret"
	b.policy(simvllm.Options{})
	b.start()
	s := b.reset(scripted.Task(1))
	for _, header := range []string{"", "Bearer wrong"} {
		for _, route := range append(service.Routes(), "GET /absent", "PUT /v1/groups") {
			method, path, _ := strings.Cut(strings.Replace(route, "{id}", s.ID, 1), " ")
			if r := b.do(method, path, object{"task": scripted.Task(1)}, "Authorization", header); path != "/healthz" {
				b.refused(r, 401, "unauthorized", "token")
			} else if r.status != 200 {
				t.Errorf("/healthz: %d", r.status)
			}
		}
	}
	b.ok("GET", s.path(), nil, "Host", "rollout.example")
	if len(b.takeCalls()) > 0 || !b.metric("environments 1") {
		t.Error("a refused request had an effect")
	}
}

func TestAWebPageCannotDriveAServiceWithNoToken(t *testing.T) {
	b := newBench(t)
	b.start()
	post := func(headers ...string) response {
		return b.do("POST", "/v1/environments", object{"task": scripted.Task(1)}, headers...)
	}
	b.refused(post("Host", "page.example:8700"), 403, "forbidden", "Host")
	b.refused(post("Origin", "https://page.example"), 403, "forbidden", "web pages")
	b.refused(post("Origin", "null"), 403, "forbidden", "web pages")
	b.refused(b.do("GET", "/metrics", nil, "Sec-Fetch-Site", "cross-site"), 403, "forbidden", "web pages")
	for _, kind := range []string{"", "text/plain", "text/plain; application/json", "application/x-www-form-urlencoded"} {
		b.refused(post("Content-Type", kind), 415, "wrong_content_type", "application/json")
	}
	if !b.metric("environments 0") {
		t.Error("a refused request had an effect")
	}
	for _, host := range []string{"localhost:9", "localhost", "[::1]:9"} {
		if r := post("Host", host, "Content-Type", "application/json; charset=utf-8"); r.status != 201 {
			t.Errorf("%s: %d %s", host, r.status, r.body)
		}
	}
}

func TestTLS(t *testing.T) {
	b := newBench(t)
	b.Serve.TLSCert, b.Serve.TLSKey = listentest.Certificate(t)
	pem, _ := os.ReadFile(b.Serve.TLSCert)
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(pem)
	b.client.Transport = &http.Transport{TLSClientConfig: &tls.Config{RootCAs: roots}}
	b.start()
	b.reset(scripted.Task(1))
	b.url = strings.Replace(b.url, "https:", "http:", 1)
	if r, err := b.client.Get(b.url + "/healthz"); err == nil {
		if r.Body.Close(); r.StatusCode != 400 {
			t.Errorf("plain HTTP got %d", r.StatusCode)
		}
	}
}

func TestBadRequestsNameTheirCause(t *testing.T) {
	b := newBench(t, "serve.max_body_mb=1")
	b.policy(simvllm.Options{})
	b.start()
	encoded, _ := json.Marshal(scripted.Task(1))
	task, step := string(encoded), b.reset(scripted.Task(1)).path()+"/step"
	with := func(fields string) string { return `{"task":` + task + fields + "}" }
	for _, c := range []struct{ path, body, code, words string }{
		{"/v1/groups", "", "bad_request", "empty"},
		{"/v1/groups", "[]", "bad_request", "a JSON object"},
		{"/v1/groups", "{]", "bad_request", "byte 2"},
		{"/v1/groups", with("") + with(""), "bad_request", "more follows"},
		{"/v1/groups", with(`,"model":"` + "\xff" + `"`), "bad_request", "UTF-8"},
		{"/v1/groups", with(`,"version":1`), "bad_request", `"version"; this request takes task, policy_version`},
		{"/v1/groups", with(`,"policy":"` + b.Policy.URLs[0] + `"`), "bad_request", `unknown field "policy"`},
		{"/v1/groups", with(`,"policy_version":-1`), "bad_request", "at least 0"},
		{"/v1/groups", with(`,"policy_version":1.5`), "bad_request", `"policy_version" must hold a whole number`},
		{"/v1/groups", with(`,"model":3`), "bad_request", `"model" must be text`},
		{"/v1/groups", with(`,"place":-1`), "bad_request", "from 0"},
		{"/v1/groups", "{}", "bad_task", "expected an object"},
		{"/v1/groups", fmt.Sprintf(`{"task":%q}`, scripted.Tasks(t, 0, 1)), "bad_task", "expected an object"},
		{"/v1/groups", strings.Replace(with(""), `"answers"`, `"answer"`, 1), "bad_task", `question "q0" has no answers`},
		{"/v1/environments", strings.Replace(with(""), `"d1"`, `"d0"`, 1), "bad_task", "duplicate document id"},
		{"/v1/environments", strings.Replace(with(""), `{"id"`, `{"format":4,"id"`, 1), "bad_task", "upgrade memroll"},
		{step, `{"completion":""}`, "bad_request", `"step" is missing`},
		{step, `{"step":0}`, "bad_request", "either"},
		{step, `{"step":0,"completion":"","completion_ids":[]}`, "bad_request", "either"},
		{step, `{"step":0,"completion_ids":[1,-100]}`, "bad_request", "completion_ids[1]"},
		{step, `{"step":0,"completion_ids":[null]}`, "bad_request", "completion_ids[0]"},
		{step, `{"step":0,"completion_ids":[[1]]}`, "bad_request", "whole number"},
		{step, `{"step":0,"completion_ids":"1"}`, "bad_request", "a list"},
	} {
		b.refused(b.do("POST", c.path, []byte(c.body)), 400, c.code, c.words)
	}
	b.refused(b.do("POST", "/v1/groups", []byte(with("")), "Accept", "text/csv"), 406, "wrong_accept", arrowType)
	b.refused(b.do("POST", "/v1/groups", []byte(with("")), "Content-Encoding", "gzip"), 415, "wrong_content_type", "uncompressed")
	for _, length := range []int64{1<<20 + 1, -1} {
		r := b.request(t.Context(), "POST", "/v1/groups", bytes.Repeat([]byte(" "), 1<<20+1))
		r.ContentLength = length
		b.refused(b.send(r), 413, "too_large", "serve.max_body_mb")
	}
	if len(b.takeCalls()) > 0 || !b.metric("environment_steps_total 0") || !b.metric("environments 1") {
		t.Error("a refused request had an effect")
	}

	for range 2 {
		b.do("POST", "/v1/environments", []byte(strings.Replace(with(""), `"evidence"`, `"evidense"`, 1)))
		task += " "
	}
	if strings.Count(b.stderr.String(), `unknown field "evidense"`) != 1 {
		t.Errorf("the log: %s", b.stderr.String())
	}
}

// begin sends the head of a request for an environment, whose body has the given length.
func (b *bench) begin(length int) (net.Conn, func() response) {
	conn, err := net.Dial("tcp", strings.TrimPrefix(b.url, "http://"))
	b.must(err)
	b.Cleanup(func() { conn.Close() })
	fmt.Fprintf(conn, "POST /v1/environments HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json\r\nContent-Length: %d\r\n\r\n", length)
	return conn, func() response {
		r, err := http.ReadResponse(bufio.NewReader(conn), nil)
		b.must(err)
		defer r.Body.Close()
		body, _ := io.ReadAll(r.Body)
		return response{r.StatusCode, r.Header, body}
	}
}

func TestACallerThatStallsLosesItsPlace(t *testing.T) {
	b := newBench(t, "serve.transfer_timeout=1s", "serve.max_requests=1")
	b.start()
	_, reply := b.begin(10)
	b.refused(reply(), 408, "too_slow", "serve.transfer_timeout")
	b.reset(scripted.Task(1))
}

func TestACallerThatSendsAllBeforeReadingLearnsThatTheServiceIsBusy(t *testing.T) {
	b := newBench(t, "serve.max_requests=1")
	b.start()
	for b.do("GET", "/v1/environments/none", nil).status != 429 {
		b.begin(10)
	}
	conn, reply := b.begin(12 << 20)
	_, err := conn.Write(make([]byte, 12<<20))
	b.must(err)
	b.refused(reply(), 429, "busy", "serve.max_requests")
}

func TestThePythonExample(t *testing.T) {
	python := testenv.Python(t)
	b := newBench(t)
	b.token = "secret"
	vllm := b.policy(simvllm.Options{})
	b.start()
	cmd := exec.CommandContext(t.Context(), python, filepath.Join(testenv.Root(t), "examples", "service_client.py"), b.url, vllm.URL)
	cmd.Env = append(os.Environ(), service.TokenVariable+"="+b.token, "no_proxy=*")
	out, err := cmd.CombinedOutput()
	want := regexp.MustCompile(`^group: 12 steps, rewards \[[01]\.0, [01]\.0, [01]\.0\]\nepisode: 4 steps, reward [01]\n$`)
	if err != nil || !want.Match(out) || !b.metric("environments 0") {
		t.Errorf("%v\n%s", err, out)
	}
}
