package listen_test

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/memroll/memroll/internal/platform/fault"
	"github.com/memroll/memroll/internal/platform/listen"
	"github.com/memroll/memroll/internal/platform/listen/listentest"
)

func TestResolve(t *testing.T) {
	for _, c := range []struct {
		addr, want string
		loopback   bool
	}{
		{"8080", "127.0.0.1:8080", true},
		{":8080", "127.0.0.1:8080", true},
		{"LocalHost:0", "127.0.0.1:0", true},
		{"127.8.9.1:80", "127.8.9.1:80", true},
		{"[::1]:80", "[::1]:80", true},
		{"0.0.0.0:80", "0.0.0.0:80", false},
		{"[::]:80", "[::]:80", false},
		{"localhost.example:80", "localhost.example:80", false},
		{"127.0.0.1.example:80", "127.0.0.1.example:80", false},
	} {
		got, loopback, err := listen.Resolve(c.addr, "t", "")
		if err != nil || got != c.want || loopback != c.loopback {
			t.Errorf("Resolve(%q) = %q, %v, %v; want %q, %v", c.addr, got, loopback, err, c.want, c.loopback)
		}
		for _, token := range []string{"", " \n", "t"} {
			_, _, err := listen.Resolve(c.addr, token, "THE_TOKEN")
			refused := fault.IsInput(err) && strings.Contains(err.Error(), "THE_TOKEN")
			if refused != (!c.loopback && token != "t") || !refused && err != nil {
				t.Errorf("Resolve(%q, %q) = %v", c.addr, token, err)
			}
		}
	}
	for _, addr := range []string{"", "node", "node:", ":65536", ":-1", ":http", "::1", "http://node:80", "hunter2@node:80"} {
		if _, _, err := listen.Resolve(addr, "t", ""); !fault.IsInput(err) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("Resolve(%q) = %v", addr, err)
		}
	}
}

func TestBearer(t *testing.T) {
	for _, c := range []struct {
		token, header string
		want          int
	}{
		{"", "", 204},
		{"secret", "Bearer secret", 204},
		{"secret\n", "bearer secret", 204},
		{"secret", "", 401},
		{"secret", "secret", 401},
		{"secret", "Basic secret", 401},
		{"secret", "Bearer secre", 401},
		{"secret", "Bearer secrets", 401},
		{" ", "Bearer ", 401},
	} {
		r, w := httptest.NewRequest("GET", "/", nil), httptest.NewRecorder()
		r.Header.Set("Authorization", c.header)
		listen.Bearer(c.token, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(204) })).ServeHTTP(w, r)
		if w.Code != c.want || strings.Contains(w.Body.String(), "secre") {
			t.Errorf("token %q, header %q: %d %s", c.token, c.header, w.Code, w.Body)
		}
	}
}

func TestServerTLS(t *testing.T) {
	if config, err := listen.ServerTLS("", ""); config != nil || err != nil {
		t.Errorf("no files: %v, %v", config, err)
	}
	cert, key := listentest.Certificate(t)
	if config, err := listen.ServerTLS(cert, key); err != nil || len(config.Certificates) != 1 {
		t.Errorf("a pair: %v", err)
	}
	_, other := listentest.Certificate(t)
	for _, pair := range [][2]string{{cert, ""}, {"", key}, {cert, other}, {key, cert}, {cert, key + ".absent"}} {
		if _, err := listen.ServerTLS(pair[0], pair[1]); !fault.IsInput(err) {
			t.Errorf("%q: %v", pair, err)
		}
	}
}
