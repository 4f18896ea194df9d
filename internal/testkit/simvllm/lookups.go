package simvllm

import (
	"maps"
	"slices"
	"time"
)

func (s *Server) models(*exchange) reply {
	var cards []fields
	add := func(id, root string, parent, maxLen any) {
		cards = append(cards, fields{
			"id": id, "object": "model", "created": time.Now().Unix(), "owned_by": s.o.Owner,
			"root": root, "parent": parent, "max_model_len": maxLen, "permission": []any{},
		})
	}
	add(s.o.Model, s.o.Weights, nil, s.o.MaxLen) // a reload does not change root
	if s.o.EmbedModel != "" {
		add(s.o.EmbedModel, s.o.EmbedModel, nil, s.o.MaxLen)
	}
	adapters := s.Adapters()
	for _, name := range slices.Sorted(maps.Keys(adapters)) {
		add(name, adapters[name], s.o.Model, nil)
	}
	return ok(fields{"object": "list", "data": cards})
}

func (s *Server) tokenize(_ *exchange, r struct{ Model, Prompt string }) reply {
	if r.Model != "" && r.Model != s.o.Model && s.Adapters()[r.Model] == "" {
		return unknownModel(r.Model)
	}
	ids := s.o.Tokenizer.Encode([]int32{}, r.Prompt, nil)
	return ok(fields{"count": len(ids), "max_model_len": s.o.MaxLen, "tokens": ids, "token_strs": nil})
}

// serverInfo has only the part of vLLM's configuration that a client reads.
func (s *Server) serverInfo(*exchange) reply {
	override := fields{}
	if s.o.OutputCeiling > 0 {
		override["max_new_tokens"] = s.o.OutputCeiling
	}
	return ok(fields{"vllm_config": fields{"model_config": fields{"override_generation_config": override}}, "vllm_env": fields{}, "system_env": fields{}})
}
