package config

import (
	"bytes"
	"errors"
	"os"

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
	err := errors.Join(e.Encode(public), e.Close())
	return b.Bytes(), err
}

// FolderYAML is [Config.YAML] for the config.yaml of a run or an evaluation. It
// also names the working directory, so that the file works from any other. The
// paths themselves stay relative, so that it works after a project is moved too.
func (c *Config) FolderYAML() ([]byte, error) {
	text, err := c.YAML()
	if err != nil {
		return nil, err
	}
	here, err := os.Getwd()
	if err != nil {
		return nil, err
	}
	line, err := yaml.Marshal(map[string]string{relativeTo: here})
	return append(text, line...), err
}
