package wire

import (
	"os"
	"strings"
	"time"

	"github.com/memroll/memroll/internal/config"
	"github.com/memroll/memroll/internal/inference/client"
	"github.com/memroll/memroll/internal/platform/fault"
	"github.com/memroll/memroll/internal/platform/safeurl"
	"github.com/memroll/memroll/reward"
)

// A Role is the job of a model server, as its variables spell it: its key is
// MEMROLL_<role>_KEY.
type Role string

// The roles. The answerer's settings are given as a second policy's.
const (
	RolePolicy   Role = "POLICY"
	RoleAnswerer Role = "ANSWERER"
	RoleEmbedder Role = "EMBEDDER"
	RoleJudge    Role = "JUDGE"
	RoleReranker Role = "RERANKER"
)

// Connect returns the client of c's embedder, judge or reranker. It makes no request.
func Connect(c *config.Config, role Role) (*client.Server, error) {
	switch role {
	case RoleEmbedder:
		return role.dial(c, c.Embedder.URL, c.Embedder.Timeout, c.Embedder.Attempts)
	case RoleJudge:
		return role.dial(c, c.Judge.URL, c.Judge.Timeout, c.Judge.Attempts)
	case RoleReranker:
		return role.dial(c, c.Systems.Reranker.URL, c.Systems.Reranker.Timeout, c.Systems.Reranker.Attempts)
	}
	panic("the role " + role + " has replicas")
}

// DialPolicy returns the clients of the policy's replicas.
func DialPolicy(c *config.Config) ([]*client.Server, error) { return ConnectReplicas(c, RolePolicy) }

// ConnectReplicas returns a client for each of c's policy.urls, with the key of the policy or the answerer.
func ConnectReplicas(c *config.Config, role Role) ([]*client.Server, error) {
	if len(c.Policy.URLs) == 0 {
		return nil, fault.Inputf("name the policy's server with --policy URL; `memroll-trainer serve` is one for a machine without vLLM")
	}
	var servers []*client.Server
	seen := map[string]bool{}
	for _, url := range c.Policy.URLs {
		s, err := role.dial(c, url, c.Policy.Timeout, c.Policy.Attempts)
		if err != nil {
			return nil, err
		}
		if seen[s.URL()] {
			return nil, fault.Inputf("the policy's server %s is named twice", s.URL())
		}
		seen[s.URL()], servers = true, append(servers, s)
	}
	return servers, nil
}

// AsAnswerer returns the settings under which c's answerer is opened as a second policy.
func AsAnswerer(own config.Config, a config.Answerer) config.Config {
	c := config.Default()
	c.Policy, c.Rollout, c.Reward.Metric = own.Policy, own.Rollout, reward.MetricEM
	p := &c.Policy
	p.URLs, p.Model, p.API, p.Tokenizer = []string{a.URL}, a.Model, a.API, a.Tokenizer
	p.Thinking, p.ChatTemplate, p.StopTokenIDs, p.ContextTokens = a.Thinking, "", nil, 0
	c.Sampling.Temperature, c.Sampling.MaxTokens = a.Temperature, a.MaxTokens
	return c
}

func (role Role) dial(c *config.Config, url string, timeout time.Duration, attempts int) (*client.Server, error) {
	variable := "MEMROLL_" + string(role)
	o := client.Options{
		Timeout: timeout, Attempts: attempts, Patience: c.Rollout.OutageTimeout,
		APIKey: os.Getenv(variable + "_KEY"), KeyVariable: variable + "_KEY", SharedKey: os.Getenv(client.SharedKeyVariable),
	}
	if !safeurl.Incomplete(url) {
		return client.New(url, o)
	}
	// The address comes from a run folder or a fleet's coordinator, neither of which is told a key.
	for whole := range strings.SplitSeq(os.Getenv(variable), ",") {
		s, err := client.New(whole, o)
		if err == nil && (s.URL() == url || safeurl.Public(whole) == url) {
			return s, nil
		}
	}
	return nil, fault.Inputf("a part of the path of %s may be a key, so it was not stored or passed on; put the whole URL in %s", url, variable)
}
