package hooks

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"strconv"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/memroll/memroll/internal/hooks/python"
	"github.com/memroll/memroll/internal/platform/safeurl"
	"github.com/memroll/memroll/reward"
)

// RewardError is the error of a [Function] that gave no reward. It keeps its cause's fault kind.
type RewardError struct{ error }

// Unwrap returns the cause.
func (e RewardError) Unwrap() error { return e.error }

// Reward calls f on an attempt at t, and records the checked result in the
// attempt's details, from which [reward.Settings.AddTerms] makes the reward.
// s names f in errors, and has the terms whose names f may not use.
func (t *Task) Reward(ctx context.Context, f Function, s reward.Settings, a Attempt) error {
	argument, err := t.Argument(a)
	if err != nil {
		return err
	}
	result, err := f.Reward(ctx, argument)
	if err != nil {
		return RewardError{err}
	}
	values, err := readResult(result)
	if err == nil {
		err = s.CheckFunction(values)
	}
	if err != nil {
		name := s.Function
		if s.URL != "" {
			name = safeurl.Public(s.URL)
		}
		return RewardError{&python.Failure{Function: cmp.Or(name, "the reward function"), Kind: "returned", Text: "returned " + err.Error()}}
	}
	a.Details.Function = values
	return nil
}

// readResult takes a number, or an object of numbers with no name twice, and
// nothing after it. Its error reads on from "returned".
func readResult(result []byte) (map[string]float64, error) {
	values := map[string]float64{}
	d := jsontext.NewDecoder(bytes.NewReader(result))
	var err error
	if d.PeekKind() == '{' {
		err = readObject(d, values)
	} else {
		values[reward.Unnamed], err = readNumber(d)
	}
	if errors.Is(err, jsontext.ErrDuplicateName) {
		return nil, fmt.Errorf("%.200q, which has a name twice", result)
	}
	if _, end := d.ReadToken(); err != nil || !errors.Is(end, io.EOF) {
		return nil, fmt.Errorf("%.200q; it must return JSON: a finite number, or an object of them", result)
	}
	return values, nil
}

func readObject(d *jsontext.Decoder, values map[string]float64) error {
	_, _ = d.ReadToken() // the brace
	for {
		token, err := d.ReadToken()
		if err != nil || token.Kind() == '}' {
			return err
		}
		name := token.String()
		values[name], err = readNumber(d)
		if err != nil {
			return err
		}
	}
}

func readNumber(d *jsontext.Decoder) (float64, error) {
	text, err := d.ReadValue()
	if err != nil {
		return 0, err
	}
	x, err := strconv.ParseFloat(string(text), 64) // which takes no other JSON value
	return x + 0, err                              // and this turns -0 into 0
}
