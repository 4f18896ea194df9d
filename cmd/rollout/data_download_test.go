package main

import (
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/memroll/memroll/internal/testkit/scripttest"
)

func TestDownloadFromAMirror(t *testing.T) {
	p := scripttest.Params(t)
	p.Dir, p.Setup = "testdata/download", func(e *testscript.Env) error {
		mirror := httptest.NewServer(http.FileServer(http.Dir(e.WorkDir)))
		e.Defer(mirror.Close)
		e.Setenv("MIRROR", mirror.URL)
		return nil
	}
	testscript.Run(t, p)
}
