package client

import (
	"context"
	"encoding/base64"
	"encoding/binary"
	"fmt"
	"math"
	"slices"

	openai "github.com/sashabaranov/go-openai"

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
	o := offer{form: form{embeddingsRoute, model, fmt.Sprint(truncate)}, optional: []string{"encoding_format"}}
	if truncate {
		o.optional = append(o.optional, "truncate_prompt_tokens")
	}
	var vectors [][]float32
	o.send = func(without []string, probe bool) (err error) {
		input, fields := texts, map[string]any{"encoding_format": "base64"}
		if probe {
			input = []string{"probe"}
		}
		if truncate {
			fields["truncate_prompt_tokens"] = -1 // the model's own limit
		}
		for _, field := range without {
			delete(fields, field)
		}
		vectors, err = s.sendEmbeddings(ctx, model, input, fields)
		return err
	}
	if err := s.negotiate(ctx, o); err != nil {
		return nil, err
	}
	return vectors, nil
}

func (s *Server) sendEmbeddings(ctx context.Context, model string, texts []string, fields map[string]any) ([][]float32, error) {
	via := &relay{
		server: s, extra: fields, onlyAdds: true,
		call: call{route: embeddingsRoute, hint: "an embedding model needs a server of its own, such as vLLM with --runner pooling"},
	}
	// The reply is read here: it is on every step's path, and go-openai cannot
	// read a server that answers a request for base64 with numbers.
	var vectors [][]float32
	via.read = func(reply []byte) (_ []byte, err *Error) {
		vectors, err = decodeEmbeddings(reply, len(texts))
		return []byte("{}"), err
	}
	err := via.send(ctx, model, func(library *openai.Client) error {
		_, err := library.CreateEmbeddings(ctx, openai.EmbeddingRequest{Model: openai.EmbeddingModel(model), Input: texts})
		return err
	})
	return vectors, err
}

func decodeEmbeddings(reply []byte, want int) ([][]float32, *Error) {
	vectors, count := make([][]float32, want), 0
	s := &scanner{data: reply}
	s.field("data", func() {
		s.array(func() {
			// Some servers leave out an index of 0.
			var index int32
			var vector []float32
			s.object(func(key []byte) {
				switch string(key) {
				case "index":
					index = s.int32()
				case "embedding":
					vector = decodeVector(s)
				default:
					s.skip()
				}
			})
			if count++; index >= 0 && int(index) < want {
				vectors[index] = vector
			}
		})
	})
	if err := s.end(); err != nil {
		return nil, unreadable(err)
	}
	if count != want {
		return nil, failure(fault.Transient, "the reply has %d embeddings for %d texts", count, want)
	}
	for i, v := range vectors {
		switch {
		case len(v) == 0:
			return nil, failure(fault.Transient, "the reply has no embedding with index %d", i)
		case len(v) != len(vectors[0]):
			return nil, failure(fault.Transient, "the reply has embeddings of sizes %d and %d", len(vectors[0]), len(v))
		case slices.ContainsFunc(v, func(x float32) bool { return x-x != 0 }):
			return nil, failure(fault.Transient, "embedding %d of the reply holds a value that is not finite", i)
		case !slices.ContainsFunc(v, func(x float32) bool { return x != 0 }):
			return nil, failure(fault.Transient, "embedding %d of the reply is a zero vector, which matches nothing", i)
		}
	}
	return vectors, nil
}

// decodeVector reads an array of numbers, or little-endian float32 in base64.
func decodeVector(s *scanner) []float32 {
	if s.peek() != '"' {
		return s.float32s()
	}
	encoded := s.textBytes()
	buffer := vectorBuffers.get()
	defer vectorBuffers.put(buffer)
	buffer.Grow(len(encoded))
	raw, err := base64.StdEncoding.AppendDecode(buffer.AvailableBuffer(), encoded)
	if err != nil || len(raw)%4 != 0 {
		s.fail("float32 values in base64")
		return nil
	}
	vector := make([]float32, len(raw)/4)
	for i := range vector {
		vector[i] = math.Float32frombits(binary.LittleEndian.Uint32(raw[4*i:]))
	}
	return vector
}
