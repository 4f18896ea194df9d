package client_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/memroll/memroll/internal/inference/client"
	"github.com/memroll/memroll/internal/inference/client/clienttest"
	"github.com/memroll/memroll/internal/platform/fault"
)

func TestModel(t *testing.T) {
	const (
		base    = `{"id":"base","root":"/base","parent":null,"max_model_len":99}`
		alias   = `{"id":"alias","root":"/base","max_model_len":99}`
		adapter = `{"id":"v1","root":"/1","parent":"base","max_model_len":null}`
		other   = `{"id":"other:latest"}`
		embeds  = `{"id":"embeds"}`
	)
	serve := func(cards ...string) clienttest.Server {
		s, _ := clienttest.Scripted(t, `{"data":[`+strings.Join(cards, ",")+`]}`, func(body string) (int, string) {
			if strings.Contains(body, `"embeds"`) {
				return 200, `{"data":[{"index":0,"embedding":[1]}]}`
			}
			return 400, ""
		})
		return s
	}
	for _, tc := range []struct {
		s    clienttest.Server
		name string
		want client.Model
	}{
		{serve(base, alias, adapter), "", client.Model{ID: "base", Root: "/base", MaxLen: 99}},
		{serve(base, adapter, embeds), "", client.Model{ID: "base", Root: "/base", MaxLen: 99}},
		{serve(adapter, base), "v1", client.Model{ID: "v1", Root: "/1", Parent: "base", MaxLen: 99}},
		{serve(base, other), "other", client.Model{ID: "other"}},
	} {
		if got, err := tc.s.Model(t.Context(), tc.name); got != tc.want || err != nil {
			t.Errorf("Model(%q) = %+v, %v", tc.name, got, err)
		}
	}
	if got, err := serve(base, adapter, embeds).EmbeddingModel(t.Context(), ""); got != "embeds" || err != nil {
		t.Errorf("EmbeddingModel = %q, %v", got, err)
	}
	for text, err := range map[string]error{
		`"v2" is not served; the server has base, v1`:              clienttest.Only(serve(base, adapter).Model(t.Context(), "v2")),
		"name the model to use; the server has base, other:latest": clienttest.Only(serve(base, other).Model(t.Context(), "")),
		"the server has nothing":                                   clienttest.Only(serve().Model(t.Context(), "")),
		"no model here gives embeddings":                           clienttest.Only(serve(base).EmbeddingModel(t.Context(), "")),
		"and 92 more":                                              clienttest.Only(serve(slices.Repeat([]string{other}, 100)...).EmbeddingModel(t.Context(), "")),
	} {
		if clienttest.ExpectError(t, err, fault.Fatal, text); !fault.IsInput(err) {
			t.Errorf("%v is not an input error", err)
		}
	}
}
