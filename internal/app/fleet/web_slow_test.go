//go:build slow

package fleet_test

import (
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/memroll/memroll/internal/testkit/scripted"
	"github.com/memroll/memroll/internal/testkit/simvllm"
	"github.com/memroll/memroll/internal/web"
	"github.com/memroll/memroll/internal/web/webtest"
)

func TestAWorkerWaitsOutASlowPageAndHearsOfAMiss(t *testing.T) {
	w := scripted.NewWeb(t, 2)
	s := newSite(t, 1, simvllm.Options{Policy: w.Policy})
	s.Tasks.Files, s.Tasks.Limit = []string{w.Tasks}, 1
	services, slow := webtest.New(t, &s.Web, w.Pages), webtest.Site+"Bo0"
	services.Inject(func(_ http.ResponseWriter, _ *http.Request, asked string, _ int) bool {
		if asked == slow {
			time.Sleep(6 * time.Second) // longer than the coordinator holds a request
		}
		return false
	})
	s.succeed(s.coordinator(), s.worker())
	if g := s.groups(); len(g[0].Members[0].Steps) != 5 || services.Asked()[slow] != 1 {
		t.Errorf("%d steps after %v", len(g[0].Members[0].Steps), services.Asked())
	}
	s.dir, s.Tasks.Limit, s.Web.Backend = s.dir+"-replay", 0, web.BackendReplay
	s.succeed(s.coordinator(), s.worker())
	if len(s.groups()) != 1 || !strings.Contains(s.logged(), `does not hold "search Ada1"`) {
		t.Error(s.logged())
	}
}
