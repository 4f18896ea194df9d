package download_test

import (
	"archive/zip"
	"bytes"
	"context"
	"crypto/sha256"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/memroll/memroll/internal/data/download"
	"github.com/memroll/memroll/internal/platform/progress"
)

// publisher serves one file. Each request first meets the next of its faults.
type publisher struct {
	sync.Mutex
	content string
	faults  []http.HandlerFunc
	ranges  []string
}

func (p *publisher) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	p.Lock()
	defer p.Unlock()
	p.ranges = append(p.ranges, r.Header.Get("Range"))
	w.Header().Set("ETag", fmt.Sprintf(`"%x"`, sha256.Sum256([]byte(p.content))))
	if len(p.faults) > 0 {
		fault := p.faults[0]
		p.faults = p.faults[1:]
		fault(w, r)
		return
	}
	http.ServeContent(w, r, "data.json", time.Time{}, strings.NewReader(p.content))
}

func (p *publisher) cut(w http.ResponseWriter, _ *http.Request) {
	w.Header().Set("Content-Length", fmt.Sprint(len(p.content)))
	_, _ = io.WriteString(w, p.content[:4])
}

func status(code int) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(code) }
}

func (p *publisher) get(ctx context.Context, t *testing.T, f download.File, dir string) error {
	server := httptest.NewServer(p)
	defer server.Close()
	f.URL = server.URL
	_, err := download.Set{Files: []download.File{f}}.Get(ctx, dir, progress.NewDisplay(io.Discard))
	return err
}

// visible returns the folder's files as "name=content", without the lock.
func visible(dir string) (files []string) {
	entries, _ := os.ReadDir(dir)
	for _, e := range entries {
		if content, _ := os.ReadFile(filepath.Join(dir, e.Name())); e.Name() != ".download.lock" {
			files = append(files, e.Name()+"="+string(content))
		}
	}
	return files
}

func TestACutTransferGoesOnFromWhereItStopped(t *testing.T) {
	t.Parallel()
	p, dir := &publisher{content: "0123456789"}, t.TempDir()
	p.faults = []http.HandlerFunc{p.cut, status(503)}
	f := download.File{Name: "a.json", SHA256: fmt.Sprintf("%x", sha256.Sum256([]byte(p.content)))}
	for range 2 { // the second finds it there
		if err := p.get(t.Context(), t, f, dir); err != nil {
			t.Fatal(err)
		}
	}
	if got := visible(dir); !slices.Equal(got, []string{"a.json=0123456789"}) || !slices.Equal(p.ranges, []string{"", "bytes=4-", "bytes=4-"}) {
		t.Errorf("%q after the ranges %q", got, p.ranges)
	}
}

func TestALaterCommandResumesAndNeverJoinsTwoVersions(t *testing.T) {
	t.Parallel()
	for _, later := range []string{"0123456789", "abcdefghijk"} {
		p, dir := &publisher{content: "0123456789"}, t.TempDir()
		ctx, interrupt := context.WithCancel(t.Context())
		p.faults = []http.HandlerFunc{p.cut, func(w http.ResponseWriter, _ *http.Request) { interrupt(); w.WriteHeader(503) }}
		if err := p.get(ctx, t, download.File{Name: "a.json"}, dir); err == nil || slices.Contains(visible(dir), "a.json=0123") {
			t.Fatalf("%v, leaving %q", err, visible(dir))
		}
		p.content = later
		if err := p.get(t.Context(), t, download.File{Name: "a.json"}, dir); err != nil || !slices.Equal(visible(dir), []string{"a.json=" + later}) || p.ranges[2] != "bytes=4-" {
			t.Errorf("%v, leaving %q after the ranges %q", err, visible(dir), p.ranges)
		}
	}
}

func TestWhatIsNotTheFileIsRefusedAndNotKept(t *testing.T) {
	t.Parallel()
	page := func(w http.ResponseWriter, _ *http.Request) {
		_, _ = io.WriteString(w, "<!DOCTYPE html><p>Quota exceeded")
	}
	for want, faults := range map[string][]http.HandlerFunc{"may have moved": {status(404)}, "a web page": {page}, "SHA-256": nil} {
		p, dir := &publisher{content: "other", faults: faults}, t.TempDir()
		if err := p.get(t.Context(), t, download.File{Name: "a.json", SHA256: "00"}, dir); err == nil || !strings.Contains(err.Error(), want) || visible(dir) != nil {
			t.Errorf("got %v and %q, want %q", err, visible(dir), want)
		}
	}
}

func TestOnlyTheNamedMembersLeaveAnArchive(t *testing.T) {
	t.Parallel()
	var archive bytes.Buffer
	z := zip.NewWriter(&archive)
	for _, name := range []string{"__MACOSX/data/._dev.json", "data/dev.json", "data/test.json", "deep/er/train.json"} {
		w, _ := z.Create(name)
		_, _ = io.WriteString(w, name)
	}
	_ = z.Close()
	p, dir := &publisher{content: archive.String()}, t.TempDir()
	if err := p.get(t.Context(), t, download.File{Name: "a.zip", Members: []string{"dev.json", "train.json"}}, dir); err != nil {
		t.Fatal(err)
	}
	if got := visible(dir); !slices.Equal(got, []string{"dev.json=data/dev.json", "train.json=deep/er/train.json"}) {
		t.Errorf("got %q", got)
	}
}

// raw sends a reply as it is written, and closes the connection.
func raw(reply string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		conn, _, _ := http.NewResponseController(w).Hijack()
		_, _ = io.WriteString(conn, "HTTP/1.1 "+strings.ReplaceAll(reply, "\n", "\r\n"))
		_ = conn.Close()
	}
}

func TestAFileIsNamedOnlyWhenItIsKnownToBeWhole(t *testing.T) {
	t.Parallel()
	const content, dated, chunked = "0123456789", "200 OK\nLast-Modified: Mon, 01 Jan 2024 00:00:00 GMT\n", "Transfer-Encoding: chunked\n\na\n0123456789\n"
	const cut = dated + "Content-Length: 10\n\n0123"
	for name, c := range map[string]struct {
		replies      []string
		sum, refusal string
		requests     int
	}{
		"no length":               {replies: []string{"200 OK\n\n0123"}, refusal: "how long", requests: 1},
		"no length, but a hash":   {replies: []string{"200 OK\n\n" + content}, sum: fmt.Sprintf("%x", sha256.Sum256([]byte(content))), requests: 1},
		"chunked":                 {replies: []string{dated + chunked + "0\n\n"}, requests: 1},
		"empty":                   {replies: []string{"200 OK\nContent-Length: 0\n\n"}, refusal: "empty", requests: 1},
		"a part of no total":      {replies: []string{cut, "206 Part\nContent-Range: bytes 4-5/*\nContent-Length: 2\n\n45"}, requests: 3},
		"a part with no date":     {replies: []string{cut, "206 Part\nContent-Range: bytes 4-9/10\n\n456789"}, requests: 2},
		"nothing left to send":    {replies: []string{dated + chunked, "416 No\nContent-Range: bytes */10\n\nno such range"}, requests: 2},
		"shorter than we have it": {replies: []string{cut, "416 No\nContent-Range: bytes */3\n\n"}, requests: 3},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			p, dir, want := &publisher{content: content}, t.TempDir(), []string{"a.json=" + content}
			for _, reply := range c.replies {
				p.faults = append(p.faults, raw(reply))
			}
			if c.refusal != "" {
				want = nil
			}
			err := p.get(t.Context(), t, download.File{Name: "a.json", SHA256: c.sum}, dir)
			p.Lock()
			defer p.Unlock()
			if (err != nil) != (want == nil) || !strings.Contains(fmt.Sprint(err), c.refusal) || !slices.Equal(visible(dir), want) || len(p.ranges) != c.requests {
				t.Errorf("%v, leaving %q after the ranges %q", err, visible(dir), p.ranges)
			}
		})
	}
}

func TestTheHubsAddressIsTrimmedAndItsPasswordNeverShown(t *testing.T) {
	t.Setenv("HF_ENDPOINT", " https://hub.example/\n")
	if got := download.Catalog()[0].Files[0].URL; !strings.HasPrefix(got, "https://hub.example/datasets/") {
		t.Error(got)
	}
	for _, endpoint := range []string{"https://me:secret@hub example", "https://me:secret/x@hub.example", "me:secret@hub.example"} {
		t.Setenv("HF_ENDPOINT", endpoint)
		_, err := download.Catalog()[0].Get(t.Context(), t.TempDir(), progress.NewDisplay(io.Discard))
		if got := fmt.Sprint(err); !strings.Contains(got, "HF_ENDPOINT") || strings.Contains(got, "secret") {
			t.Errorf("%s: %s", endpoint, got)
		}
	}
}

func TestADamagedMemberSaysWhatToDelete(t *testing.T) {
	t.Parallel()
	var archive bytes.Buffer
	z := zip.NewWriter(&archive)
	w, _ := z.CreateHeader(&zip.FileHeader{Name: "dev.json", Method: zip.Store})
	_, _ = io.WriteString(w, "sound")
	_ = z.Close()
	p, dir := &publisher{content: strings.Replace(archive.String(), "sound", "wrong", 1)}, t.TempDir()
	err := p.get(t.Context(), t, download.File{Name: "a.zip", Members: []string{"dev.json"}}, dir)
	if !strings.Contains(fmt.Sprint(err), "delete "+filepath.Join(dir, "a.zip")+" and try again") || len(visible(dir)) != 1 {
		t.Errorf("%v, leaving %q", err, visible(dir))
	}
}
