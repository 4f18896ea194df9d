package fleet_test

import (
	"reflect"
	"strings"
	"testing"

	"github.com/memroll/memroll/internal/testkit/scripted"
	"github.com/memroll/memroll/internal/testkit/simvllm"
	"github.com/memroll/memroll/internal/web/webtest"
)

func TestAFleetHasOneCacheAndOneCap(t *testing.T) {
	w := scripted.NewWeb(t, 2)
	w.Pages["Bo1"] += strings.Repeat(`"<" `, 1<<18) // the largest page, which as JSON would not fit a message
	open := func() (*site, *webtest.Services) {
		s := newSite(t, 1, simvllm.Options{Policy: w.Policy})
		s.Tasks.Files, s.Rollout.Groups, s.Web.PageKB, s.Env.ChunkTokens = []string{w.Tasks}, 3, 960, 256
		return s, webtest.New(t, &s.Web, w.Pages)
	}
	alone, _ := open()
	alone.Fleet.Address = ""
	alone.succeed(alone.coordinator())

	s, services := open()
	s.Web.MaxPaidCalls = 5
	stopped := s.coordinator()
	s.awaitLog("the fleet is up")
	t.Setenv("SERPER_API_KEY", "") // the workers need none
	a, b := s.worker(), s.worker()
	if err := stopped.wait(); err == nil || !strings.Contains(err.Error(), "web.max_paid_calls is 5") || len(services.Asked()) > 5 {
		t.Fatalf("%v after %v", err, services.Asked())
	}
	t.Setenv("SERPER_API_KEY", webtest.SerperKey)
	s.Web.MaxPaidCalls = 0
	s.succeed(s.coordinator())
	a.stop()
	b.stop()
	s.succeed(a, b)
	if !reflect.DeepEqual(s.groups(), alone.groups()) {
		t.Error("the groups differ from those of one process")
	}
	if asked := services.Asked(); asked[webtest.Site+"Bo0"] != 1 || asked[webtest.Site+"Bo1"] != 1 {
		t.Errorf("asked %v", asked)
	}
}
