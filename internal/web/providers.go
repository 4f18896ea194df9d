package web

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"regexp"
	"strconv"
	"strings"

	"golang.org/x/sync/errgroup"
	"golang.org/x/time/rate"

	"github.com/memroll/memroll/env"
	"github.com/memroll/memroll/internal/platform/fault"
	"github.com/memroll/memroll/internal/platform/outage"
	"github.com/memroll/memroll/internal/platform/safeurl"
)

// connect readies the two paid services.
func (c *cache) connect(ctx, life context.Context, o Options, paid *bill) error {
	transport := http.DefaultTransport.(*http.Transport).Clone()
	transport.MaxIdleConns, transport.MaxIdleConnsPerHost = 0, 256
	context.AfterFunc(life, transport.CloseIdleConnections)
	// Following a redirect would take us, and the key, to a host that nobody configured.
	connections := &http.Client{Transport: transport, CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }}

	var bad error
	dial := func(name, keyVariable string, at SearchSettings) *service {
		s := &service{
			o: o, name: name, url: strings.TrimRight(at.URL, "/"), key: strings.TrimSpace(os.Getenv(keyVariable)), keyVariable: keyVariable,
			header: http.Header{"Content-Type": {"application/json"}, "Accept": {"application/json"}},
			http:   connections, limiter: rate.NewLimiter(rate.Limit(at.PerMinute)/60, 1), bill: paid,
		}
		if strings.ContainsFunc(s.key, func(r rune) bool { return r <= ' ' || r > '~' }) {
			bad = cmp.Or(bad, fault.Inputf("%s holds a space, a control or a non-ASCII character; set it again", keyVariable))
		}
		if safeurl.Incomplete(at.URL) {
			bad = cmp.Or(bad, fault.Inputf("%s was stored without a part of its path, which may be a key; give the whole URL again", at.URL))
		}
		probe := func(ctx context.Context) error {
			s.limiter.Reserve() // a later call waits in its place
			return s.check(ctx)
		}
		s.guard = &outage.Guard{Service: name, Probe: probe, Limit: o.OutageTimeout, Log: o.Log, Life: life}
		return s
	}
	c.serper = asSerper(dial("the search service", "SERPER_API_KEY", o.Search))
	c.jina = asJina(dial("the page reader", "JINA_API_KEY", SearchSettings(o.Reader)))
	switch {
	case bad != nil:
		return bad
	case c.serper.key == "":
		return fault.Inputf("web.backend is live, so set SERPER_API_KEY")
	case paid.spent():
		o.Log.Warn("web.max_paid_calls is used up, so the first call that is not cached ends the run")
		return nil
	case c.jina.key == "":
		o.Log.Warn("JINA_API_KEY is not set; without a key Jina allows 20 pages a minute, which web.reader.per_minute should match")
	}
	// A wrong key must show now, and not when the first trajectory searches.
	probes, ctx := errgroup.WithContext(ctx)
	probes.Go(func() error { return c.serper.check(ctx) })
	probes.Go(func() error { return c.jina.check(ctx) })
	return probes.Wait()
}

// asSerper leaves the number of results at Serper's 10, which cost one credit.
func asSerper(s *service) *service {
	s.url = strings.TrimSuffix(s.url, "/search") + "/search"
	s.header.Set("X-API-KEY", s.key)
	s.probe, s.read, s.refused = request{Query: "capital of Peru"}, readSerper, result{Passing: true}
	s.asResult = func(*failure) (result, bool) { return result{}, false }
	return s
}

func readSerper(body []byte) (r result, whole bool) {
	var reply struct {
		SearchParameters json.RawMessage
		Organic          []struct{ Title, Link, Snippet, Date string }
	}
	whole = json.Unmarshal(body, &reply) == nil && (reply.Organic != nil || reply.SearchParameters != nil)
	for _, hit := range reply.Organic {
		if url := oneLine(hit.Link); url != "" && len(url) <= longestURL && len(r.Links) < 10 {
			if hit.Date != "" {
				hit.Snippet = hit.Date + ": " + hit.Snippet
			}
			r.Links = append(r.Links, env.Link{Title: clip(oneLine(hit.Title), 512), URL: url, Snippet: clip(oneLine(hit.Snippet), 2048)})
		}
	}
	r.Passing = len(r.Links) == 0
	return r, whole
}

// asJina sends a URL in the body, so no URL can change the request's own path or host.
func asJina(s *service) *service {
	s.url += "/"
	if s.key != "" {
		s.header.Set("Authorization", "Bearer "+s.key)
	}
	s.header.Set("X-Retain-Images", "none")
	// From its own cache, a reader that can fetch nothing would pass.
	s.probe = request{URL: "https://example.com/", NoCache: true}
	s.read = func(body []byte) (result, bool) { return readJina(body, s.o.PageKB) }
	s.asResult, s.refused = unread, problem(true, "The page may not be read.")
	return s
}

// siteError is how the reader passes on a site's status, in a reply whose own is 200.
var siteError = regexp.MustCompile(`(?m)^Target URL returned error (\d{3})`)

func problem(passing bool, format string, args ...any) result {
	return result{Page: env.Page{Problem: fmt.Sprintf(format, args...)}, Passing: passing}
}

func readJina(body []byte, kb int) (_ result, whole bool) {
	var reply struct {
		Data *struct{ Title, Content, Warning string }
	}
	if json.Unmarshal(body, &reply) != nil || reply.Data == nil {
		return result{}, false
	}
	if m := siteError.FindStringSubmatch(reply.Data.Warning); m != nil {
		// Even a 403 often concerns only the machine that the reader used this time.
		status, _ := strconv.Atoi(m[1])
		return problem(status != http.StatusNotFound && status != http.StatusGone, "The site answered with HTTP status %d.", status), true
	}
	page := pageOf(reply.Data.Title, reply.Data.Content, kb)
	return result{Page: page, Passing: page.Text == "" || strings.Contains(reply.Data.Warning, "CAPTCHA")}, true
}

// unread makes a result of a failure that one page can cause.
func unread(f *failure) (result, bool) {
	var reply struct{ Name string }                                  // that of an error, such as AssertionFailureError
	own := json.Unmarshal(f.body, &reply) == nil && reply.Name != "" // and not a proxy's
	switch {
	case f.timedOut, f.status >= http.StatusInternalServerError, own && f.status == http.StatusUnprocessableEntity:
		return problem(true, "The page did not load."), true
	case f.tooLarge && f.status == http.StatusOK, own && f.status == http.StatusRequestEntityTooLarge:
		return problem(false, "The page is too large to read."), true
	case own && f.status == http.StatusBadRequest:
		return problem(true, "There is no site at that address."), true
	case own && f.status == http.StatusUnavailableForLegalReasons:
		return problem(true, "The page may not be read."), true
	}
	return result{}, false
}
