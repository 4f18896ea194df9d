package web

import (
	"encoding/json"
	"strings"

	"github.com/memroll/memroll/env"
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
	s.read, s.refused = readSerper, result{Passing: true}
	s.asResult = func(*failure) (result, bool) { return result{}, false }
	return s
}

func readSerper(body []byte) (r result) {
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
	r.Passing = len(r.Links) == 0
	return r
}
