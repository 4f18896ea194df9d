package config

import (
	"cmp"
	"os"
	"path"
	"path/filepath"
)

// Track is the section track.
type Track struct {
	SamplesEvery int    `yaml:"samples_every" default:"10" min:"0" help:"batches between sample trajectories; 0 is none"`
	WandbProject string `yaml:"wandb_project" help:"log to this Weights & Biases project; empty sends nothing"`
	WandbEntity  string `yaml:"wandb_entity" help:"its team or user; empty is WANDB_ENTITY, or the login's"`
	WandbName    string `yaml:"wandb_name" help:"the run's name there; empty is WANDB_NAME, or the run folder"`
	WandbGroup   string `yaml:"wandb_group" help:"shared by the seeds of one setting; empty is WANDB_RUN_GROUP"`
}

// Part returns the settings for one of several runs that a command trains in
// dir. Each run gets a name of its own, and those of one variant share a group.
func (t Track) Part(dir, variant, run string) Track {
	whole := cmp.Or(t.WandbName, os.Getenv("WANDB_NAME"), filepath.Base(dir))
	t.WandbName = path.Join(whole, run)
	t.WandbGroup = path.Join(cmp.Or(t.WandbGroup, os.Getenv("WANDB_RUN_GROUP"), whole), variant)
	return t
}
