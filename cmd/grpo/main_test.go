package main

import (
	"testing"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/memroll/memroll/internal/testkit/scripttest"
)

func TestMain(m *testing.M) { testscript.Main(m, map[string]func(){"grpo": main}) }

func TestScripts(t *testing.T) { testscript.Run(t, scripttest.Params(t)) }

func TestEveryCommandsHelpHasAnExample(t *testing.T) { scripttest.Examples(t, root()) }
