package wire

import (
	"context"
	"net/url"

	"github.com/memroll/memroll/internal/config"
	"github.com/memroll/memroll/internal/inference/client"
	"github.com/memroll/memroll/internal/inference/llm"
	"github.com/memroll/memroll/internal/inference/policy"
	"github.com/memroll/memroll/internal/inference/remote"
	"github.com/memroll/memroll/internal/platform/fault"
	"github.com/memroll/memroll/internal/platform/listen"
)

// DialPolicy returns the clients of the policy's replicas. It makes no request.
func DialPolicy(c *config.Config) ([]*llm.Server, error) {
	return policy.Dial(remote.Policy, c.Policy, Remote(c, nil))
}

// RecoverPolicy is [policy.Recover] for the servers that c names.
func RecoverPolicy(ctx context.Context, c *config.Config, needAll bool) error {
	servers, err := DialPolicy(c)
	if err != nil {
		return err
	}
	return policy.Recover(ctx, servers, c.Policy.Model, needAll)
}

// Apart refuses a model that must stay fixed, such as the judge, on a server
// whose weights are about to be replaced by the policy's.
func Apart(c *config.Config, role, address string) error {
	for _, policy := range c.Policy.URLs {
		if at := serverAt(policy); at != "" && at == serverAt(address) {
			return fault.Inputf("the %s is on one of the policy's servers, so each checkpoint of full weights would become the %[1]s too; give it a server of its own", role)
		}
	}
	return nil
}

// serverAt is alike for the usual spellings of one server's address.
func serverAt(address string) string {
	s, err := client.New(address, client.Options{})
	if err != nil {
		return "" // reported when it is dialled
	}
	u, err := url.Parse(s.URL())
	if err == nil && listen.IsLoopback(u.Hostname()) {
		return "localhost:" + u.Port() + u.Path
	}
	return s.URL()
}
