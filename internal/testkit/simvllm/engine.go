package simvllm

import (
	"cmp"
	"fmt"
	"iter"
	"maps"
	"net/http"
	"slices"
	"strconv"
	"time"
)

// engine is the state that the control routes change, under Server.mu.
type engine struct {
	weights  string
	version  string
	adapters map[string]string // name → path
	paused   bool
	asleep   map[string]bool // by tag
	unusable string          // what spoilt the weights, until the next load
	open     map[*generation]bool
	freeze
	transfer

	// The weights that each salt was first used with. Requests without one share
	// a cache by model name, until it is emptied.
	salted, unsalted map[string]string
}

func newEngine(weights string) engine {
	return engine{
		weights: weights, version: "default", freeze: newFreeze(), transfer: transfer{source: weights},
		adapters: map[string]string{}, asleep: map[string]bool{}, open: map[*generation]bool{},
		salted: map[string]string{}, unsalted: map[string]string{},
	}
}

// A generation is a completion or chat in flight.
type generation struct {
	model     string
	labels    []string // the server's, while it ran
	weights   string   // those that filled its KV cache; "" while it has none
	ended     chan struct{}
	abandoned bool // by its client; set before ended closes
}

// Weights returns the path of the base model's present weights.
func (s *Server) Weights() string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.engine.weights
}

// Adapters returns the path of each loaded adapter, by name.
func (s *Server) Adapters() map[string]string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return maps.Clone(s.engine.adapters)
}

// violation needs s.mu.
func (s *Server) violation(format string, args ...any) reply {
	message := fmt.Sprintf(format, args...)
	s.violations = append(s.violations, message)
	return refuse(http.StatusInternalServerError, nil, "out of order: %s", message)
}

// admit opens a generation and sets c.Weights, or returns nil and the refusal.
func (s *Server) admit(c *Call) (*generation, reply) {
	s.mu.Lock()
	defer s.mu.Unlock()
	e := &s.engine
	c.Weights = s.weightsOf(c.Model)
	switch {
	case c.Weights == "":
		return nil, unknownModel(c.Model)
	case len(e.asleep) > 0:
		return nil, s.violation("generation while asleep")
	case e.paused && !e.frozen:
		return nil, refuse(http.StatusServiceUnavailable, nil, "generation is paused")
	}
	g := &generation{model: c.Model, ended: make(chan struct{})}
	e.open[g] = true
	s.stats.PeakInFlight = max(s.stats.PeakInFlight, len(e.open))
	return g, reply{}
}

func (s *Server) weightsOf(model string) string {
	if model == s.o.Model {
		return s.engine.weights
	}
	return s.engine.adapters[model]
}

// step lets a generation write under the present weights and label, or refuses it. It needs s.mu.
func (s *Server) step(g *generation, salt string) (refusal reply, allowed bool) {
	e, weights := &s.engine, s.weightsOf(g.model)
	used, key := e.salted, salt
	if key == "" {
		used, key = e.unsalted, g.model
	}
	switch first := cmp.Or(used[key], weights); {
	case e.unusable != "":
		return s.violation("generation after %s without a reload", e.unusable), false
	case first != weights:
		return s.violation("cache_salt %q was used with the weights %s and now with %s", salt, first, weights), false
	case g.weights != "" && g.weights != weights:
		return s.violation("a request went on under %s with its KV cache from %s", weights, g.weights), false
	}
	used[key], g.weights = weights, weights
	g.labels = slices.Compact(append(g.labels, e.version))
	return reply{}, true
}

func (s *Server) release(g *generation, abandoned bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.engine.open, g)
	g.abandoned = abandoned
	close(g.ended)
}

// control gives a route that reads no prompt its faults and latency, and runs
// it with s.mu held. Every method below needs s.mu.
func (s *Server) control(handle func(*exchange) reply) func(*exchange) reply {
	return func(x *exchange) reply {
		c := Call{Path: x.URL.Path}
		if answer, ended := s.inject(x, c); ended || !s.delay(x, c) {
			return answer
		}
		s.mu.Lock()
		defer s.mu.Unlock()
		return handle(x)
	}
}

// inFlight yields the open generations of a model, or for "" of all. It lets go
// of s.mu meanwhile, so that the caller can wait for them to end.
func (s *Server) inFlight(model string) iter.Seq[*generation] {
	open := slices.DeleteFunc(slices.Collect(maps.Keys(s.engine.open)), func(g *generation) bool { return model != "" && g.model != model })
	return func(yield func(*generation) bool) {
		s.mu.Unlock()
		defer s.mu.Lock()
		slices.Values(open)(yield)
	}
}

// awaited counts the open generations that a client still waits for. The news
// that one has hung up can arrive just after that client's next request.
func (s *Server) awaited(model string) int {
	count, deadline := 0, time.Now().Add(250*time.Millisecond)
	for g := range s.inFlight(model) {
		select {
		case <-g.ended:
			if g.abandoned {
				continue
			}
		case <-time.After(time.Until(deadline)):
		}
		count++
	}
	return count
}

func (s *Server) emptyCache() {
	clear(s.engine.unsalted)
	s.cache.empty()
}

// A control has the fields of every control route's request.
type control struct {
	Name    string `json:"lora_name"`
	Path    string `json:"lora_path"`
	Version string `json:"new_version"`
	Method  string
	Kwargs  struct {
		Path string `json:"weights_path"`
	}
}

func (s *Server) loadAdapter(_ *exchange, r control) reply {
	switch {
	case r.Name == "" || r.Path == "":
		return refuse(http.StatusBadRequest, nil, "lora_name and lora_path are required")
	case r.Name == s.o.Model || s.engine.adapters[r.Name] != "":
		return refuse(http.StatusBadRequest, nil, "the name %q is taken", r.Name)
	case s.engine.asleep["weights"]:
		return s.violation("loading the adapter %s while the weights are asleep", r.Name)
	}
	s.engine.adapters[r.Name] = r.Path
	return reply{status: http.StatusOK, body: []byte("Success: loaded " + r.Name), plain: true}
}

func (s *Server) unloadAdapter(_ *exchange, r control) reply {
	open := s.awaited(r.Name)
	switch {
	case s.engine.adapters[r.Name] == "":
		return refuse(http.StatusNotFound, nil, "no adapter is named %q", r.Name)
	case open > 0:
		return s.violation("unloading the adapter %s with %d of its requests in flight", r.Name, open)
	}
	delete(s.engine.adapters, r.Name)
	return reply{status: http.StatusOK, body: []byte("Success: unloaded " + r.Name), plain: true}
}

func (s *Server) pause(x *exchange) reply {
	mode := x.URL.Query().Get("mode")
	if mode == "keep" {
		return s.pauseAndKeep(x)
	}
	if mode != "wait" {
		if open := s.awaited(""); open > 0 {
			return s.violation("a pause that does not wait for the %d requests in flight", open)
		}
	}
	s.engine.paused = true
	s.thaw()
	for g := range s.inFlight("") {
		select {
		case <-g.ended:
		case <-x.Context().Done():
			return reply{}
		}
	}
	s.emptyCache()
	return ok(fields{"status": "paused"})
}

func (s *Server) resume(*exchange) reply {
	s.engine.paused = false
	s.thaw()
	return ok(fields{"status": "resumed"})
}

func (s *Server) sleep(x *exchange) reply {
	level, err := strconv.Atoi(cmp.Or(x.URL.Query().Get("level"), "1"))
	if err != nil || level < 0 || level > 2 {
		return refuse(http.StatusBadRequest, "level", "level must be 0, 1 or 2")
	}
	open := s.awaited("")
	e := &s.engine
	if open > 0 {
		return s.violation("sleep with %d requests in flight", open)
	}
	e.paused = true
	if level > 0 && !e.asleep["weights"] {
		e.asleep["weights"], e.asleep["kv_cache"] = true, true
		if level == 2 {
			e.unusable = "a level-2 sleep"
		}
		s.emptyCache()
	}
	return ok(fields{"status": "sleeping", "level": level})
}

func (s *Server) wake(x *exchange) reply {
	e, tags := &s.engine, x.URL.Query()["tags"]
	// Like vLLM, it does nothing if any of the tags is awake.
	if !slices.ContainsFunc(tags, func(tag string) bool { return !e.asleep[tag] }) {
		maps.DeleteFunc(e.asleep, func(tag string, _ bool) bool { return tags == nil || slices.Contains(tags, tag) })
	}
	if len(e.asleep) > 0 {
		return ok(fields{"status": "sleeping", "tags": tags})
	}
	e.paused = false
	s.thaw()
	return ok(fields{"status": "awake", "tags": tags})
}

func (s *Server) reload(x *exchange, r control) reply {
	if r.Method != "reload_weights" {
		return refuse(http.StatusInternalServerError, nil, "the workers have no method %q", r.Method)
	}
	if refusal, allowed := s.beginLoad(x, "a reload"); !allowed {
		return refusal
	}
	e := &s.engine
	e.source = cmp.Or(r.Kwargs.Path, e.source)
	e.weights, e.tensors, e.unusable = e.source, readTensors(e.source), ""
	return ok(fields{"results": []any{nil}})
}

// beginLoad leaves the weights unusable, unless it refuses to touch them.
func (s *Server) beginLoad(x *exchange, what string) (refusal reply, allowed bool) {
	e := &s.engine
	if !e.frozen {
		if open := s.awaited(""); open > 0 {
			return s.violation("%s with %d requests in flight", what, open), false
		}
	}
	if e.asleep["weights"] {
		return s.violation("%s while the weights are asleep", what), false
	}
	e.unusable = "half a load"
	if x.fault == HalfLoad {
		return refuse(http.StatusInternalServerError, nil, "injected fault"), false
	}
	return reply{}, true
}

func (s *Server) resetCache(*exchange) reply {
	idle := true
	for g := range s.engine.open {
		idle = idle && g.weights == ""
	}
	if idle {
		s.emptyCache()
	}
	return ok(fields{"success": idle})
}

func (s *Server) setVersion(_ *exchange, r control) reply {
	s.engine.version = r.Version
	return ok(fields{"success": true, "new_version": r.Version})
}

func (s *Server) state(x *exchange) reply {
	e := &s.engine
	switch x.URL.Path {
	case "/is_paused":
		return ok(fields{"is_paused": e.paused})
	case "/is_sleeping":
		return ok(fields{"is_sleeping": e.paused || len(e.asleep) > 0})
	default:
		return ok(fields{"weight_version": e.version})
	}
}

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
	adapters := s.engine.adapters
	for _, name := range slices.Sorted(maps.Keys(adapters)) {
		add(name, adapters[name], s.o.Model, nil)
	}
	return ok(fields{"object": "list", "data": cards})
}

func (s *Server) tokenize(_ *exchange, r struct{ Model, Prompt string }) reply {
	if r.Model != "" && r.Model != s.o.Model && s.engine.adapters[r.Model] == "" {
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
	config := fields{"model_config": fields{"override_generation_config": override}, "weight_transfer_config": nil}
	if s.o.SparseDisk {
		config["weight_transfer_config"] = fields{"backend": "sparse_disk"}
	}
	return ok(fields{"vllm_config": config, "vllm_env": fields{}, "system_env": fields{}})
}
