package fleet_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/jwt/v2"
	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nkeys"

	"github.com/memroll/memroll/internal/app/fleet"
	"github.com/memroll/memroll/internal/config"
	"github.com/memroll/memroll/internal/platform/fault"
	"github.com/memroll/memroll/internal/platform/listen/listentest"
	"github.com/memroll/memroll/internal/testkit/simvllm"
	"github.com/memroll/memroll/internal/testkit/testenv"
)

func TestAWrongOrMissingTokenGetsNothing(t *testing.T) {
	const token = "s3cret-token"
	t.Setenv(fleet.TokenVariable, token)
	s := newSite(t, 2, simvllm.Options{})
	s.Fleet.TLSCert, s.Fleet.TLSKey = listentest.Certificate(t)
	run := s.coordinator()
	s.awaitLog("the fleet is up; join it with: rollout worker --fleet tls://")

	if err := s.worker().wait(); !fault.IsInput(err) || !strings.Contains(err.Error(), "MEMROLL_FLEET_CA") {
		t.Errorf("a worker that cannot verify the fleet got %v", err)
	}
	t.Setenv("MEMROLL_FLEET_CA", s.Fleet.TLSCert)
	for _, wrong := range []string{"", "guess"} {
		t.Setenv(fleet.TokenVariable, wrong)
		_, statusErr := s.status()
		for _, err := range []error{s.worker().wait(), statusErr} {
			if !fault.IsInput(err) || !strings.Contains(err.Error(), "refused our credentials") {
				t.Errorf("with the token %q: %v", wrong, err)
			}
		}
	}
	t.Setenv(fleet.TokenVariable, token)
	s.succeed(s.worker(), run)
	if settings, _ := os.ReadFile(filepath.Join(s.dir, "config.yaml")); strings.Contains(string(settings)+s.logged(), token) {
		t.Error("the token is in the run folder or the log")
	}
}

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func TestAClusterIsJoinedWithItsCredentialsFile(t *testing.T) {
	operator, system, account, user := must(nkeys.CreateOperator()), must(nkeys.CreateAccount()), must(nkeys.CreateAccount()), must(nkeys.CreateUser())
	accounts := &server.MemAccResolver{}
	for _, key := range []nkeys.KeyPair{system, account} {
		claims := jwt.NewAccountClaims(must(key.PublicKey()))
		if key == account {
			claims.Limits.JetStreamLimits = jwt.JetStreamLimits{MemoryStorage: -1, DiskStorage: -1, Streams: -1, Consumer: -1}
		}
		_ = accounts.Store(claims.Subject, must(claims.Encode(operator)))
	}
	s, port := newSite(t, 1, simvllm.Options{}), testenv.FreePort(t)
	clusterWith(t, &server.Options{
		Port: port, AccountResolver: accounts, SystemAccount: must(system.PublicKey()),
		TrustedOperators: []*jwt.OperatorClaims{jwt.NewOperatorClaims(must(operator.PublicKey()))},
	})
	s.Fleet.Address = fmt.Sprint("nats://127.0.0.1:", port)
	file := filepath.Join(t.TempDir(), "user.creds")
	for _, named := range []string{"", file} {
		t.Setenv("MEMROLL_FLEET_CREDS", named)
		if err := s.worker().wait(); !fault.IsInput(err) || !strings.Contains(err.Error(), "MEMROLL_FLEET_CREDS") {
			t.Errorf("with no credentials in %q: %v", named, err)
		}
	}
	signed := must(jwt.NewUserClaims(must(user.PublicKey())).Encode(account))
	if err := os.WriteFile(file, must(jwt.FormatUserConfig(signed, must(user.Seed()))), 0o600); err != nil {
		t.Fatal(err)
	}
	s.succeed(s.worker(), s.coordinator())
	if len(s.groups()) != 1 {
		t.Error("the run has no group")
	}
}

func TestAnAddressBeyondLoopbackNeedsAToken(t *testing.T) {
	t.Setenv(fleet.TokenVariable, "")
	s := newSite(t, 1, simvllm.Options{})
	s.Fleet.Address = "0.0.0.0:0"
	if err := s.coordinator().wait(); !fault.IsInput(err) || !strings.Contains(err.Error(), fleet.TokenVariable) || len(s.sim.Stats().Requests) > 0 {
		t.Errorf("got %v", err)
	}
}

func TestBadSettingsAreRefusedBeforeAnyWork(t *testing.T) {
	t.Parallel()
	for want, change := range map[string]func(*config.Fleet){
		"letters, digits":         func(c *config.Fleet) { c.Name = "run 1" },
		"at least 1s":             func(c *config.Fleet) { c.Silence = time.Millisecond },
		"nats://HOST:PORT":        func(c *config.Fleet) { c.Address = "http://" + c.Address },
		"for the embedded server": func(c *config.Fleet) { c.Address, c.TLSCert = "nats://"+c.Address, "cert.pem" },
	} {
		s := newSite(t, 1, simvllm.Options{})
		change(&s.Fleet)
		if err := s.coordinator().wait(); !fault.IsInput(err) || !strings.Contains(err.Error(), want) || len(s.sim.Stats().Requests) > 0 {
			t.Errorf("got %v after %d kinds of request, want %q", err, len(s.sim.Stats().Requests), want)
		}
	}
}

func TestNoKeyTravelsThroughTheFleet(t *testing.T) {
	t.Setenv("OPENAI_API_KEY", "hunter2")
	s, port := newSite(t, 1, simvllm.Options{APIKey: "hunter2"}), testenv.FreePort(t)
	cluster(t, port)
	s.Fleet.Address = fmt.Sprint("nats://user:hunter2@127.0.0.1:", port)
	s.Judge.URL = strings.Replace(s.Policy.URLs[0], "://", "://user:hunter2@", 1) // named, and not used by this reward
	conn, err := nats.Connect(s.Fleet.Address)
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close()
	all, _ := conn.SubscribeSync(">")
	_ = conn.Flush()
	s.succeed(s.worker(), s.coordinator())
	var traffic strings.Builder
	for m, err := all.NextMsg(1e8); err == nil; m, err = all.NextMsg(1e8) {
		traffic.Write(m.Data)
	}
	if seen := traffic.String(); !strings.Contains(seen, "group_size: 3") || !strings.Contains(seen, "Ada0") || strings.Contains(seen+s.logged(), "hunter2") {
		t.Errorf("of %d bytes, a key among them: %v", len(seen), strings.Contains(seen+s.logged(), "hunter2"))
	}
}
