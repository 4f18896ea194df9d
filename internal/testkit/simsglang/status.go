package simsglang

import (
	"cmp"
	"context"
	"net/http"
	"time"

	"github.com/memroll/memroll/internal/inference/client"
)

// present returns the base model's name and path. A reload sets both to its path.
func (s *Server) present() (name, path string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return cmp.Or(s.path, s.start.ID), cmp.Or(s.path, s.start.Root)
}

func (s *Server) listed(ctx context.Context) (client.Models, *reply) {
	var list struct{ Data client.Models }
	failure := s.ask(ctx, "/v1/models", nil, &list)
	return list.Data, failure
}

func (s *Server) models(r *request) reply {
	card := func(id, root string, parent, maxLen any) fields {
		return fields{"id": id, "object": "model", "created": time.Now().Unix(), "owned_by": "sglang", "root": root, "parent": parent, "max_model_len": maxLen}
	}
	name, _ := s.present()
	cards := []fields{card(name, name, nil, s.start.MaxLen)}
	models, failure := s.listed(r.Context())
	for _, m := range models {
		if m.Parent != "" {
			cards = append(cards, card(m.ID, m.Root, name, nil))
		}
	}
	return either(failure, fields{"object": "list", "data": cards})
}

// modelInfo and serverInfo have only the fields that a client reads.
func (s *Server) modelInfo(r *request) reply {
	info := fields{}
	failure := s.ask(r.Context(), "/weight_info", nil, &info)
	info["served_model_name"], info["model_path"] = s.present()
	info["tokenizer_path"] = s.start.Root
	return either(failure, info)
}

func (s *Server) serverInfo(*request) reply {
	info := fields{
		"served_model_name": s.start.ID, "model_path": s.start.Root, "tokenizer_path": s.start.Root, "max_req_len": s.start.MaxLen,
		"enable_memory_saver": s.o.MemorySaver, "enable_weights_cpu_backup": s.o.WeightsBackup,
		"enable_lora": nil, "max_lora_rank": nil, "dp_size": 1, "tokenizer_worker_num": max(s.o.Workers, 1),
	}
	if s.o.LoRARank > 0 {
		info["enable_lora"], info["max_lora_rank"] = true, s.o.LoRARank
	}
	return ok(info)
}

func (s *Server) ready(*request) reply {
	if s.paused() != nil {
		return reply{http.StatusServiceUnavailable, []byte{}}
	}
	return ok([]byte{})
}

// health fails at once where SGLang would first wait for a token for 20 seconds.
func (s *Server) health(r *request) reply {
	if s.o.PassiveHealth {
		return ok([]byte{})
	}
	return s.ready(r)
}
