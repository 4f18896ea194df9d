package fleet

import (
	"log/slog"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"

	"github.com/memroll/memroll/internal/config"
	"github.com/memroll/memroll/internal/platform/fault"
)

func TestAFleetBeyondLoopbackIsEncryptedByItsToken(t *testing.T) {
	t.Setenv(TokenVariable, "s3cret")
	o, _, err := serverOptions(config.Fleet{Address: "0.0.0.0:0"})
	if err != nil {
		t.Fatal(err)
	}
	o.Host, o.JetStream = "127.0.0.1", false // the test opens no port to the network
	s, err := server.NewServer(o)
	if err != nil {
		t.Fatal(err)
	}
	s.Start()
	defer s.Shutdown()
	if !s.ReadyForConnections(time.Minute) {
		t.Fatal("the server did not start")
	}
	for _, c := range []struct {
		before, token string
		joins         bool
	}{{"nats://", "s3cret", true}, {"tls://", "s3cret", true}, {"nats://s3cret@", "", true}, {"nats://", "guess", false}, {"tls://", "", false}} {
		t.Setenv(TokenVariable, c.token)
		l, err := dial(t.Context(), c.before+s.Addr().String(), "run", false, slog.New(slog.DiscardHandler))
		if !c.joins {
			if !fault.IsInput(err) || !strings.Contains(err.Error(), TokenVariable) {
				t.Errorf("%+v: %v", c, err)
			}
			continue
		}
		if err != nil {
			t.Fatalf("%+v: %v", c, err)
		}
		if _, err := l.nats.TLSConnectionState(); err != nil {
			t.Errorf("%+v: %v", c, err)
		}
		l.nats.Close()
	}
}
