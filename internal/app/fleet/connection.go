package fleet

import (
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"net/url"
	"os"
	"regexp"
	"strings"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/memroll/memroll/internal/platform/fault"
	"github.com/memroll/memroll/internal/platform/outage"
	"github.com/memroll/memroll/internal/platform/settings"
)

// The environment variables from which a process's credentials come.
const (
	TokenVariable = "MEMROLL_FLEET_TOKEN"
	caVariable    = "MEMROLL_FLEET_CA"
	credsVariable = "MEMROLL_FLEET_CREDS"
)

func fleetToken() string { return strings.TrimSpace(os.Getenv(TokenVariable)) }

// subjectToken is what may stand in a subject or a bucket's name.
var subjectToken = regexp.MustCompile(`^[A-Za-z0-9_-]{1,64}$`)

func checkName(name string) error {
	if !subjectToken.MatchString(name) {
		return fault.Inputf("the fleet's name is %q; use up to 64 letters, digits, - and _", name)
	}
	return nil
}

// connection is one process's connection to a fleet. It reconnects by itself.
type connection struct {
	nats *nats.Conn
	js   jetstream.JetStream
	name string
	// where names the servers without their credentials.
	where string

	storage jetstream.StorageType                 // of the bucket; files unless it is set
	bucket  atomic.Pointer[jetstream.ObjectStore] // nil until it is first opened
}

// public checks a list of NATS addresses and returns it without credentials.
func public(address string) (string, error) {
	var hosts []string
	for one := range strings.SplitSeq(address, ",") {
		one = strings.TrimSpace(one)
		if !strings.Contains(one, "://") {
			one = "nats://" + one
		}
		u, err := url.Parse(one)
		if err != nil || u.Hostname() == "" || u.Scheme != "nats" && u.Scheme != "tls" {
			return "", fault.Inputf("the fleet's address must be nats://HOST:PORT or tls://HOST:PORT, or a list of them")
		}
		hosts = append(hosts, u.Scheme+"://"+u.Host)
	}
	return strings.Join(hosts, ","), nil
}

// dial connects. With wait it goes on trying a server that is not up yet; a
// server that refuses our credentials is an error either way.
func dial(ctx context.Context, address, name string, wait bool, log *slog.Logger, more ...nats.Option) (*connection, error) {
	if err := checkName(name); err != nil {
		return nil, err
	}
	where, err := public(address)
	if err != nil {
		return nil, err
	}
	options, err := clientOptions(where, log)
	if err != nil {
		return nil, err
	}
	for n := 0; ; n++ {
		conn, err := connect(address, append(options, more...))
		_, untrusted := errors.AsType[*tls.CertificateVerificationError](err)
		switch {
		case err == nil:
			js, err := jetstream.New(conn)
			return &connection{nats: conn, js: js, name: name, where: where}, err
		case errors.Is(err, nats.ErrAuthorization) || showedTokenCertificate(err):
			return nil, fault.Inputf("the fleet at %s refused our credentials; set %s to its token, or %s to a cluster's credentials file", where, TokenVariable, credsVariable)
		case untrusted || errors.Is(err, nats.ErrSecureConnWanted):
			return nil, fault.Inputf("the fleet at %s cannot be trusted (%w); %s names the certificate to trust", where, err, caVariable)
		case errors.Is(err, nats.ErrTokenAlreadySet):
			return nil, fault.Inputf("the fleet's address has a token, and so has %s; keep one", TokenVariable)
		case !wait:
			return nil, fmt.Errorf("cannot reach the fleet at %s: %w", where, err)
		case n == 0:
			log.Info(fmt.Sprintf("waiting for the fleet at %s (%v)", where, err))
		}
		if !outage.Pause(ctx, min(n, 2)) {
			return nil, context.Cause(ctx)
		}
	}
}

// connect trusts the usual authorities, and then a certificate that was made from our token.
func connect(address string, options []nats.Option) (*nats.Conn, error) {
	conn, err := nats.Connect(address, options...)
	if !showedTokenCertificate(err) {
		return conn, err
	}
	token := fleetToken()
	if u, err := url.Parse(address); err == nil && token == "" {
		token = u.User.Username()
	}
	trust, err := tokenTLS(token)
	if err != nil {
		return nil, err
	}
	return nats.Connect(address, append(options, func(o *nats.Options) error {
		o.Secure, o.TLSConfig, o.RootCAsCB = true, trust, nil
		return nil
	})...)
}

func clientOptions(where string, log *slog.Logger) ([]nats.Option, error) {
	options := []nats.Option{
		nats.Name("memroll"), nats.MaxReconnects(-1), nats.ReconnectWait(500 * time.Millisecond), nats.PingInterval(5 * time.Second),
		// A heartbeat that was held back would be out of date, and the next says it all.
		nats.ReconnectBufSize(-1),
		nats.NoCallbacksAfterClientClose(),
		nats.DisconnectErrHandler(func(*nats.Conn, error) { log.Warn("lost the connection to " + where + "; trying again") }),
		nats.ReconnectHandler(func(*nats.Conn) { log.Info("connected to " + where + " again") }),
		nats.ErrorHandler(func(_ *nats.Conn, _ *nats.Subscription, err error) { log.Debug(err.Error()) }),
	}
	if token := fleetToken(); token != "" {
		options = append(options, nats.Token(token))
	}
	for variable, option := range map[string]func(string) nats.Option{
		caVariable:    func(file string) nats.Option { return nats.RootCAs(file) },
		credsVariable: func(file string) nats.Option { return nats.UserCredentials(file) },
	} {
		if file := settings.ExpandHome(os.Getenv(variable)); file != "" {
			// Tried here, as dial could not tell a bad file from a server that is not up.
			if err := option(file)(&nats.Options{}); err != nil {
				return nil, fault.Inputf("%s: %w", variable, err)
			}
			options = append(options, option(file))
		}
	}
	return options, nil
}

func (c *connection) subject(name string) string { return "memroll." + c.name + "." + name }

// ask sends a request to the coordinator and decodes its reply.
func (c *connection) ask(ctx context.Context, subject string, limit time.Duration, request, reply any) error {
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	data, err := json.Marshal(request)
	if err != nil {
		return err
	}
	m, err := c.nats.RequestWithContext(ctx, c.subject(subject), data)
	if err != nil {
		return err
	}
	return json.Unmarshal(m.Data, reply)
}

// respond answers a request. The asker repeats one whose reply is lost.
func respond(m *nats.Msg, reply any) {
	if data, err := json.Marshal(reply); err == nil {
		_ = m.Respond(data)
	}
}
