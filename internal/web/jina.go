package web

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"regexp"
	"strconv"

	"github.com/memroll/memroll/env"
	"github.com/memroll/memroll/internal/client"
)

// jinaRequest has the URL in its body, so no URL can change the request's own path or host.
type jinaRequest struct {
	URL     string `json:"url"`
	NoCache bool   `json:"noCache,omitempty"`
}

type jinaReply struct {
	Data *struct{ Title, Content, Warning string }
	// Name is that of an error, such as AssertionFailureError.
	Name string
}

func asJina(s *service) *service {
	if s.url += "/"; s.key != "" {
		s.header.Set("Authorization", "Bearer "+s.key)
	}
	s.header.Set("X-Retain-Images", "none")
	// From its own cache, a reader that can fetch nothing would pass.
	s.probe = jinaRequest{URL: "https://example.com/", NoCache: true}
	s.isWhole = func(body []byte) bool {
		var r jinaReply
		return json.Unmarshal(body, &r) == nil && r.Data != nil
	}
	return s
}

// siteError is how the reader passes on a site's status, in a reply whose own is 200.
var siteError = regexp.MustCompile(`(?m)^Target URL returned error (\d{3})`)

func problem(passing bool, format string, args ...any) result {
	return result{Page: env.Page{Problem: fmt.Sprintf(format, args...)}, Passing: passing}
}

func (l *live) open(ctx context.Context, url string) (result, error) {
	body, err := l.jina.post(ctx, jinaRequest{URL: url})
	if stalled(err) {
		// The reader passed its probe, but may have come back only just before it.
		body, err = l.jina.post(ctx, jinaRequest{URL: url})
	}
	if err != nil {
		return l.unread(ctx, err)
	}
	var reply jinaReply
	_ = json.Unmarshal(body, &reply) // it is whole
	if m := siteError.FindStringSubmatch(reply.Data.Warning); m != nil {
		status, _ := strconv.Atoi(m[1])
		passing := status >= http.StatusInternalServerError || status == http.StatusTooManyRequests || status == http.StatusRequestTimeout
		return problem(passing, "The site answered with HTTP status %d.", status), nil
	}
	page := pageOf(reply.Data.Title, reply.Data.Content, l.jina.o.PageKB)
	return result{Page: page, Passing: page.Text == ""}, nil
}

// stalled reports whether the reader, though up, ran out of time or failed inside.
func stalled(err error) bool {
	f, ok := errors.AsType[*failure](err)
	return ok && (f.timedOut || f.status >= http.StatusInternalServerError)
}

// unread makes a result of a failure that concerns the page, and not the reader.
func (l *live) unread(ctx context.Context, err error) (result, error) {
	f, ok := errors.AsType[*failure](err)
	if stalled(err) {
		return problem(true, "The page did not load."), nil
	} else if !ok || client.KindOf(err) != client.Rejected {
		return result{}, err
	}
	var reply jinaReply
	own := json.Unmarshal(f.body, &reply) == nil && reply.Name != "" // and not a proxy's
	switch {
	case f.tooLarge, own && f.status == http.StatusRequestEntityTooLarge:
		return problem(false, "The page is too large to read."), nil
	case own && f.status == http.StatusBadRequest:
		return problem(true, "There is no site at that address."), nil
	case own && f.status == http.StatusUnprocessableEntity:
		return problem(true, "The page did not load."), nil
	case own && f.status == http.StatusUnavailableForLegalReasons:
		return problem(true, "The page may not be read."), nil
	}
	return problem(true, "The page may not be read."), l.jina.check(ctx)
}
