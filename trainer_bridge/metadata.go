// Package trainer_bridge writes and reads batch files, which carry groups of
// trajectories to a trainer: the Arrow IPC file format with zstd, one record
// batch per group and one row per step. docs/reference/run-folder.md specifies them.
//
// It knows nothing of how groups are produced or scored. It does know what
// would make one silently wrong to train on, and neither writes nor returns
// such a group.
package trainer_bridge

import (
	"fmt"
	"math"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/memroll/memroll/trajectory"
)

const (
	// formatWhole is that of a file whose rows all carry loss, and formatPhase that of one with a
	// [Metadata.Phase]. A reader that knows only the first would train on the wrong rows of the second.
	formatWhole = "1"
	formatPhase = "2"

	keyPrefix = "memroll."
	apiChat   = "chat"
)

// Metadata says how the groups of a file were sampled and scored.
type Metadata struct {
	Model string `json:"model"`
	// TokenizerHash identifies the vocabulary that the ids belong to.
	TokenizerHash string `json:"tokenizer_hash"`
	// API is "tokens" or "chat". Chat steps have no completion ids or logprobs.
	API string `json:"api"`
	// LogprobMode is "raw", "processed", "unknown" or "none".
	LogprobMode string `json:"logprob_mode"`
	// Advantage is the baseline: "mean", "std" or "leave-one-out".
	Advantage string `json:"advantage"`
	// Reward is the metric: "em", "f1", "contains" or "judge".
	Reward string `json:"reward"`
	// Terms are the reward terms with their weights, and Credit is the way in
	// which steps got their advantages. Each is empty at its default.
	Terms  string `json:"terms,omitempty"`
	Credit string `json:"credit,omitempty"`
	// Phase, unless empty, is the only one whose rows carry loss: "read" or "answer".
	// Answerer names the fixed model that wrote the answering rows, if one did.
	Phase    string `json:"phase,omitempty"`
	Answerer string `json:"answerer,omitempty"`
	// Function is set if a user's function gave the rewards: the digest of its
	// code, or [FunctionOnServer]. Environment is the digest of a user's class.
	Function    string   `json:"function,omitempty"`
	Environment string   `json:"environment,omitempty"`
	Sampling    Sampling `json:"sampling"`
}

// FunctionOnServer is the [Metadata.Function] of a server, whose code cannot be seen.
const FunctionOnServer = "url"

// hasDetails reports whether the file has the column details.
func (m Metadata) hasDetails() bool { return m.Terms+m.Credit+m.Phase+m.Function+m.Environment != "" }

// hasStepAdvantages reports whether the rows of one member may differ in their advantage.
func (m Metadata) hasStepAdvantages() bool { return m.Credit+m.Phase != "" }

// byAnswerer reports whether the answerer wrote the steps of a phase.
func (m Metadata) byAnswerer(p trajectory.Phase) bool {
	return m.Answerer != "" && p == trajectory.PhaseAnswer
}

func (m Metadata) format() string {
	if m.Phase == "" {
		return formatWhole
	}
	return formatPhase
}

// Sampling holds the settings that completions were drawn with.
type Sampling struct {
	Temperature       float64 `json:"temperature"`
	TopP              float64 `json:"top_p"`
	TopK              int     `json:"top_k"`
	MinP              float64 `json:"min_p"`
	RepetitionPenalty float64 `json:"repetition_penalty"`
	PresencePenalty   float64 `json:"presence_penalty"`
	FrequencyPenalty  float64 `json:"frequency_penalty"`
	// MaxTokens is the budget of a completion. A step may have had less.
	MaxTokens int `json:"max_tokens"`
}

// A metadataKey ties a key to its field, a *string, *float64 or *int.
type metadataKey struct {
	name  string
	field any
}

// optional reports whether k is left out when it is empty.
func (k metadataKey) optional() bool {
	return slices.Contains([]string{"terms", "credit", "function", "environment", "phase", "answerer"}, k.name)
}

func (k metadataKey) text() string { return fmt.Sprint(reflect.ValueOf(k.field).Elem()) }

func (m *Metadata) keys() []metadataKey {
	s := &m.Sampling
	return []metadataKey{
		{"model", &m.Model}, {"tokenizer_hash", &m.TokenizerHash}, {"api", &m.API}, {"logprob_mode", &m.LogprobMode},
		{"temperature", &s.Temperature}, {"top_p", &s.TopP}, {"top_k", &s.TopK}, {"min_p", &s.MinP},
		{"repetition_penalty", &s.RepetitionPenalty}, {"presence_penalty", &s.PresencePenalty},
		{"frequency_penalty", &s.FrequencyPenalty}, {"max_tokens", &s.MaxTokens},
		{"advantage", &m.Advantage}, {"reward", &m.Reward}, {"terms", &m.Terms}, {"credit", &m.Credit},
		{"function", &m.Function}, {"environment", &m.Environment}, {"phase", &m.Phase}, {"answerer", &m.Answerer},
	}
}

func (m *Metadata) storedKeys() []metadataKey {
	return slices.DeleteFunc(m.keys(), func(k metadataKey) bool { return k.optional() && k.text() == "" })
}

// Values returns m as text, under the keys of a batch file without their prefix.
func (m Metadata) Values() map[string]string {
	values := map[string]string{}
	for _, k := range m.storedKeys() {
		values[k.name] = k.text()
	}
	return values
}

func (m Metadata) encode() arrow.Metadata {
	names, values := []string{keyPrefix + "format"}, []string{m.format()}
	for _, k := range m.storedKeys() {
		names, values = append(names, keyPrefix+k.name), append(values, validText(k.text()))
	}
	return arrow.NewMetadata(names, values)
}

func decodeMetadata(md arrow.Metadata) (Metadata, error) {
	format, ok := md.GetValue(keyPrefix + "format")
	if !ok {
		return Metadata{}, fmt.Errorf("not a batch file: its metadata has no %sformat", keyPrefix)
	}
	if format != formatWhole && format != formatPhase {
		return Metadata{}, fmt.Errorf("batch format %q is not one that this memroll reads (up to %s); upgrade memroll", format, formatPhase)
	}
	var m Metadata
	for _, k := range m.keys() {
		text, ok := md.GetValue(keyPrefix + k.name)
		if !ok && !k.optional() {
			return Metadata{}, fmt.Errorf("the metadata has no %s%s", keyPrefix, k.name)
		}
		var err error
		switch v := k.field.(type) {
		case *string:
			*v = text
		case *float64:
			*v, err = strconv.ParseFloat(text, 64)
		case *int:
			*v, err = strconv.Atoi(text)
		}
		if err != nil {
			return Metadata{}, fmt.Errorf("%s%s is %q, not a number", keyPrefix, k.name, text)
		}
	}
	if format != m.format() {
		return Metadata{}, fmt.Errorf("batch format %s does not go with %sphase %q", format, keyPrefix, m.Phase)
	}
	return m, m.check()
}

// check covers the keys that decide how a trainer reads the rows.
func (m Metadata) check() error {
	if m.Answerer != "" && m.Phase != string(trajectory.PhaseRead) {
		return fmt.Errorf("%s wrote the answering steps, so only the phase read can be trained", m.Answerer)
	}
	choices := map[string][]string{"api": {"tokens", apiChat}, "logprob_mode": {"raw", "processed", "unknown", "none"}, "phase": {"", "read", "answer"}}
	for _, k := range m.keys() {
		if allowed, ok := choices[k.name]; ok && !slices.Contains(allowed, k.text()) {
			return fmt.Errorf("%s%s is %q, not one of %s", keyPrefix, k.name, k.text(), strings.Join(allowed, ", "))
		}
		if v, ok := k.field.(*float64); ok && !finite(*v) {
			return fmt.Errorf("%s%s is %v, not a finite number", keyPrefix, k.name, *v)
		}
	}
	return nil
}

func finite(x float64) bool { return !math.IsNaN(x) && !math.IsInf(x, 0) }
