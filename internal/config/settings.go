package config

import (
	"time"

	"github.com/memroll/memroll/internal/platform/fault"
)

// The sections of commands are declared here, as their packages are above this one.

// The values of train.placement.
const (
	Separate  = "separate"
	Colocated = "colocated"
)

// Train is the section train.
type Train struct {
	Batches        int           `yaml:"batches" min:"0" help:"train until this policy version"`
	Stages         []Stage       `yaml:"stages" help:"a curriculum: the stages that come before the run's own tasks"`
	Placement      string        `yaml:"placement" default:"separate" in:"separate colocated" help:"colocated servers sleep while the trainer has their GPUs"`
	MaxStaleness   int           `yaml:"max_staleness" min:"0" fixed:"train" help:"batches that separate servers may run ahead of the trainer" v1:""`
	Refill         int           `yaml:"refill" min:"0" help:"most groups with no signal that a batch replaces with new tasks"`
	MaxNoSignal    int           `yaml:"max_no_signal" default:"80" min:"0" help:"stop after this many such groups in a row; 0 never stops"`
	StartTrainer   bool          `yaml:"start_trainer" default:"true" help:"false waits for a memroll-trainer train started elsewhere"`
	TrainerTimeout time.Duration `yaml:"trainer_timeout" default:"10m" help:"stop when the trainer makes no progress for this long"`
	LoadTimeout    time.Duration `yaml:"load_timeout" default:"10m" help:"for a server to load weights, wake or sleep"`
	ServerFolder   string        `yaml:"server_folder" kind:"remote-path" help:"the run folder's path on the servers, if it differs there"`
	ServerArgs     []string      `yaml:"server_args" kind:"name" help:"for the local server, which starts when policy.urls is empty"`
}

func (t Train) check() error {
	if t.Placement == Colocated && t.MaxStaleness > 0 {
		return fault.Inputf("train.max_staleness is %d, but colocated servers sleep while the trainer works; set train.placement=separate", t.MaxStaleness)
	}
	return nil
}

// Eval is the section eval. Training uses the first group of fields too.
type Eval struct {
	Files        []string `yaml:"files" kind:"path" help:"held-out tasks, built as under tasks"`
	Limit        int      `yaml:"limit" min:"0" help:"tasks taken from each file; 0 is all"`
	Temperature  float64  `yaml:"temperature" default:"0.7" min:"0" max:"2" help:"0 is greedy"`
	Repeats      int      `yaml:"repeats" default:"1" min:"1" max:"65536" help:"trajectories of each task"`
	Every        int      `yaml:"every" default:"10" min:"0" help:"batches between evaluations in training; 0 is only before and after"`
	AllowOverlap bool     `yaml:"allow_overlap" help:"accept held-out questions that are in the training tasks too"`

	Systems     []string `yaml:"systems" default:"crud" help:"the memory systems that rollout eval and ablate score"`
	Seeds       int      `yaml:"seeds" default:"1" min:"1" max:"100" help:"play each row, and train it with ablate --train, under seed, seed+1…; the scored tasks stay those of seed"`
	Documents   []int    `yaml:"documents" min:"1" help:"build tasks at each of these sizes; empty is tasks.documents"`
	Environment string   `yaml:"environment" default:"checkpoint" in:"checkpoint settings" help:"play a checkpoint as it was trained, or as this command says"`
	ServerPath  string   `yaml:"server_path" kind:"path-pair" help:"HERE=THERE, if the servers see the folder HERE under another path"`
	Oracle      bool     `yaml:"oracle" help:"also answer each question from the units made from its evidence"`
	Diagnose    string   `yaml:"diagnose" default:"strings" in:"strings judge" help:"what decides whether a memory holds a fact"`
}

// Fleet is the section fleet.
type Fleet struct {
	Address string        `yaml:"address" kind:"address" help:"HOST:PORT embeds a NATS server; nats://… or tls://… uses a cluster"`
	Name    string        `yaml:"name" default:"default" help:"keeps apart the runs that share a cluster"`
	Silence time.Duration `yaml:"silence" default:"10s" help:"a worker that is silent for this long loses its groups"`
	TLSCert string        `yaml:"tls_cert" kind:"path" help:"PEM, for the embedded server; beyond loopback, empty makes one from the token"`
	TLSKey  string        `yaml:"tls_key" kind:"path" help:"its PEM key"`
}

// Serve is the section serve.
type Serve struct {
	Listen          string        `yaml:"listen" default:"127.0.0.1:8700" kind:"listen" help:"an address that other machines can reach needs MEMROLL_SERVE_TOKEN"`
	TLSCert         string        `yaml:"tls_cert" kind:"path" help:"PEM, for HTTPS"`
	TLSKey          string        `yaml:"tls_key" kind:"path" help:"its PEM key"`
	MaxBodyMB       int           `yaml:"max_body_mb" default:"16" min:"1" max:"128" help:"a larger request gets 413"`
	MaxGroups       int           `yaml:"max_groups" default:"256" min:"1" max:"1000000" help:"group requests sampling or queued; more get 429"`
	MaxRequests     int           `yaml:"max_requests" default:"1024" min:"1" max:"1000000" help:"environment requests at once; more get 429"`
	MaxEnvironments int           `yaml:"max_environments" default:"8192" min:"1" help:"open at once; more get 429"`
	IdleTimeout     time.Duration `yaml:"idle_timeout" default:"30m" help:"close an environment that is unused for this long"`
	TransferTimeout time.Duration `yaml:"transfer_timeout" default:"2m" help:"to receive a request or send a reply; sampling does not count"`
}
