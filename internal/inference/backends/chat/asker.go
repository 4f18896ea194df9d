package chat

import (
	"context"
	"strings"
	"sync/atomic"

	"github.com/memroll/memroll/internal/inference/client"
	"github.com/memroll/memroll/internal/inference/llm"
	"github.com/memroll/memroll/internal/platform/fault"
	"github.com/memroll/memroll/internal/platform/thinking"
	"github.com/memroll/memroll/trajectory"
)

// A hosted judge counts all of max_tokens against its rate limit. So the budget
// starts at what a word needs, and grows for a model that thinks or explains.
const (
	leastJudgeTokens = 32
	mostJudgeTokens  = 4096
)

// Asker returns a function that puts one question to a chat model, greedily,
// and returns its answer without any thinking. Model "" is the one served.
func Asker(ctx context.Context, s *llm.Server, model string) (func(ctx context.Context, prompt string) (string, error), error) {
	m, err := s.Model(ctx, model)
	if err != nil {
		return nil, err
	}
	models, err := s.KnownModels(ctx)
	if err != nil {
		return nil, err
	}
	chosen, _ := s.Sampler(ctx) // the kind is known by now
	own, ok := chosen.(*sampler)
	if !ok {
		return nil, fault.Errorf(fault.Fatal, "%s does not speak OpenAI's chat protocol", s)
	}
	a := &asker{sampler: own, request: llm.Request{Model: m.ID, AnyTemperature: true}, most: mostJudgeTokens}
	if m.MaxLen > 0 {
		a.most = min(mostJudgeTokens, max(m.MaxLen/4, 1))
	}
	if likeVLLM(models) {
		a.request.TemplateArgs = map[string]any{"enable_thinking": false}
	}
	return a.ask, nil
}

type asker struct {
	*sampler
	request llm.Request
	most    int
	// usual follows the recent replies: up at once, and down slowly.
	usual atomic.Int64
}

func (a *asker) ask(ctx context.Context, prompt string) (string, error) {
	r := a.request
	r.User = prompt
	for budget := max(int(a.usual.Load()), leastJudgeTokens); ; budget *= 8 {
		r.Sampling.MaxTokens = min(budget, a.most)
		reply, err := a.sampleWhole(ctx, r)
		cut := reply.FinishReason == trajectory.FinishLength
		// Some reasoning models refuse a budget that they cannot think in.
		if budget < a.most && (err == nil && cut || client.Refused(err)) {
			continue
		}
		if err != nil {
			return "", err
		}
		a.usual.Store(max(min(4*int64(reply.written), int64(r.Sampling.MaxTokens)), int64(r.Sampling.MaxTokens)*15/16))
		answer := strings.TrimSpace(thinking.Strip(reply.Text, false))
		// A cut reply may all be thinking, in a block that the chat template opened.
		if answer == "" || cut && !thinking.Ends(reply.Text) {
			return "", a.conn.At(route, fault.Errorf(fault.Transient, "the model gave no answer within %d tokens", r.Sampling.MaxTokens))
		}
		return answer, nil
	}
}
