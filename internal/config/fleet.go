package config

import "time"

// Fleet is the settings of a fleet.
type Fleet struct {
	Address string        `yaml:"address" place:"address"`
	Name    string        `yaml:"name"`
	Silence time.Duration `yaml:"silence"`
	TLSCert string        `yaml:"tls_cert" place:"path"`
	TLSKey  string        `yaml:"tls_key" place:"path"`
}
