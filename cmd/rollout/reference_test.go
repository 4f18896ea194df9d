package main

import (
	"testing"

	"github.com/memroll/memroll/internal/testkit/reference"
)

//go:generate go test -vet=off -run Reference -update

func TestTheReferenceIsCurrent(t *testing.T) {
	reference.Check(t, "settings.md", reference.Settings())
	reference.Check(t, "commands.md", reference.SettingFlags())
	reference.Check(t, "commands.md", reference.Program("rollout", reference.Commands(root())))
}
