package config

import (
	"bytes"
	"net/url"
	"strings"

	"go.yaml.in/yaml/v3"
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

	var b bytes.Buffer
	e := yaml.NewEncoder(&b)
	e.SetIndent(2)
	if err := e.Encode(public); err != nil {
		return nil, err
	}
	err := e.Close()
	return b.Bytes(), err
}

// withoutSecrets drops the parts of a server's address that may hold a key.
func withoutSecrets(address string) string {
	if !strings.ContainsAny(address, "@?#") {
		return address
	}
	if first, rest, list := strings.Cut(address, ","); list && strings.Contains(rest, "://") {
		return withoutSecrets(first) + "," + withoutSecrets(strings.TrimSpace(rest))
	}
	if !strings.Contains(address, "://") {
		address = "http://" + address
	}
	u, err := url.Parse(address)
	if err != nil {
		return ""
	}
	return (&url.URL{Scheme: u.Scheme, Host: u.Host, Path: u.Path}).String()
}
