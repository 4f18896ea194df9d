package client

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"github.com/memroll/memroll/internal/platform/fault"
)

const modelsRoute = "/v1/models"

// A Model is an entry in a server's list.
type Model struct {
	ID     string `json:"id"`
	Root   string `json:"root"`               // where it was loaded from
	Parent string `json:"parent"`             // an adapter's base model
	MaxLen int    `json:"max_model_len"`      // the context length; 0 if the server does not say
	Owner  string `json:"owned_by,omitempty"` // most servers give their own name
}

// Models is a server's list.
type Models []Model

// Find returns the entry of that name.
func (models Models) Find(id string) (Model, bool) {
	for _, m := range models {
		if m.ID == id {
			return m, true
		}
	}
	return Model{}, false
}

// OwnedBy reports whether any entry has that [Model.Owner].
func (models Models) OwnedBy(owner string) bool {
	return slices.ContainsFunc(models, func(m Model) bool { return m.Owner == owner })
}

// A Lister corrects the list of a server that does not keep to the meanings of [Model].
type Lister interface {
	// List must not call [Server.Models]. listed is not empty.
	List(ctx context.Context, listed Models) (Models, error)
}

// ListWith has l correct every list that begins with a model of that
// [Model.Owner]. It must not be called while another call is under way.
func (s *Server) ListWith(owner string, l Lister) {
	s.listers.Store(owner, l)
	if known := s.models.Load(); known != nil && known.OwnedBy(owner) {
		s.models.Store(nil)
	}
}

// Models asks what the server serves. An adapter has its parent's MaxLen.
func (s *Server) Models(ctx context.Context) (Models, error) {
	var list struct {
		Data []struct {
			Model
			Meta struct {
				Context int `json:"n_ctx"` // llama.cpp's, for one request
			}
		}
	}
	err := s.Do(ctx, Call{Route: modelsRoute, Lookup: true, Read: Into(&list)})
	if err != nil {
		return nil, err
	}
	if list.Data == nil {
		return nil, s.At(modelsRoute, fault.Errorf(fault.Fatal, "the reply is not a list of models; check the URL"))
	}
	models := make(Models, len(list.Data))
	for i, m := range list.Data {
		models[i] = m.Model
	}
	for i, m := range list.Data {
		parent, _ := models.Find(m.Parent)
		models[i].MaxLen = cmp.Or(m.MaxLen, parent.MaxLen, m.Meta.Context)
	}
	if len(models) > 0 {
		if l, ok := s.listers.Load(models[0].Owner); ok {
			models, err = l.(Lister).List(ctx, models)
		}
	}
	if err != nil {
		return nil, err
	}
	s.models.Store(&models)
	return models, nil
}

// KnownModels returns the last list seen, which says what kind of server this
// is, and asks only if there is none yet. A server without a list has an empty one.
func (s *Server) KnownModels(ctx context.Context) (Models, error) {
	if known := s.models.Load(); known != nil {
		return *known, nil
	}
	if s.listing.Acquire(ctx, 1) != nil {
		return nil, context.Cause(ctx)
	}
	defer s.listing.Release(1)
	if s.models.Load() == nil {
		if _, err := s.Models(ctx); fault.IsTransient(err) {
			return nil, err
		}
		s.models.CompareAndSwap(nil, new(Models))
	}
	return *s.models.Load(), nil
}

// Model returns the model of that name, or for "" the one base model served.
// Aliases of one model count as one, and so does a model that is listed before
// an embedding model. If the server has no list, a name is taken on trust.
func (s *Server) Model(ctx context.Context, name string) (Model, error) {
	models, err := s.Models(ctx)
	if name != "" && errors.Is(err, ErrNoRoute) {
		return Model{ID: name}, nil
	}
	if err != nil {
		return Model{}, err
	}
	return s.Choose(ctx, models, name)
}

// Choose is [Server.Model] for a list that the server has just given.
func (s *Server) Choose(ctx context.Context, models Models, name string) (Model, error) {
	if name != "" {
		return s.named(models, name)
	}
	bases := baseModels(models)
	if len(bases) == 2 {
		second, err := s.embeds(ctx, bases[1].ID)
		first := false
		if second { // Ollama embeds with any model, so the first must not
			first, err = s.embeds(ctx, bases[0].ID)
		}
		if err != nil {
			return Model{}, err
		}
		if second && !first {
			bases = bases[:1]
		}
	}
	if len(bases) != 1 {
		return Model{}, s.choiceError("name the model to use", models)
	}
	return bases[0], nil
}

// EmbeddingModel returns name if it is served, or for "" the one model that embeds.
func (s *Server) EmbeddingModel(ctx context.Context, name string) (string, error) {
	if name != "" {
		m, err := s.Model(ctx, name)
		return m.ID, err
	}
	models, err := s.Models(ctx)
	if errors.Is(err, ErrNoRoute) {
		return s.unlisted(ctx)
	}
	if err != nil {
		return "", err
	}
	bases := baseModels(models)
	if len(bases) > 4 { // a hosted catalogue, where each try may be billed
		return "", s.choiceError("name the embedding model to use", models)
	}
	var embedders []Model
	for _, m := range bases {
		ok, err := s.embeds(ctx, m.ID)
		if err != nil {
			return "", err
		}
		if ok {
			embedders = append(embedders, m)
		}
	}
	switch len(embedders) {
	case 0:
		return "", s.choiceError("no model here gives embeddings (vLLM needs --runner pooling, and SGLang --is-embedding)", models)
	case 1:
		return embedders[0].ID, nil
	}
	return "", s.choiceError("name the embedding model to use", embedders)
}

// RerankingModel returns name if it is served, or for "" the one model served.
func (s *Server) RerankingModel(ctx context.Context, name string) (string, error) {
	m, err := s.Model(ctx, name)
	if errors.Is(err, ErrNoRoute) {
		return s.unlisted(ctx)
	}
	return m.ID, err
}

// unlisted names the one model of a server with no list. TEI gives it in /info.
func (s *Server) unlisted(ctx context.Context) (string, error) {
	var info struct {
		Model string `json:"model_id"`
	}
	err := s.Do(ctx, Call{Route: "/info", Lookup: true, Read: Into(&info)})
	if err != nil && !errors.Is(err, ErrNoRoute) {
		return "", err
	}
	return cmp.Or(info.Model, "unnamed"), nil
}

// embeds tries a model. An error means that the try proved nothing.
func (s *Server) embeds(ctx context.Context, model string) (bool, error) {
	_, err := s.Embed(ctx, model, []string{"probe"}, false)
	if e, ok := errors.AsType[*Error](err); ok && e.Kind != fault.Transient && e.Status != http.StatusUnauthorized {
		return false, nil
	}
	return err == nil, err
}

func (s *Server) named(models []Model, name string) (Model, error) {
	for _, m := range models {
		// Ollama lists a tag, and Gemini a prefix, that a request may leave out.
		if m.ID == name || m.ID == name+":latest" || m.ID == "models/"+name {
			m.ID = name
			return m, nil
		}
	}
	return Model{}, s.choiceError(fmt.Sprintf("the model %q is not served", name), models)
}

// baseModels leaves out adapters, and all but the first name of a model.
func baseModels(models []Model) []Model {
	var bases []Model
	for _, m := range models {
		alias := m.Root != "" && slices.ContainsFunc(bases, func(b Model) bool { return b.Root == m.Root })
		if m.Parent == "" && !alias {
			bases = append(bases, m)
		}
	}
	return bases
}

func (s *Server) choiceError(problem string, models []Model) error {
	const shown = 8
	var names []string
	for _, m := range models[:min(len(models), shown)] {
		names = append(names, m.ID)
	}
	list := strings.Join(names, ", ")
	if len(models) == 0 {
		list = "nothing"
	} else if len(models) > shown {
		list += fmt.Sprintf(" and %d more", len(models)-shown)
	}
	return fault.Input(s.At(modelsRoute, fault.Errorf(fault.Fatal, "%s; the server has %s", problem, list)))
}
