package client_test

import (
	"encoding/base64"
	"fmt"
	"reflect"
	"strings"
	"testing"

	"github.com/memroll/memroll/internal/inference/client/clienttest"
	"github.com/memroll/memroll/internal/platform/fault"
	"github.com/memroll/memroll/internal/testkit/simvllm"
)

func TestEmbed(t *testing.T) {
	encoded := func(raw string) string { return `"` + base64.StdEncoding.EncodeToString([]byte(raw)) + `"` }
	reply := func(index int, embedding string) string {
		return fmt.Sprintf(`{"data":[{"index":%d,"embedding":%s},{"embedding":[3,4],"index":0}]}`, index, embedding)
	}
	texts := []string{"a", "b"}

	escaped := strings.ReplaceAll(encoded("\x00\x00\x80\x3f\x00\x00\x00\xc0"), "/", `\/`)
	s, sc := clienttest.Scripted(t, "", clienttest.Always(200, reply(1, escaped)))
	if got, err := s.Embed(t.Context(), "e", texts, true); err != nil || !reflect.DeepEqual(got, [][]float32{{3, 4}, {1, -2}}) {
		t.Errorf("got %v, %v", got, err)
	}
	clienttest.ExpectJSON(t, sc.Sent()[0], `{"model":"e","input":["a","b"],"encoding_format":"base64","truncate_prompt_tokens":-1}`)

	for body, text := range map[string]string{
		`{"data":[{"index":0,"embedding":[1]}]}`: "1 embeddings for 2 texts",
		reply(0, "[1,2]"):                        "no embedding with index 1",
		reply(2, "[1,2]"):                        "no embedding with index 1",
		reply(1, "[1]"):                          "sizes 2 and 1",
		reply(1, "[0,-0.0]"):                     "zero vector",
		reply(1, "[1,null]"):                     "not finite",
		reply(1, encoded("\x00\x00\x80\x7f\x00\x00\x00\x00")): "not finite",
		reply(1, encoded("123456789")):                        "float32 values in base64",
	} {
		s, _ := clienttest.Scripted(t, "", clienttest.Always(200, body))
		clienttest.ExpectError(t, clienttest.Only(s.Embed(t.Context(), "e", texts, false)), fault.Transient, text)
	}
}

func TestEmbedTruncatesOnlyWhenAsked(t *testing.T) {
	s, _ := clienttest.Simulate(t, simvllm.Options{MaxLen: 3})
	clienttest.ExpectError(t, clienttest.Only(s.Embed(t.Context(), "sim", []string{"ada lives"}, false)), fault.Isolated, "400")
	if got, err := s.Embed(t.Context(), "sim", []string{"ada lives", "ada"}, true); err != nil || !reflect.DeepEqual(got[0], got[1]) {
		t.Errorf("err = %v", err)
	}
}

func TestAnEmbedderMayRefuseTruncationAndBase64(t *testing.T) {
	s, _ := clienttest.Scripted(t, "", clienttest.Refusing(clienttest.AnyOf("truncate_prompt_tokens", "encoding_format"), `{"data":[{"embedding":[1]}]}`))
	if _, err := s.Embed(t.Context(), "e", []string{"a"}, true); err != nil {
		t.Error(err)
	}
}
