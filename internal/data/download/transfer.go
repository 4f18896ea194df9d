package download

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/memroll/memroll/internal/platform/fault"
	"github.com/memroll/memroll/internal/platform/outage"
	"github.com/memroll/memroll/internal/platform/progress"
)

const (
	// attempts in a row may fail without bringing the file further.
	attempts = 4
	// silence is how long a server may send nothing.
	silence = time.Minute
)

// transfer fills one partial file. Beside it lies the server's name for the
// version that its bytes are of, so that two versions are never joined.
type transfer struct {
	url, path string
	// hashed says that a checksum will show a file that was cut short.
	hashed      bool
	have, total atomic.Int64
}

// permanent is a failure that a retry would only repeat.
type permanent struct{ error }

func (t *transfer) versionFile() string { return t.path + ".version" }

func (t *transfer) discard() (err error) {
	for _, path := range []string{t.path, t.versionFile()} {
		if e := os.Remove(path); !errors.Is(e, os.ErrNotExist) {
			err = errors.Join(err, e)
		}
	}
	return err
}

func (t *transfer) run(ctx context.Context, name string, display *progress.Display) error {
	if _, ok := parseURL(t.url); !ok {
		return fault.Inputf("its address is not a URL; set HF_ENDPOINT to the hub's address, beginning with https://")
	}
	display.Logger().Info("downloading " + name)
	if info, err := os.Stat(t.path); err == nil {
		t.have.Store(info.Size())
	}
	defer display.Follow("MB", func() progress.Status {
		return progress.Status{Done: int(t.have.Load() / 1e6), Total: int(t.total.Load() / 1e6)}
	})()
	for failures, furthest := 0, t.have.Load(); ; {
		err := t.attempt(ctx)
		if _, isPermanent := errors.AsType[permanent](err); err == nil || isPermanent {
			return err
		}
		failures++
		if t.have.Load() > furthest {
			failures, furthest = 0, t.have.Load()
		}
		if failures == attempts {
			return fmt.Errorf("%w; the same command goes on from %d MB", err, t.have.Load()/1e6)
		}
		if !outage.Pause(ctx, failures) {
			return context.Cause(ctx)
		}
	}
}

func (t *transfer) attempt(ctx context.Context) (err error) {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	watchdog := time.AfterFunc(silence, func() { cancel(fmt.Errorf("the server sent nothing for %v", silence)) })
	defer watchdog.Stop()

	req, err := http.NewRequestWithContext(ctx, http.MethodGet, t.url, nil)
	if err != nil {
		return permanent{err}
	}
	req.Header.Set("Accept-Encoding", "identity") // or a range would count other bytes
	version, _ := os.ReadFile(t.versionFile())    // without it, we start over
	if len(version) > 0 && t.have.Load() > 0 {
		req.Header.Set("Range", fmt.Sprintf("bytes=%d-", t.have.Load()))
		req.Header.Set("If-Range", string(version))
	}
	reply, err := http.DefaultClient.Do(req)
	if err != nil {
		// The url.Error around the cause has the address, which may be a signed one.
		return fmt.Errorf("%s: %w", req.URL.Host, errors.Unwrap(err))
	}
	defer reply.Body.Close()
	if err := t.accept(req.URL.Host, reply, string(version)); err != nil {
		return err
	}
	file, err := os.OpenFile(t.path, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o666)
	if err != nil {
		return permanent{err}
	}
	defer file.Close()
	for buffer := make([]byte, 1<<18); ; watchdog.Reset(silence) {
		n, err := reply.Body.Read(buffer)
		if _, err := file.Write(buffer[:n]); err != nil {
			return permanent{err}
		}
		t.have.Add(int64(n))
		if errors.Is(err, io.EOF) && t.have.Load() >= t.total.Load() {
			if t.have.Load() == 0 {
				return permanent{errors.Join(fmt.Errorf("%s sent an empty file; try later", req.URL.Host), file.Close(), t.discard())}
			}
			return file.Sync()
		} else if err != nil {
			return fmt.Errorf("the transfer was cut: %w", cmp.Or(context.Cause(ctx), err))
		}
	}
}

// accept readies the partial file for a reply's body.
func (t *transfer) accept(host string, reply *http.Response, had string) error {
	version := reply.Header.Get("ETag")
	if version == "" || strings.HasPrefix(version, "W/") {
		version = reply.Header.Get("Last-Modified")
	}
	var from, to, total int64
	_, _ = fmt.Sscanf(reply.Header.Get("Content-Range"), "bytes %d-%d/%d", &from, &to, &total)
	// A server that has checked If-Range need not name the version again.
	same := version == had || version == ""
	// Without a length, a body that ends with its connection looks whole wherever it is cut.
	framed := reply.ContentLength >= 0 || reply.ProtoMajor >= 2 || slices.Contains(reply.TransferEncoding, "chunked")
	switch status := reply.StatusCode; {
	case status == http.StatusPartialContent && from == t.have.Load() && same && (total > 0 || t.hashed):
		t.total.Store(total)
		return nil
	case status == http.StatusRequestedRangeNotSatisfiable && same && had != "" && reply.Header.Get("Content-Range") == fmt.Sprint("bytes */", t.have.Load()):
		t.total.Store(t.have.Load()) // the file is whole already
		reply.Body = http.NoBody
		return nil
	case status == http.StatusPartialContent || status == http.StatusRequestedRangeNotSatisfiable:
		t.have.Store(0)
		return errors.Join(fmt.Errorf("%s cannot go on from where the transfer stopped", host), t.discard())
	case status == http.StatusTooManyRequests || status >= 500:
		return fmt.Errorf("%s answers %s", host, reply.Status)
	case status != http.StatusOK:
		return permanent{fmt.Errorf("%s answers %s; the file may have moved", host, reply.Status)}
	case strings.HasPrefix(reply.Header.Get("Content-Type"), "text/html"):
		return permanent{fmt.Errorf("%s sent a web page in its place, as it does when a quota is spent; try later, or save the file in the folder by hand", host)}
	case !framed && !t.hashed:
		return permanent{fmt.Errorf("%s does not say how long the file is, so a cut would go unseen; save it in the folder by hand", host)}
	}
	t.have.Store(0)
	t.total.Store(max(reply.ContentLength, 0))
	if err := errors.Join(t.discard(), os.WriteFile(t.versionFile(), []byte(version), 0o666)); err != nil {
		return permanent{err}
	}
	return nil
}
