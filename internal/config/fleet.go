package config

import "time"

// Fleet is the settings of a fleet.
type Fleet struct {
	Address string        `yaml:"address"`
	Name    string        `yaml:"name"`
	Silence time.Duration `yaml:"silence"`
	TLSCert string        `yaml:"tls_cert"`
	TLSKey  string        `yaml:"tls_key"`
}
