package fleet_test

import (
	"encoding/json"
	"fmt"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/memroll/memroll/internal/inference/tokenizer/tokenizertest"
	"github.com/memroll/memroll/internal/platform/release"
	"github.com/memroll/memroll/internal/runfolder"
	"github.com/memroll/memroll/internal/testkit/simvllm"
)

// puppet is a worker that says what a test has it say.
type puppet struct {
	*site
	conn *nats.Conn
	id   string
	seq  int
	// failure, if set, is why it says that it leaves.
	failure string
	reply   struct {
		Session, Refused string
		Leases           []struct {
			Lease          string
			Place, Replica int
		}
	}
}

func (s *site) puppet(id string) *puppet {
	s.awaitLog("the fleet is up")
	conn, err := nats.Connect(s.Fleet.Address)
	if err != nil {
		s.Fatal(err)
	}
	s.Cleanup(conn.Close)
	return &puppet{site: s, conn: conn, id: id}
}

// beat reports the given outcome, if any, for every lease of the last reply.
func (p *puppet) beat(capacity int, outcome map[string]string) {
	outcomes, flags := map[string]any{}, make([]bool, len(p.Policy.URLs))
	for _, l := range p.reply.Leases {
		if outcome != nil {
			outcomes[l.Lease] = outcome
		}
	}
	p.seq++
	data, _ := json.Marshal(map[string]any{
		"release": release.Name, "name": p.id, "id": p.id, "seq": p.seq, "session": p.reply.Session, "leaving": p.failure != "", "failure": p.failure,
		"capacity": capacity, "outcomes": outcomes, "replicas": map[string]any{"settled": flags, "down": flags},
	})
	p.reply.Leases = nil
	if m, err := p.conn.Request("memroll.default.beat", data, time.Minute); err == nil {
		_ = json.Unmarshal(m.Data, &p.reply)
	}
}

func TestGroupsAreSpreadEvenlyOverTheReplicas(t *testing.T) {
	t.Parallel()
	s := newSite(t, 6, simvllm.Options{})
	for range 2 {
		more := httptest.NewServer(simvllm.New(simvllm.Options{Tokenizer: tokenizertest.New(t)}))
		t.Cleanup(more.Close)
		s.Policy.URLs = append(s.Policy.URLs, more.URL)
	}
	s.Fleet.Silence = time.Hour
	s.coordinator()
	var groups [3]int
	for i := range 6 {
		p := s.puppet(fmt.Sprint("w", i))
		s.await("a lease", func() bool { p.beat(1, nil); return len(p.reply.Leases) == 1 })
		groups[p.reply.Leases[0].Replica]++
	}
	if groups != [3]int{2, 2, 2} {
		t.Errorf("groups by replica: %v", groups)
	}
}

func TestAWorkerThatFailsWhatOthersPlayCostsNoTaskAndIsDismissed(t *testing.T) {
	t.Parallel()
	g := newGate(t, 7)
	s := newSite(t, 8, simvllm.Options{Policy: g.policy})
	s.Fleet.Silence = time.Hour
	run, bad := s.coordinator(), s.puppet("bad")
	s.await("its leases", func() bool { bad.beat(4, nil); return len(bad.reply.Leases) == 4 })
	good := s.worker()
	s.awaitLog("there are 2")
	s.await("its dismissal", func() bool {
		bad.beat(0, map[string]string{"failed": "connection reset"})
		return bad.reply.Refused != ""
	})
	bad.failure = bad.reply.Refused
	bad.beat(0, nil)
	if status, err := s.status(); status.WorkersLost != 1 {
		t.Errorf("%d workers lost, %v", status.WorkersLost, err)
	}
	g.open()
	s.succeed(run, good)
	s.sameAsAlone()
}

func TestATaskThatKillsItsWorkersIsLeasedAloneAndThenSetAside(t *testing.T) {
	t.Parallel()
	s := newSite(t, 3, simvllm.Options{})
	s.Fleet.Silence = time.Second
	run := s.coordinator()
	for i, holds := range []int{2, 2, 2, 1, 1} {
		p := s.puppet(fmt.Sprint("doomed", i))
		s.await("its leases", func() bool { p.beat(2, nil); return len(p.reply.Leases) >= holds })
		if len(p.reply.Leases) != holds || p.reply.Leases[0].Place != 0 {
			t.Fatalf("worker %d holds %+v", i, p.reply.Leases)
		}
		s.awaitLog(p.id + " has been silent")
	}
	s.succeed(s.worker(), run)
	if record, _ := os.ReadFile(filepath.Join(s.dir, runfolder.AsideFile)); len(s.groups()) != 2 || !strings.Contains(string(record), "5 workers fell silent") {
		t.Errorf("%d groups; set aside: %s", len(s.groups()), record)
	}
}
