package simsglang

import (
	"maps"
	"net/http"
	"slices"
)

// paused returns a channel that closes when the pause ends, or nil if there is none.
func (s *Server) paused() chan struct{} {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.resumed
}

func (s *Server) pause(r *request) reply {
	query, known := map[string]string{
		"abort": "abort", "retract": "keep&clear_cache=true", "in_place": "keep&clear_cache=false",
	}[field(r, "mode", "abort")]
	if !known {
		return refuse(http.StatusBadRequest, "mode must be abort, retract or in_place")
	}
	s.mu.Lock()
	if s.resumed == nil {
		s.resumed = make(chan struct{})
	}
	s.mu.Unlock()
	return either(s.ask(r.Context(), "/pause?mode="+query, fields{}, nil), fields{"message": "paused", "status": "ok"})
}

func (s *Server) resume(r *request) reply {
	if failure := s.ask(r.Context(), "/resume", fields{}, nil); failure != nil {
		return *failure
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.resumed != nil {
		close(s.resumed)
		s.resumed = nil
	}
	return ok(fields{"message": "continued", "status": "ok"})
}

func (s *Server) reload(r *request) reply {
	path := field(r, "model_path", "")
	s.mu.Lock()
	before := s.path
	s.path = path // now, as the engine may load and then drop the connection
	s.mu.Unlock()
	failure := s.ask(r.Context(), "/collective_rpc", fields{"method": "reload_weights", "kwargs": fields{"weights_path": path}}, nil)
	if failure != nil {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.path = before
		return reply{failure.status, fields{"success": false, "message": failure.body.(fields)["message"], "num_paused_requests": 0}}
	}
	if label := field(r, "weight_version", ""); label != "" {
		failure = s.ask(r.Context(), "/update_weight_version", fields{"new_version": label}, nil)
	}
	if field(r, "flush_cache", true) && s.flush(r).status != http.StatusOK {
		return reply{http.StatusBadRequest, fields{"success": false, "message": "the cache is in use", "num_paused_requests": 0}}
	}
	return either(failure, fields{"success": true, "message": "loaded", "num_paused_requests": 0})
}

// setVersion fails where SGLang would abort requests.
func (s *Server) setVersion(r *request) reply {
	s.mu.Lock()
	open := s.open
	s.mu.Unlock()
	if field(r, "abort_all_requests", true) && open > 0 {
		return refuse(http.StatusInternalServerError, "out of order: a new label that aborts %d requests", open)
	}
	label := field(r, "new_version", "")
	failure := s.ask(r.Context(), "/update_weight_version", fields{"new_version": label}, nil)
	return either(failure, fields{"success": true, "message": "labelled", "new_version": label})
}

func (s *Server) flush(r *request) reply {
	var result struct{ Success bool }
	failure := s.ask(r.Context(), "/reset_prefix_cache", fields{}, &result)
	if failure == nil && !result.Success {
		return reply{http.StatusBadRequest, []byte("the cache is in use")}
	}
	return either(failure, []byte("flushed"))
}

var memoryTags = []string{"weights", "kv_cache", "cuda_graph"}

// release frees every part, whatever its tags.
func (s *Server) release(r *request) reply {
	if !s.o.MemorySaver {
		return ok(nil)
	}
	s.mu.Lock()
	for _, tag := range memoryTags {
		s.released[tag] = true
	}
	s.mu.Unlock()
	route := "/sleep?level=2"
	if s.o.WeightsBackup {
		route = "/sleep?level=1"
	}
	return either(s.ask(r.Context(), route, fields{}, nil), nil)
}

// takeBack wakes the engine's cache only once its graphs are back too.
func (s *Server) takeBack(r *request) reply {
	tags := field(r, "tags", slices.Clone(memoryTags))
	s.mu.Lock()
	was := maps.Clone(s.released)
	for _, tag := range tags {
		delete(s.released, tag)
	}
	now := maps.Clone(s.released)
	s.mu.Unlock()
	var failure *reply
	if was["weights"] && !now["weights"] {
		failure = s.ask(r.Context(), "/wake_up?tags=weights", fields{}, nil)
	}
	if failure == nil && (was["kv_cache"] || was["cuda_graph"]) && !now["kv_cache"] && !now["cuda_graph"] {
		failure = s.ask(r.Context(), "/wake_up?tags=kv_cache", fields{}, nil)
	}
	if failure != nil {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.released = was
	}
	return either(failure, nil)
}

func (s *Server) changeAdapters(r *request) reply {
	if s.o.LoRARank == 0 {
		return reply{http.StatusBadRequest, fields{"success": false, "error_message": "LoRA is not enabled"}}
	}
	if failure := s.ask(r.Context(), "/v1"+r.URL.Path, r.body, nil); failure != nil {
		return reply{failure.status, fields{"success": false, "error_message": failure.body.(fields)["message"]}}
	}
	return ok(fields{"success": true})
}
