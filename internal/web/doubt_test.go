package web_test

import (
	"context"
	"errors"
	"net/http"
	"os"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/memroll/memroll/internal/platform/outage"
	"github.com/memroll/memroll/internal/web"
)

// In these outages a service answers each request as it would a dead link or a hopeless query.
func TestAServiceThatFindsNothingAtAllIsDown(t *testing.T) {
	for name, c := range map[string]struct {
		status int
		body   string
	}{
		"search":     {200, `{"searchParameters":{},"organic":[]}`},
		"no browser": {422, jinaError(422, "AssertionFailureError")},
		"no names":   {400, jinaError(400, "ParamValidationError")},
		"blocked":    {451, jinaError(451, "SecurityCompromiseError")},
		"blank":      {200, `{"data":{"content":""}}`},
		"bad proxy":  {200, `{"data":{"content":"No.","warning":"Target URL returned error 403: Forbidden"}}`},
	} {
		t.Run(name, func(t *testing.T) {
			b := newBench(t)
			b.OutageTimeout = 20 * time.Millisecond
			tools := b.open()
			b.Inject(func(w http.ResponseWriter, r *http.Request, _ string, _ int) bool {
				return (r.URL.Path == "/search") == (name == "search") && reply(w, c.status, c.body)
			})
			links, page, errs := both(t.Context(), tools)
			if _, down := errors.AsType[*outage.Error](errors.Join(errs[:]...)); !down || len(b.stored()) != 1 {
				t.Errorf("%v, %+v, %v, and %d results are stored", links, page, errs, len(b.stored()))
			}
			if _, err := b.try(); err == nil {
				t.Error("a run would start")
			}
		})
	}
}

func TestAFailureThatDoesNotRecurIsNotShown(t *testing.T) {
	b := newBench(t)
	tools := b.open()
	b.Inject(func(w http.ResponseWriter, _ *http.Request, asked string, n int) bool {
		return n == 1 && (asked == "Ada" && reply(w, 200, `{"organic":[]}`) || asked == ada && reply(w, 422, jinaError(422, "AssertionFailureError")))
	})
	if links, page, errs := both(t.Context(), tools); len(links) != 1 || page.Text == "" {
		t.Errorf("%v, %+v, %v", links, page, errs)
	}
}

func TestOnlyWhatLastsIsKeptForGood(t *testing.T) {
	for body, lasts := range map[string]bool{
		`{"organic":[]}`: false,
		`{"data":{"content":"No.","warning":"Target URL returned error 403: Forbidden"}}`:      false,
		`{"data":{"content":"Are you human?","warning":"This page maybe requiring CAPTCHA."}}`: false,
		`{"data":{"content":"No.","warning":"Target URL returned error 404: Not Found"}}`:      true,
	} {
		b := newBench(t)
		b.Inject(func(w http.ResponseWriter, _ *http.Request, asked string, _ int) bool {
			return strings.Contains(asked, "Ada") && reply(w, 200, body)
		})
		both(t.Context(), b.open())
		all := ""
		for _, path := range b.stored() {
			text, _ := os.ReadFile(path)
			if strings.Contains(string(text), `"search Ada"`) == strings.Contains(body, "organic") {
				all += string(text)
			}
		}
		if all == "" || strings.Contains(all, `"passing":true`) == lasts {
			t.Errorf("%s is stored as %s", body, all)
		}
	}
}

func TestStoppingARunStoresNoFailure(t *testing.T) {
	b := newBench(t)
	life, stop := context.WithCancel(t.Context())
	defer stop()
	tools, err := web.Open(t.Context(), life, b.Options)
	if err != nil {
		t.Fatal(err)
	}
	b.Inject(func(w http.ResponseWriter, r *http.Request, asked string, n int) bool {
		if asked == ada && n == 2 { // the last attempt
			stop()
			<-r.Context().Done()
		}
		return asked == ada && reply(w, 500, "")
	})
	if page, err := tools.Open(t.Context(), ada); err == nil || len(b.stored()) > 0 {
		t.Errorf("%+v, and %v is stored", page, b.stored())
	}
}

func TestAFailureDoesNotReplaceWhatAnotherProcessStored(t *testing.T) {
	b := newBench(t)
	one, other := b.open(), b.open()
	var stored atomic.Bool
	b.Inject(func(w http.ResponseWriter, r *http.Request, asked string, n int) bool {
		if asked == ada && n == 1 {
			_, err := other.Open(r.Context(), ada)
			stored.Store(err == nil)
		}
		return asked == ada && stored.Load() && reply(w, 500, "")
	})
	for _, tools := range []*web.Tools{one, other} {
		if page, err := tools.Open(t.Context(), ada); page.Text == "" {
			t.Errorf("%+v, %v", page, err)
		}
	}
}

func TestAPlaceholderKeyIsNotCutOutOfResults(t *testing.T) {
	b := newBench(t)
	t.Setenv("JINA_API_KEY", "none")
	b.Inject(func(w http.ResponseWriter, r *http.Request, _ string, _ int) bool {
		return r.URL.Path == "/" && reply(w, 200, `{"data":{"content":"And then there were none."}}`)
	})
	if page, err := b.open().Open(t.Context(), ada); page.Text != "And then there were none." {
		t.Errorf("%+v, %v", page, err)
	}
}
