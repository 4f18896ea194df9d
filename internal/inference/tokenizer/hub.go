package tokenizer

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/cenkalti/backoff/v5"
	"golang.org/x/sync/errgroup"

	"github.com/memroll/memroll/internal/platform/atomicfile"
	"github.com/memroll/memroll/internal/platform/fault"
)

// hub downloads from a Hugging Face hub into the cache that Hugging Face's own
// clients use, so either finds what the other fetched.
type hub struct {
	endpoint, token, cache string
	offline                bool

	transport  http.RoundTripper // nil for the default
	firstPause time.Duration
}

const hubTries = 4

var commitHash = regexp.MustCompile(`^[0-9a-f]{40}$`)

func hubFromEnv() *hub {
	home, _ := os.UserHomeDir()
	cacheHome := cmp.Or(os.Getenv("XDG_CACHE_HOME"), filepath.Join(cmp.Or(home, os.TempDir()), ".cache"))
	hfHome := cmp.Or(os.Getenv("HF_HOME"), filepath.Join(cacheHome, "huggingface"))
	cache := cmp.Or(os.Getenv("HF_HUB_CACHE"), os.Getenv("HUGGINGFACE_HUB_CACHE"), filepath.Join(hfHome, "hub"))
	if rest, ok := strings.CutPrefix(cache, "~/"); ok {
		cache = filepath.Join(home, rest)
	}
	return &hub{
		endpoint:   strings.TrimRight(cmp.Or(strings.TrimSpace(os.Getenv("HF_ENDPOINT")), "https://huggingface.co"), "/"),
		token:      strings.TrimSpace(os.Getenv("HF_TOKEN")),
		cache:      cache,
		offline:    slices.Contains([]string{"1", "on", "yes", "true"}, strings.ToLower(os.Getenv("HF_HUB_OFFLINE"))),
		firstPause: 500 * time.Millisecond,
	}
}

// CachedFolder returns where the Hugging Face cache has a hub id's tokenizer, if
// it does. It makes no request.
func CachedFolder(id string) (dir string, ok bool) {
	_, dir, ok = hubFromEnv().locate(id)
	return dir, ok
}

func (h *hub) locate(id string) (repo, snapshot string, cached bool) {
	repo = filepath.Join(h.cache, "models--"+strings.ReplaceAll(id, "/", "--"))
	ref, _ := os.ReadFile(filepath.Join(repo, "refs", "main"))
	snapshot = filepath.Join(repo, "snapshots", strings.TrimSpace(string(ref)))
	_, err := os.Stat(filepath.Join(snapshot, tokenizerFile))
	return repo, snapshot, err == nil
}

func (h *hub) checkEndpoint() error {
	if u, err := url.Parse(h.endpoint); err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Host == "" {
		return fault.Inputf("HF_ENDPOINT is not a URL; set it to the hub's address, beginning with https://")
	}
	return nil
}

func (h *hub) fetch(ctx context.Context, id string) (Files, error) {
	repo, snapshot, cached := h.locate(id)
	if h.offline {
		if !cached {
			return Files{}, fault.Inputf("tokenizer %s is no folder and is not in %s; unset HF_HUB_OFFLINE to download it", id, h.cache)
		}
		return readFolder(snapshot)
	}
	if err := h.checkEndpoint(); err != nil {
		return Files{}, err
	}
	tries := uint(hubTries)
	if cached {
		tries = 1 // a machine without a network should not wait for what it has
	}
	files, err := h.download(ctx, id, repo, tries)
	switch {
	case err == nil:
		return files, nil
	case ctx.Err() != nil:
		return Files{}, fmt.Errorf("tokenizer %s: %w", id, context.Cause(ctx))
	case cached:
		return readFolder(snapshot)
	}
	switch status, _ := errors.AsType[statusError](err); status {
	case http.StatusUnauthorized, http.StatusForbidden:
		return Files{}, fault.Inputf("tokenizer %s is no folder, and %w; check the name, and set HF_TOKEN if the model is gated or private", id, err)
	case http.StatusNotFound:
		return Files{}, fault.Inputf("tokenizer %s is no folder, and the hub has no such model with a %s; check the name", id, tokenizerFile)
	}
	return Files{}, fmt.Errorf("cannot download tokenizer %s: %w; check the network and HF_ENDPOINT, or give a folder", id, err)
}

// download takes every file from one commit. The cache's pointer to that commit
// is written last, so a download that is cut short leaves the old one in force.
func (h *hub) download(ctx context.Context, id, repo string, lookupTries uint) (files Files, err error) {
	head, err := h.request(ctx, http.MethodHead, id, "main", tokenizerFile, lookupTries)
	if err != nil {
		return Files{}, err
	}
	commit := head.commit
	if !commitHash.MatchString(commit) {
		commit = "" // a mirror that names no commit cannot be cached
	}
	fields := files.optional()
	fields[tokenizerFile] = &files.Tokenizer
	var uncached atomic.Bool
	group, ctx := errgroup.WithContext(ctx)
	for name, field := range fields {
		group.Go(func() error {
			path, absent := filepath.Join(repo, "snapshots", commit, name), filepath.Join(repo, ".no_exist", commit, name)
			if commit != "" {
				data, err := readFile(path)
				if _, errAbsent := os.Stat(absent); err == nil || errAbsent == nil && name != tokenizerFile {
					*field = data
					return nil
				}
			}
			got, err := h.request(ctx, http.MethodGet, id, cmp.Or(commit, "main"), name, hubTries)
			if errors.Is(err, statusError(http.StatusNotFound)) && name != tokenizerFile {
				path = absent
			} else if err != nil {
				return err
			}
			*field = got.body
			if commit == "" || !store(path, got.body) {
				uncached.Store(true)
			}
			return nil
		})
	}
	if err := group.Wait(); err != nil {
		return Files{}, err
	}
	ref := filepath.Join(repo, "refs", "main")
	if old, _ := os.ReadFile(ref); string(old) != commit && !uncached.Load() {
		store(ref, []byte(commit))
	}
	return files, nil
}

// store reports whether it could write to the cache, which may be read-only.
func store(path string, data []byte) bool {
	return os.MkdirAll(filepath.Dir(path), 0o777) == nil && atomicfile.WriteBytes(path, data) == nil
}

type hubReply struct {
	commit string
	body   []byte
}

type statusError int

func (s statusError) Error() string {
	return fmt.Sprintf("the hub answered %d %s", int(s), http.StatusText(int(s)))
}

func (h *hub) request(ctx context.Context, method, id, revision, name string, tries uint) (hubReply, error) {
	pauses := backoff.NewExponentialBackOff()
	pauses.InitialInterval, pauses.Multiplier = h.firstPause, 2
	return backoff.Retry(ctx, func() (hubReply, error) {
		reply, err := h.try(ctx, method, h.endpoint+"/"+id+"/resolve/"+revision+"/"+name)
		if err == nil && method == http.MethodGet && strings.HasSuffix(name, ".json") && !json.Valid(reply.body) {
			return hubReply{}, fmt.Errorf("the hub sent a %s that is not JSON", name)
		}
		status, _ := errors.AsType[statusError](err)
		if errors.Is(err, errTooLarge) || status/100 == 4 && status != http.StatusTooManyRequests && status != http.StatusRequestTimeout {
			err = backoff.Permanent(err)
		}
		return reply, err
	}, backoff.WithBackOff(pauses), backoff.WithMaxTries(tries))
}

func (h *hub) try(ctx context.Context, method, address string) (hubReply, error) {
	timeout := 5 * time.Minute
	if method == http.MethodHead {
		timeout = 15 * time.Second
	}
	ctx, cancel := context.WithTimeoutCause(ctx, timeout, fmt.Errorf("no answer within %v", timeout))
	defer cancel()
	req, err := http.NewRequestWithContext(ctx, method, address, nil)
	if err != nil {
		return hubReply{}, err
	}
	req.Header.Set("User-Agent", "memroll")
	if h.token != "" {
		req.Header.Set("Authorization", "Bearer "+h.token)
	}
	var reply hubReply
	client := http.Client{Transport: h.transport, CheckRedirect: func(next *http.Request, via []*http.Request) error {
		// The hub names the commit as it redirects to storage, which must not see the token.
		reply.commit = cmp.Or(reply.commit, next.Response.Header.Get("X-Repo-Commit"))
		if next.URL.Host != req.URL.Host || next.URL.Scheme != req.URL.Scheme {
			next.Header.Del("Authorization")
		}
		if method == http.MethodHead && reply.commit != "" || len(via) == 10 {
			return http.ErrUseLastResponse
		}
		return nil
	}}
	resp, err := client.Do(req)
	if err != nil {
		return hubReply{}, errors.Unwrap(err) // the url.Error around it has the address, which may be a signed one
	}
	defer resp.Body.Close()
	reply.commit = cmp.Or(reply.commit, resp.Header.Get("X-Repo-Commit"))
	switch {
	case method == http.MethodHead && (resp.StatusCode == http.StatusOK || resp.StatusCode/100 == 3 && reply.commit != ""):
		return reply, nil
	case resp.StatusCode != http.StatusOK:
		return hubReply{}, statusError(resp.StatusCode)
	}
	reply.body, err = readBounded(resp.Body, int(resp.ContentLength))
	return reply, err
}
