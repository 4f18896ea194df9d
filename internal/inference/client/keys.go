package client

import (
	"cmp"
	"encoding/base64"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/memroll/memroll/internal/platform/fault"
	"github.com/memroll/memroll/internal/platform/listen"
	"github.com/memroll/memroll/internal/platform/safeurl"
)

// SharedKeyVariable is where [Options.SharedKey] comes from.
const SharedKeyVariable = "OPENAI_API_KEY"

// credentials are what a server may be shown. They are never printed.
type credentials struct {
	own string // an Authorization header for every request
	// shared is one for a server that has asked for a key and taken this one.
	shared      string
	takesShared atomic.Bool

	keyHint string // what to do about a 401
	secrets []string
}

func (c *credentials) read(u *url.URL, o Options) error {
	key, shared := strings.TrimSpace(o.APIKey), strings.TrimSpace(o.SharedKey)
	variable := cmp.Or(o.KeyVariable, "the API key")
	if !fitsHeader(key) {
		return fault.Inputf("%s holds a control or non-ASCII character; set it again", variable)
	}
	c.keyHint = "set " + variable + " to this server's key"
	_, secrets := safeurl.Path(u.EscapedPath())
	switch {
	case u.User != nil:
		password, _ := u.User.Password()
		basic := base64.StdEncoding.EncodeToString([]byte(u.User.Username() + ":" + password))
		c.own, c.keyHint = "Basic "+basic, "check the user and password in the URL, or leave them out and "+c.keyHint
		secrets = append(secrets, basic, password, u.User.Username())
	case key != "":
		c.own = "Bearer " + key
	case shared == "":
	case u.Scheme != "https" && !listen.IsLoopback(u.Hostname()):
		c.keyHint += "; " + SharedKeyVariable + " is never sent over plain HTTP to another machine"
	case fitsHeader(shared):
		c.shared = "Bearer " + shared
	}
	for _, values := range u.Query() {
		secrets = append(secrets, values...)
	}
	// Hiding a placeholder key such as "x" would only garble messages.
	c.secrets = slices.DeleteFunc(append(secrets, key, shared, u.RawQuery), func(s string) bool { return len(s) < 4 })
	slices.SortFunc(c.secrets, func(a, b string) int { return len(b) - len(a) })
	return nil
}

func fitsHeader(key string) bool {
	return !strings.ContainsFunc(key, func(r rune) bool { return r < ' ' || r > '~' })
}

// authorized calls send with the Authorization header that the server is due.
// The shared key was most likely issued for another server, so it is held back
// until this one asks for a key.
func (c *credentials) authorized(send func(authorization string) *Error) *Error {
	if c.takesShared.Load() {
		return send(c.shared)
	}
	err := send(c.own)
	if c.shared == "" || !err.wantsKey() {
		return err
	}
	err = send(c.shared)
	if err == nil {
		c.takesShared.Store(true)
	}
	return err
}

func (e *Error) wantsKey() bool {
	return e != nil && (e.Status == http.StatusUnauthorized || e.Status == http.StatusForbidden)
}
