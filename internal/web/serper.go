package web

import (
	"context"
	"encoding/json"
	"errors"
	"strings"

	"github.com/memroll/memroll/env"
	"github.com/memroll/memroll/internal/client"
)

// serperRequest leaves the number of results at Serper's 10, which cost one credit.
type serperRequest struct {
	Query string `json:"q"`
}

type serperReply struct {
	Parameters json.RawMessage `json:"searchParameters"`
	Organic    []struct{ Title, Link, Snippet, Date string }
}

func asSerper(s *service) *service {
	s.url = strings.TrimSuffix(s.url, "/search") + "/search"
	s.header.Set("X-API-KEY", s.key)
	s.probe = serperRequest{"capital of Peru"}
	s.isWhole = func(body []byte) bool {
		var r serperReply
		return json.Unmarshal(body, &r) == nil && (r.Organic != nil || r.Parameters != nil)
	}
	return s
}

func (l *live) search(ctx context.Context, query string) (r result, err error) {
	body, err := l.serper.post(ctx, serperRequest{query})
	if f, ok := errors.AsType[*failure](err); ok && !f.tooLarge && client.KindOf(err) == client.Rejected {
		// A bad query and an empty account get one status. If the probe passes, it was the query.
		return result{Passing: true}, l.serper.check(ctx)
	} else if err != nil {
		return r, err
	}
	var reply serperReply
	_ = json.Unmarshal(body, &reply) // it is whole
	for _, hit := range reply.Organic {
		if url := oneLine(hit.Link); url != "" && len(url) <= longestURL && len(r.Links) < 10 {
			if hit.Date != "" {
				hit.Snippet = hit.Date + ": " + hit.Snippet
			}
			r.Links = append(r.Links, env.Link{Title: clip(oneLine(hit.Title), 512), URL: url, Snippet: clip(oneLine(hit.Snippet), 2048)})
		}
	}
	return r, nil
}
