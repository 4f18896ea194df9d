// Package e2e holds tests that run the built programs, with the trainer and
// real models, as a user does. They are in the slow tier: `make test-e2e`.
package e2e
