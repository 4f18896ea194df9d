// Package deploy has no code. Its tests hold the Slurm script and the
// Kubernetes manifests in this folder to the programs that they start.
package deploy
