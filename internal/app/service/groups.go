package service

import (
	"bytes"
	"cmp"
	"encoding/json"
	"math/rand/v2"
	"net/http"

	"github.com/apache/arrow-go/v18/arrow/ipc"
	"github.com/munnerz/goautoneg"

	"github.com/memroll/memroll/internal/inference/replicas"
	"github.com/memroll/memroll/internal/rollout"
	"github.com/memroll/memroll/internal/runfolder"
	"github.com/memroll/memroll/trainer_bridge"
	"github.com/memroll/memroll/trajectory"
)

// places is the number of places: those that any JSON reader holds exactly.
const places = 1 << 53

func (s *service) postGroup(r *http.Request) (reply, error) {
	if s.sampler == nil {
		return reply{}, refuse(http.StatusNotImplemented, "no_policy", "this service has environments only; start it with --policy URL for groups")
	}
	format := goautoneg.Negotiate(cmp.Or(r.Header.Get("Accept"), "*/*"), []string{jsonType, arrowType})
	if format == "" {
		return reply{}, refuse(http.StatusNotAcceptable, "wrong_accept", "a group comes as %s or %s; name one in the Accept header", jsonType, arrowType)
	}
	var body struct {
		Task          json.RawMessage `json:"task"`
		PolicyVersion *int64          `json:"policy_version"`
		Model         string          `json:"model"`
		Place         *int            `json:"place"`
	}
	if err := s.read(r, &body); err != nil {
		return reply{}, err
	}
	// A counter would repeat its seeds after a restart, and in a second service.
	place := *cmp.Or(body.Place, new(rand.N(places)))
	switch {
	case place < 0 || place >= places:
		return reply{}, badRequest(`"place" is %d; it must be from 0 to %d`, place, places-1)
	case body.PolicyVersion != nil && *body.PolicyVersion < 0:
		return reply{}, badRequest(`"policy_version" is %d; it must be at least 0`, *body.PolicyVersion)
	}
	t, err := s.task(body.Task)
	if err != nil {
		return reply{}, err
	}
	if err := s.config.Reward.Phase.Check(t.Env); err != nil {
		return reply{}, badRequest("%v", err)
	}
	m := s.sampler.metadata
	m.Model = cmp.Or(body.Model, m.Model)
	pin, err := s.sampler.pin(r.Context(), m.Model, body.PolicyVersion)
	if err != nil {
		return reply{}, err
	}
	g, err := s.sampler.engine.Group(replicas.WithPin(r.Context(), pin), rollout.Job{Place: place, Task: t})
	if err != nil {
		return reply{}, err
	}
	file, err := runfolder.GroupFile(g, m)
	if err != nil {
		return reply{}, err
	}
	for _, member := range g.Members {
		s.metrics.rewards.WithLabelValues("group").Observe(member.Reward)
	}
	if format == arrowType {
		return reply{http.StatusOK, arrowType, file}, nil
	}
	return groupAsJSON(g, m, file)
}

// groupAsJSON takes the rows from the batch file, so that both forms have the
// same columns and have passed the same checks.
func groupAsJSON(g trajectory.Group, m trainer_bridge.Metadata, file []byte) (reply, error) {
	reader, err := ipc.NewFileReader(bytes.NewReader(file))
	if err != nil {
		return reply{}, err
	}
	rows, err := reader.RecordBatchAt(0)
	if err != nil {
		return reply{}, err
	}
	var rewards, scores, advantages []float64
	var terms []map[string]float64
	for _, member := range g.Members {
		rewards, advantages = append(rewards, member.Reward), append(advantages, member.Advantage)
		scores, terms = append(scores, member.Score()), append(terms, termsOf(member))
	}
	return jsonReply(http.StatusOK, map[string]any{
		"task_id": g.TaskID, "group_id": g.ID, "place": g.Place, "metadata": m,
		"rewards": rewards, "scores": scores, "terms": terms, "advantages": advantages, "rows": rows,
	})
}
