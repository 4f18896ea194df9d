package fleet

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"os"
	"strconv"
	"strings"
	"time"

	"github.com/nats-io/nats-server/v2/server"

	"github.com/memroll/memroll/internal/config"
	"github.com/memroll/memroll/internal/platform/fault"
	"github.com/memroll/memroll/internal/platform/listen"
)

// embeds reports whether an address asks for a server of our own.
func embeds(address string) bool { return !strings.Contains(address, "://") }

// embedded is a NATS server in this process. It keeps its objects in memory:
// all that must last is in the run folder.
type embedded struct {
	*server.Server
	scratch  string
	url      string
	loopback bool
}

// Check refuses a fleet's settings before any work is done for them.
func Check(c config.Fleet) error {
	if c.Address == "" {
		return nil
	}
	if err := checkName(c.Name); err != nil {
		return err
	}
	switch {
	case c.Silence < time.Second:
		return fault.Inputf("fleet.silence is %v; it must be at least 1s", c.Silence)
	case embeds(c.Address):
		_, _, err := serverOptions(c)
		return err
	case c.TLSCert != "" || c.TLSKey != "":
		return fault.Inputf("fleet.tls_cert is for the embedded server; for an existing cluster use a tls:// address and %s", caVariable)
	}
	_, err := public(c.Address)
	return err
}

func serverOptions(c config.Fleet) (o *server.Options, loopback bool, err error) {
	address, loopback, err := listen.Resolve(c.Address, fleetToken(), TokenVariable)
	if err != nil {
		return nil, false, fault.Inputf("--fleet: %w", err)
	}
	o = &server.Options{Authorization: fleetToken(), JetStream: true, NoSigs: true, NoLog: true, TLSTimeout: 5, AuthTimeout: 10}
	o.TLSConfig, err = listen.ServerTLS(c.TLSCert, c.TLSKey)
	if err == nil && o.TLSConfig == nil && !loopback {
		o.TLSConfig, err = tokenTLS(o.Authorization)
	}
	if err != nil {
		return nil, false, err
	}
	host, port, _ := net.SplitHostPort(address)
	number, _ := strconv.Atoi(port)
	o.Host, o.Port = host, cmp.Or(number, server.RANDOM_PORT)
	return o, loopback, nil
}

func embed(c config.Fleet) (*embedded, error) {
	o, loopback, err := serverOptions(c)
	if err != nil {
		return nil, err
	}
	// The server would only log that the port is taken.
	probe, err := net.Listen("tcp", net.JoinHostPort(o.Host, strconv.Itoa(max(o.Port, 0))))
	if err != nil {
		return nil, fmt.Errorf("the fleet cannot listen: %w", err)
	}
	probe.Close()
	o.StoreDir, err = os.MkdirTemp("", "memroll-fleet")
	if err != nil {
		return nil, err
	}
	s, err := server.NewServer(o)
	if err != nil {
		return nil, errors.Join(err, os.RemoveAll(o.StoreDir))
	}
	e := &embedded{Server: s, scratch: o.StoreDir, loopback: loopback}
	e.Start()
	if !e.ReadyForConnections(30 * time.Second) {
		e.stop()
		return nil, fmt.Errorf("the fleet's server did not start on %s", c.Address)
	}
	e.url = e.ClientURL()
	if host, err := os.Hostname(); err == nil && net.ParseIP(o.Host).IsUnspecified() {
		_, port, _ := net.SplitHostPort(e.Addr().String())
		scheme, _, _ := strings.Cut(e.url, "://")
		e.url = scheme + "://" + net.JoinHostPort(host, port)
	}
	return e, nil
}

func (e *embedded) stop() {
	e.Shutdown()
	e.WaitForShutdown()
	os.RemoveAll(e.scratch)
}
