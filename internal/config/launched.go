package config

import "github.com/memroll/memroll/internal/platform/outage"

// Launched describes the servers that this process started. It holds no setting,
// and is never stored.
type Launched struct {
	// Policy and Embedder say that policy.urls and embedder.url are those of such servers.
	Policy, Embedder bool
	// PolicyKey, unless empty, is what the policy's servers were told to accept.
	PolicyKey string
	// Restart has each of them, by URL.
	Restart map[string]outage.Restart `json:"-"`
}

// LaunchesPolicy reports whether policy.model is a model to start servers for.
func (c *Config) LaunchesPolicy() bool { return len(c.Policy.URLs) == 0 && c.Policy.Model != "" }

// withoutLaunched returns c without the addresses that pass with this process.
func (c *Config) withoutLaunched() *Config {
	lasting := *c
	if c.Launched.Policy {
		lasting.Policy.URLs = nil
	}
	if c.Launched.Embedder {
		lasting.Embedder.URL = ""
	}
	return &lasting
}
