package client

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"io"
	"maps"
	"net/http"

	openai "github.com/sashabaranov/go-openai"

	"github.com/memroll/memroll/internal/platform/fault"
)

// A relay is the HTTP client that go-openai is given for one call. It adds the
// fields that the library cannot express, such as a temperature of 0, and sends
// the request under this package's deadline and checks.
type relay struct {
	server *Server
	call   call
	extra  map[string]any
	// onlyAdds says that the library writes none of the extra fields, so its
	// request need not be decoded.
	onlyAdds bool
	// read sees the reply first, and returns what go-openai is to decode.
	read func(reply []byte) ([]byte, *Error)
}

func (r *relay) Do(request *http.Request) (*http.Response, error) {
	body, err := r.extend(request)
	if err != nil {
		return nil, failure(fault.Isolated, "the request cannot be written as JSON: %v", err)
	}
	var passed []byte
	c := r.call
	c.post, c.body = true, body
	c.read = func(reply []byte) (err *Error) { passed, err = r.read(reply); return err }
	if err := r.server.attempt(request.Context(), c); err != nil {
		return nil, err
	}
	return &http.Response{StatusCode: http.StatusOK, Body: io.NopCloser(bytes.NewReader(passed))}, nil
}

// extend returns a request's body, an object that is not empty, with the extra fields.
func (r *relay) extend(request *http.Request) ([]byte, error) {
	if !r.onlyAdds {
		var fields map[string]any
		if err := json.NewDecoder(request.Body).Decode(&fields); err != nil {
			return nil, err
		}
		maps.Copy(fields, r.extra)
		return json.Marshal(fields)
	}
	body := make([]byte, request.ContentLength, request.ContentLength+64)
	if _, err := io.ReadFull(request.Body, body); err != nil || len(r.extra) == 0 {
		return body, err
	}
	extra, err := json.Marshal(r.extra)
	if err != nil {
		return nil, err
	}
	return append(append(body[:bytes.LastIndexByte(body, '}')], ','), extra[1:]...), nil
}

// send runs use, one call of go-openai and its checks, until it succeeds or fails for good.
func (r *relay) send(ctx context.Context, model string, use func(*openai.Client) error) error {
	s := r.server
	config := openai.DefaultConfig("")
	config.BaseURL, config.HTTPClient = s.api, r
	library := openai.NewClientWithConfig(config)
	return s.retry(ctx, r.call.route, func() *Error {
		err := use(library)
		if failed, ok := errors.AsType[*Error](err); ok || err == nil {
			return failed
		}
		if errors.Is(err, openai.ErrChatCompletionInvalidModel) {
			return failure(fault.Fatal, "%q is not a chat model", model)
		}
		return unreadable(err)
	})
}
