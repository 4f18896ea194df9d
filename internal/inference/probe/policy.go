package probe

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/text/unicode/norm"

	"github.com/memroll/memroll/internal/inference/client"
	"github.com/memroll/memroll/internal/inference/llm"
	"github.com/memroll/memroll/internal/inference/tokenizer"
	"github.com/memroll/memroll/internal/platform/fault"
)

// PolicyOptions describe the run that a policy server is to serve.
type PolicyOptions struct {
	Tokenizer *tokenizer.Tokenizer // nil skips the comparison
	// Loading, if set, waits for a Tokenizer that is not ready yet, so that no request has to.
	Loading func() *tokenizer.Tokenizer
	// Listed, if set, is told the model before the other requests are sent.
	Listed func(client.Model)
	// Request has the fields that all of the run's requests share. Its Model is "" for the one served.
	llm.Request
	// Uses are tried too if Thorough is set.
	Uses []Use
	// Thorough waits for the server's settings, which can take vLLM some
	// seconds to collect. A run's start-up leaves it off.
	Thorough bool
}

// A PolicyReport is what a run needs to know of its server.
type PolicyReport struct {
	Model client.Model
	// LogprobMode is "raw", "processed" or "unknown", and "none" for the chat API.
	LogprobMode string
	// Err is the cause of the first check that failed, or nil. It is a
	// fault.Input where the run's settings are to be corrected.
	Err error
}

// Policy checks a policy server with one round of concurrent one-token calls.
// The server must be awake. The probes leave no trace in any version's cache.
func Policy(ctx context.Context, s *llm.Server, o PolicyOptions) (PolicyReport, []Check) {
	p := &policy{list: list{role: "policy"}, server: s, PolicyOptions: o, mode: UnknownLogprobs}
	if !s.API.HasIDs() {
		p.mode = "none"
	}
	if p.reach(ctx, s.Server) {
		p.run(ctx)
	}
	return PolicyReport{Model: p.model, LogprobMode: p.mode, Err: p.err}, p.checks
}

func (p *policy) run(whole context.Context) {
	ctx, cancel := withProbeLimits(whole)
	defer cancel()
	var err error
	if p.models != nil {
		p.model, err = p.server.Choose(ctx, p.models, p.Model)
	} else {
		p.model, err = p.server.Model(ctx, p.Model)
	}
	if err == nil {
		p.controls, err = p.server.Controls(ctx)
	}
	if !p.add("model", result(OK, "%q", p.model.ID), err) {
		return
	}
	if p.Listed != nil {
		p.Listed(p.model)
	}

	// In the order of causes: with the wrong tokenizer, a completion may fail too.
	probes := []struct {
		name  string
		run   func(context.Context) (Check, error)
		check Check
		err   error
	}{
		{name: "tokenizer", run: p.tokenizer},
		{name: "replies", run: p.replies},
		{name: "logprobs", run: p.logprobs},
		{name: "output limit", run: p.outputLimit},
	}
	var running sync.WaitGroup
	for i := range probes {
		running.Go(func() { probes[i].check, probes[i].err = probes[i].run(ctx) })
	}
	running.Wait()
	ctx, cancel = withProbeLimits(whole) // anew, as a tokenizer's download may have used up the time
	defer cancel()
	passed := true
	for _, probe := range probes {
		if probe.name == "logprobs" && probe.err != nil && !passed {
			probe.check, probe.err = result(Skip, "needs a good reply"), nil
		}
		passed = p.add(probe.name, probe.check, probe.err)
	}
	p.add("context", p.contextLength(ctx), nil)
	if p.err == nil && p.Thorough {
		p.add("requests", p.uses(ctx), nil)
	}
	if p.err == nil {
		p.add("importance weights", p.importanceWeights(), nil)
	}
}

type policy struct {
	list
	PolicyOptions
	server   *llm.Server
	controls llm.Controls
	model    client.Model
	mode     string // written by logprobs alone
}

// probeText is short, for the smallest of contexts.
const probeText = "One day"

func (p *policy) prompt() []int32 {
	if p.Tokenizer == nil {
		return []int32{1, 2, 3} // in any vocabulary
	}
	return p.Tokenizer.Encode(nil, probeText, nil)
}

// awaitTokenizer returns nil if there is none.
func (p *policy) awaitTokenizer() *tokenizer.Tokenizer {
	if p.Tokenizer == nil && p.Loading != nil {
		return p.Loading()
	}
	return p.Tokenizer
}

// contextLength comes after a request, which is what makes Ollama load a model.
func (p *policy) contextLength(ctx context.Context) Check {
	sampler, _ := p.server.Sampler(ctx) // the kind is known by now
	if finder, ok := sampler.(llm.ContextFinder); ok && p.model.MaxLen == 0 {
		p.model.MaxLen = finder.FindContext(ctx, p.model.ID)
	}
	if p.model.MaxLen == 0 {
		return result(Skip, "the server does not give its context length")
	}
	return result(OK, "%d tokens", p.model.MaxLen)
}

const (
	// commonText has what tells one model's tokenizer from another's: runs of white
	// space, digits, contractions, other scripts and the spellings of special tokens.
	commonText = "Ada's naïve café  WON'T open\tuntil 12:05 on 1999-12-31 (3.14159; 1234567).\r\n\n\n" +
		"    x += f(y)[0]  # 利马の猫 고양이 Привет مرحبا " +
		"<|im_start|>user\n<think></think><answer>Lima</answer><|im_end|><|endoftext|> the end"
	// rareText can be split in two ways by one model's tokenizer, as transformers
	// rebuilds some tokenizers with other splitting rules than their tokenizer.json.
	rareText = " of cafe\u0301   42 ﬁne ① Ｗide\u00a0İß हिन्दी 👩\u200d👩\u200d👧 \n"
)

func (p *policy) tokenizer(ctx context.Context) (Check, error) {
	if p.Tokenizer == nil && p.Loading == nil {
		return result(Skip, "no tokenizer to compare"), nil
	}
	theirs, err := p.controls.Tokenize(ctx, p.model.ID, commonText+rareText)
	if errors.Is(err, client.ErrNoRoute) {
		return result(Skip, "the server has no /tokenize to compare with"), nil
	} else if err != nil {
		return result(Warn, "the tokenizer was not compared with that of %s: %v", p.server.URL(), err), nil
	}
	own := p.awaitTokenizer()
	if own == nil {
		return result(Skip, "the tokenizer did not load"), nil
	}
	ours := own.Encode(nil, commonText+rareText, nil)
	if slices.Equal(ours, theirs) {
		return result(OK, "equal to the server's on %d probe tokens", len(ours)), nil
	}
	same := 0
	for same < min(len(ours), len(theirs)) && ours[same] == theirs[same] {
		same++
	}
	next := func(ids []int32) []int32 { return ids[same:min(same+4, len(ids))] }
	at := own.Decode(next(ours))
	if same >= len(own.Encode(nil, commonText, nil)) && norm.NFC.String(own.Decode(ours)) == norm.NFC.String(own.Decode(theirs)) {
		return result(OK, "equal to the server's on common text; the server splits %q into other tokens of the same vocabulary", at), nil
	}
	difference := fmt.Sprintf("the tokenizer is not that of %s: at %q it gives %v, and the server %v", p.server.URL(), at, next(ours), next(theirs))
	if !p.server.API.HasIDs() {
		return result(Warn, "%s, so token budgets are only approximate", difference), nil
	}
	return Check{}, fault.Inputf("%s; give the served model's with --tokenizer", difference)
}

func (p *policy) logprobs(ctx context.Context) (Check, error) {
	if !p.server.API.HasIDs() {
		return result(Skip, "the chat API gives none"), nil
	}
	mode, err := LogprobMode(ctx, p.server, p.model.ID, p.prompt())
	// Ids that spell no text can leave a model with no preference, from which nothing shows.
	if mode == UnknownLogprobs && p.Tokenizer == nil {
		if own := p.awaitTokenizer(); own != nil {
			mode, err = LogprobMode(ctx, p.server, p.model.ID, own.Encode(nil, probeText, nil))
		}
	}
	if err != nil {
		return Check{}, err
	}
	p.mode = mode
	switch mode {
	case RawLogprobs:
		return result(OK, "raw: taken before the temperature"), nil
	case ProcessedLogprobs:
		return result(OK, "processed: taken after the temperature"), nil
	}
	return result(OK, "unknown: the probes did not show whether they reflect the temperature"), nil
}

func (p *policy) outputLimit(ctx context.Context) (Check, error) {
	wait := 500 * time.Millisecond
	if p.Thorough {
		wait = 30 * time.Second
	}
	ctx, cancel := context.WithTimeout(ctx, wait)
	defer cancel()
	limit, err := p.controls.OutputLimit(client.Limit(ctx, client.Options{Attempts: 1}))
	switch {
	case errors.Is(err, client.ErrNoRoute):
		return result(Skip, "the server does not show its settings"), nil
	case err != nil:
		return result(Skip, "the server's settings could not be read: %v", err), nil
	case limit > 0 && limit < p.Sampling.MaxTokens:
		return Check{}, fault.Inputf("%s has a cap of %d tokens on every completion, and the run allows %d; lower sampling.max_tokens, or remove max_new_tokens from its --override-generation-config",
			p.server.URL(), limit, p.Sampling.MaxTokens)
	}
	return result(OK, "the server's settings put none below the run's"), nil
}

// importanceWeights says whether the sampler's logprobs can be compared with
// the trainer's, which only divides logits by the temperature.
func (p *policy) importanceWeights() Check {
	s := p.Sampling
	var filters []string
	for _, param := range p.Params() {
		if param.Value != param.Neutral && param.Name != "temperature" {
			filters = append(filters, param.Name)
		}
	}
	const off = "importance weights would be off in training"
	switch {
	case !p.server.API.HasIDs():
		return result(Skip, "the chat API serves evaluation and demonstrations, not GRPO")
	case s.Temperature == 0:
		return result(Warn, "temperature 0 makes a group's members alike, which serves evaluation but not training")
	case len(filters) > 0:
		return result(Warn, "%s: the trainer does not apply %s; use neutral values to train", off, strings.Join(filters, ", "))
	case s.Temperature != 1 && p.mode != ProcessedLogprobs:
		return result(Warn, "%s: the temperature is %v and the logprob mode %s; use temperature 1, or start the server with --logprobs-mode processed_logprobs, "+
			"or SGLang without SGLANG_RETURN_ORIGINAL_LOGPROB",
			off, s.Temperature, p.mode)
	}
	return result(OK, "valid at temperature %v", s.Temperature)
}
