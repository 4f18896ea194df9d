package config

import (
	"bytes"

	"go.yaml.in/yaml/v3"

	"github.com/memroll/memroll/internal/platform/safeurl"
	"github.com/memroll/memroll/internal/platform/settings"
)

// YAML returns every setting as a file that [Load] reads, with no secret in it.
func (c *Config) YAML() ([]byte, error) {
	public := *c
	public.Settings().Rewrite(settings.Address, safeurl.Public)

	var b bytes.Buffer
	e := yaml.NewEncoder(&b)
	e.SetIndent(2)
	if err := e.Encode(public); err != nil {
		return nil, err
	}
	err := e.Close()
	return b.Bytes(), err
}
