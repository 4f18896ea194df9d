package config

import "time"

// Serve is the settings of `rollout serve`.
type Serve struct {
	Listen          string        `yaml:"listen" place:"address"`
	TLSCert         string        `yaml:"tls_cert" place:"path"`
	TLSKey          string        `yaml:"tls_key" place:"path"`
	MaxBodyMB       int           `yaml:"max_body_mb" min:"1" max:"128"`
	MaxGroups       int           `yaml:"max_groups" min:"1" max:"1000000"`
	MaxRequests     int           `yaml:"max_requests" min:"1" max:"1000000"`
	MaxEnvironments int           `yaml:"max_environments" min:"1"`
	IdleTimeout     time.Duration `yaml:"idle_timeout"`
	TransferTimeout time.Duration `yaml:"transfer_timeout"`
}
