package client

import (
	"bytes"
	"context"
	"encoding/base64"
	"encoding/binary"
	"errors"
	"math"
	"slices"
	"strconv"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/memroll/memroll/internal/platform/fault"
)

const embeddingsRoute = "/v1/embeddings"

// Embed returns one vector for each text: finite, not zero, and all of one size.
// With truncate, the server is asked to cut a text that is too long for the model
// instead of refusing the whole request.
func (s *Server) Embed(ctx context.Context, model string, texts []string, truncate bool) ([][]float32, error) {
	if len(texts) == 0 {
		return nil, nil
	}
	o := Offer{Form: Form{embeddingsRoute, model, strconv.FormatBool(truncate)}, Optional: []string{"encoding_format"}}
	if truncate {
		o.Optional = append(o.Optional, "truncate_prompt_tokens")
	}
	return Negotiate(ctx, s, o, func(without []string, probe bool) ([][]float32, error) {
		input := texts
		if probe {
			input = []string{"probe"}
		}
		fields := map[string]any{"model": model, "input": input, "encoding_format": "base64"}
		if truncate {
			fields["truncate_prompt_tokens"] = -1 // the model's own limit
		}
		c := Call{Route: embeddingsRoute, Body: Object(fields, without...), Hint: "an embedding model" + needsPooling}
		return Fetch(ctx, s, c, func(reply []byte) ([][]float32, error) { return decodeEmbeddings(reply, len(input)) })
	})
}

const needsPooling = " needs a server of its own, such as vLLM with --runner pooling"

// Lenient makes the JSON decoder of the replies on a step's path take what encoding/json takes.
var Lenient = json.JoinOptions(jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true))

func decodeEmbeddings(reply []byte, want int) ([][]float32, error) {
	var decoded struct {
		Data []struct {
			Index  int    `json:"index"` // some servers leave out a 0
			Vector vector `json:"embedding"`
		} `json:"data"`
	}
	if err := json.Unmarshal(reply, &decoded, Lenient); err != nil {
		return nil, Unreadable(err)
	}
	if len(decoded.Data) != want {
		return nil, fault.Errorf(fault.Transient, "the reply has %d embeddings for %d texts", len(decoded.Data), want)
	}
	vectors := make([][]float32, want)
	for _, d := range decoded.Data {
		if d.Index >= 0 && d.Index < want {
			vectors[d.Index] = d.Vector
		}
	}
	for i, v := range vectors {
		switch {
		case len(v) == 0:
			return nil, fault.Errorf(fault.Transient, "the reply has no embedding with index %d", i)
		case len(v) != len(vectors[0]):
			return nil, fault.Errorf(fault.Transient, "the reply has embeddings of sizes %d and %d", len(vectors[0]), len(v))
		case slices.ContainsFunc(v, func(x float32) bool { return x-x != 0 }):
			return nil, fault.Errorf(fault.Transient, "embedding %d of the reply holds a value that is not finite", i)
		case !slices.ContainsFunc(v, func(x float32) bool { return x != 0 }):
			return nil, fault.Errorf(fault.Transient, "embedding %d of the reply is a zero vector, which matches nothing", i)
		}
	}
	return vectors, nil
}

// A vector comes as little-endian float32 in base64 or, from a server that
// ignores the request for that, as an array of numbers.
type vector []float32

func (v *vector) UnmarshalJSON(data []byte) error {
	if data[0] != '"' {
		return (*Floats)(v).UnmarshalJSON(data)
	}
	encoded := data[1 : len(data)-1]
	if bytes.Contains(encoded, []byte(`\`)) { // some encoders escape a slash
		encoded, _ = jsontext.AppendUnquote(nil, data) // the decoder has checked it
	}
	buffer := vectorBuffers.Get()
	defer vectorBuffers.Put(buffer)
	buffer.Grow(len(encoded))
	raw, err := base64.StdEncoding.AppendDecode(buffer.AvailableBuffer(), encoded)
	if err != nil || len(raw)%4 != 0 {
		return errors.New("expected float32 values in base64")
	}
	values := make(vector, len(raw)/4)
	for i := range values {
		values[i] = math.Float32frombits(binary.LittleEndian.Uint32(raw[4*i:]))
	}
	*v = values
	return nil
}
