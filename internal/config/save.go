package config

import (
	"bytes"

	"go.yaml.in/yaml/v3"

	"github.com/memroll/memroll/internal/inference/client"
)

// YAML returns every setting as a file that [Load] reads, with no secret in it.
func (c *Config) YAML() ([]byte, error) {
	public := *c
	public.Policy.URLs = nil
	for _, u := range c.Policy.URLs {
		public.Policy.URLs = append(public.Policy.URLs, withoutSecrets(u))
	}
	public.Embedder.URL, public.Judge.URL = withoutSecrets(c.Embedder.URL), withoutSecrets(c.Judge.URL)
	public.Fleet.Address = withoutSecrets(c.Fleet.Address)
	public.Web.Search.URL, public.Web.Reader.URL = withoutSecrets(c.Web.Search.URL), withoutSecrets(c.Web.Reader.URL)

	var b bytes.Buffer
	e := yaml.NewEncoder(&b)
	e.SetIndent(2)
	if err := e.Encode(public); err != nil {
		return nil, err
	}
	err := e.Close()
	return b.Bytes(), err
}

func withoutSecrets(address string) string { return client.Public(address) }
