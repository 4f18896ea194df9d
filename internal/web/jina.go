package web

import (
	"encoding/json"
	"fmt"
	"net/http"
	"regexp"
	"strconv"
	"strings"

	"github.com/memroll/memroll/env"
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
	s.url += "/"
	if s.key != "" {
		s.header.Set("Authorization", "Bearer "+s.key)
	}
	s.header.Set("X-Retain-Images", "none")
	// From its own cache, a reader that can fetch nothing would pass.
	s.probe = jinaRequest{URL: "https://example.com/", NoCache: true}
	s.isWhole = func(body []byte) bool {
		var r jinaReply
		return json.Unmarshal(body, &r) == nil && r.Data != nil
	}
	s.read = func(body []byte) result { return readJina(body, s.o.PageKB) }
	s.asResult, s.refused = unread, problem(true, "The page may not be read.")
	return s
}

// siteError is how the reader passes on a site's status, in a reply whose own is 200.
var siteError = regexp.MustCompile(`(?m)^Target URL returned error (\d{3})`)

func problem(passing bool, format string, args ...any) result {
	return result{Page: env.Page{Problem: fmt.Sprintf(format, args...)}, Passing: passing}
}

func readJina(body []byte, kb int) result {
	var reply jinaReply
	_ = json.Unmarshal(body, &reply) // it is whole
	if m := siteError.FindStringSubmatch(reply.Data.Warning); m != nil {
		// Even a 403 often concerns only the machine that the reader used this time.
		status, _ := strconv.Atoi(m[1])
		return problem(status != http.StatusNotFound && status != http.StatusGone, "The site answered with HTTP status %d.", status)
	}
	page := pageOf(reply.Data.Title, reply.Data.Content, kb)
	return result{Page: page, Passing: page.Text == "" || strings.Contains(reply.Data.Warning, "CAPTCHA")}
}

// unread makes a result of a failure that one page can cause.
func unread(f *failure) (result, bool) {
	var reply jinaReply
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
