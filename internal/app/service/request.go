package service

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"mime"
	"net/http"
	"os"
	"reflect"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/memroll/memroll/datasets"
	"github.com/memroll/memroll/env"
	"github.com/memroll/memroll/reward"
	"github.com/memroll/memroll/task"
)

func (s *service) maxBody() int64 { return int64(s.config.Serve.MaxBodyMB) << 20 }

// read fills a struct from a request's body. An unknown field is refused: a
// misspelt policy_version must not pass for none.
func (s *service) read(r *http.Request, into any) error {
	// A web page cannot send this type without the server's consent.
	if kind, _, _ := mime.ParseMediaType(r.Header.Get("Content-Type")); kind != jsonType {
		return refuse(http.StatusUnsupportedMediaType, "wrong_content_type", "send JSON, with the header Content-Type: %s", jsonType)
	}
	if coding := r.Header.Get("Content-Encoding"); coding != "" && coding != "identity" {
		return refuse(http.StatusUnsupportedMediaType, "wrong_content_type", "send the body uncompressed, with no Content-Encoding")
	}
	tooLarge := refuse(http.StatusRequestEntityTooLarge, "too_large", "the body is larger than %d MiB (serve.max_body_mb)", s.config.Serve.MaxBodyMB)
	if r.ContentLength > s.maxBody() {
		return tooLarge
	}
	body, err := io.ReadAll(io.LimitReader(r.Body, s.maxBody()+1))
	switch {
	case errors.Is(err, os.ErrDeadlineExceeded):
		return refuse(http.StatusRequestTimeout, "too_slow", "the body did not arrive within %v (serve.transfer_timeout)", s.config.Serve.TransferTimeout)
	case err != nil:
		return badRequest("cannot read the body: %v", err)
	case int64(len(body)) > s.maxBody():
		return tooLarge
	case !utf8.Valid(body): // encoding/json would replace the bad bytes without a word
		return badRequest("the body is not UTF-8")
	}
	return decode(bytes.TrimPrefix(body, []byte("\ufeff")), into)
}

func decode(body []byte, into any) error {
	d := json.NewDecoder(bytes.NewReader(body))
	d.DisallowUnknownFields()
	err := d.Decode(into)
	if e, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		if e.Field == "" {
			return badRequest("the body must be a JSON object")
		}
		want := map[reflect.Kind]string{reflect.String: "text", reflect.Slice: "a list"}[e.Type.Kind()]
		if want == "" {
			return badRequest("%q must hold a whole number of up to %d bits, not the JSON %.40s", e.Field, e.Type.Bits(), e.Value)
		}
		return badRequest("%q must be %s, not a JSON %.40s", e.Field, want, e.Value)
	}
	if e, ok := errors.AsType[*json.SyntaxError](err); ok {
		return badRequest("broken JSON at byte %d: %v", e.Offset, e)
	}
	switch {
	case errors.Is(err, io.EOF), errors.Is(err, io.ErrUnexpectedEOF):
		return badRequest("the body is empty or cut short")
	case err != nil:
		var known []string
		for field := range reflect.TypeOf(into).Elem().Fields() {
			known = append(known, field.Tag.Get("json"))
		}
		return badRequest("%.100s; this request takes %s", strings.TrimPrefix(err.Error(), "json: "), strings.Join(known, ", "))
	case len(bytes.TrimSpace(body[d.InputOffset():])) > 0:
		return badRequest("more follows the JSON object; send one in each request")
	}
	return nil
}

func (s *service) task(raw json.RawMessage) (task.Task, error) {
	decode := datasets.Decode
	if s.config.Env.Module != "" {
		decode = datasets.DecodeModule
	}
	t, warnings, err := decode("task", raw)
	if err == nil && !task.BuiltIn(t.Env) {
		err = s.env.Check(t.View())
	}
	if err == nil {
		err = s.config.Web.Serves(env.NeedTools(t.Env))
	}
	if err != nil {
		return t, refuse(http.StatusBadRequest, "bad_task", "%v", err)
	}
	if s.config.Reward.Terms.Has(reward.TermWithdrawn) && len(t.Withdrawn) == 0 {
		warnings = append(warnings, `there is no "withdrawn" label, so the reward term withdrawn is 0`)
	}
	for _, w := range warnings {
		s.warnOnce(w)
	}
	return t, nil
}

// warnOnce logs each kind of warning about tasks once, and few kinds.
func (s *service) warnOnce(warning string) {
	const most = 20
	if at := strings.LastIndex(warning, " ("); at >= 0 { // where, and how often
		warning = warning[:at]
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.warned) < most && !slices.Contains(s.warned, warning) {
		s.warned = append(s.warned, warning)
		s.log.Warn("in a posted task, " + warning)
	}
}
