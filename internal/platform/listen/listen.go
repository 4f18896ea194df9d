// Package listen holds the rules that every listening socket of memroll
// follows: loopback unless told otherwise, a token for any other address, and
// TLS on request. It opens no socket itself.
package listen

import (
	"crypto/sha256"
	"crypto/subtle"
	"crypto/tls"
	"net"
	"net/http"
	"net/netip"
	"strconv"
	"strings"

	"github.com/memroll/memroll/internal/platform/fault"
)

// Resolve turns HOST:PORT, :PORT or PORT into an address to listen on. No
// host means 127.0.0.1, and so does localhost, so that no resolver decides
// what is bound. Port 0 asks for any free port. An address that other machines
// can reach is refused without a token, which comes from the named variable.
func Resolve(addr, token, variable string) (hostPort string, loopback bool, err error) {
	host, port := "", addr
	if strings.Contains(addr, ":") {
		host, port, _ = net.SplitHostPort(addr) // a failure leaves no port, which is refused below
	}
	number, err := strconv.ParseUint(port, 10, 16)
	if err != nil || strings.ContainsAny(host, "/@ \t\r\n") {
		// What precedes an @ may be a password.
		if at := strings.LastIndex(addr, "@"); at >= 0 {
			addr = "…" + addr[at:]
		}
		return "", false, fault.Inputf("cannot listen on %q: write HOST:PORT, or PORT for loopback, with a port up to 65535", addr)
	}
	if host == "" || strings.EqualFold(host, "localhost") {
		host = "127.0.0.1"
	}
	hostPort, loopback = net.JoinHostPort(host, strconv.FormatUint(number, 10)), IsLoopback(host)
	if !loopback && strings.TrimSpace(token) == "" {
		return "", false, fault.Inputf("other machines can reach %s, so it needs a token: set %s (try `openssl rand -hex 32`), or listen on 127.0.0.1", hostPort, variable)
	}
	return hostPort, loopback, nil
}

// IsLoopback reports whether host, given without a port, is localhost or a
// loopback literal. No other name counts: its owner can point it anywhere.
func IsLoopback(host string) bool {
	ip, err := netip.ParseAddr(host)
	return strings.EqualFold(host, "localhost") || err == nil && ip.Unmap().IsLoopback()
}

// ServerTLS loads a certificate and its key from PEM files. With neither it
// returns nil, for no TLS.
func ServerTLS(certFile, keyFile string) (*tls.Config, error) {
	switch {
	case certFile == "" && keyFile == "":
		return nil, nil
	case certFile == "" || keyFile == "":
		return nil, fault.Inputf("TLS needs a certificate and its key, but only %s was given: set both tls_cert and tls_key, or neither", certFile+keyFile)
	}
	pair, err := tls.LoadX509KeyPair(certFile, keyFile)
	if err != nil {
		return nil, fault.Inputf("cannot use the TLS certificate %s with the key %s: %w", certFile, keyFile, err)
	}
	return &tls.Config{Certificates: []tls.Certificate{pair}, MinVersion: tls.VersionTLS12}, nil
}

// Bearer answers 401 to every request that lacks the header
// "Authorization: Bearer <token>". With an empty token it returns next.
func Bearer(token string, next http.Handler) http.Handler {
	if token == "" {
		return next
	}
	// Comparing digests hides the token's length too. A token read from a file
	// often ends in a newline, which no header can carry.
	want := sha256.Sum256([]byte(strings.TrimSpace(token)))
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		scheme, given, _ := strings.Cut(r.Header.Get("Authorization"), " ")
		given = strings.TrimSpace(given)
		got := sha256.Sum256([]byte(given))
		if subtle.ConstantTimeCompare(got[:], want[:]) == 1 && given != "" && strings.EqualFold(scheme, "Bearer") {
			next.ServeHTTP(w, r)
			return
		}
		w.Header().Set("WWW-Authenticate", "Bearer")
		w.Header().Set("Content-Type", "application/json")
		w.WriteHeader(http.StatusUnauthorized)
		_, _ = w.Write([]byte(`{"error":{"code":"unauthorized","message":"the token is missing or wrong; send the header Authorization: Bearer TOKEN"}}` + "\n"))
	})
}
