// Package safeurl parses the URLs of servers, and hides the parts of them that
// may be keys, so that they can be printed and stored.
package safeurl

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/memroll/memroll/internal/platform/fault"
)

// A key can have any shape, so a part of a path is shown only if it is too
// short to be one or is a word that gateways use.
var (
	plainPart = regexp.MustCompile(`^([a-z0-9]{0,5}|v\d(alpha|beta)\d?|` +
		`(adapter|answerer|compat|compatible-mode|completions|deployments|embedder|embeddings|engines|gateway|` +
		`grader|inference|memory|models|ollama|openai|policy|reader|replica|rerank|reranker|rewards?|scores|search|server|verify)([-_]?\d{1,3})?)$`)
	hiddenPart = regexp.MustCompile(`^hidden-[0-9a-f]{6}$`)
)

// Public returns an address, or a list of them, in the form that may be stored
// and printed: with no user, query or fragment, and with a stand-in for each
// part of its path that may be a key.
func Public(address string) string {
	if first, rest, list := strings.Cut(address, ","); list && strings.Contains(rest, "://") {
		return Public(first) + "," + Public(strings.TrimSpace(rest))
	}
	u, err := url.Parse(withScheme(address))
	if err != nil || splitsPassword(u) {
		return ""
	}
	path, secrets := Path(u.EscapedPath())
	if len(secrets) == 0 && !strings.ContainsAny(address, "@?#") {
		return address
	}
	return u.Scheme + "://" + u.Host + path
}

// Redact hides in a server's text what [Public] hides of its address's path.
func Redact(text, address string) string {
	u, err := url.Parse(withScheme(address))
	if err != nil {
		return text
	}
	_, secrets := Path(u.EscapedPath())
	for _, secret := range secrets {
		text = strings.ReplaceAll(text, secret, "[hidden]")
	}
	return text
}

// Incomplete reports whether [Public] has hidden a part of an address's path,
// so that it reaches no server.
func Incomplete(address string) bool {
	return slices.ContainsFunc(strings.Split(address, "/"), hiddenPart.MatchString)
}

// Path is [Public] for an escaped path, and also returns what it hid. A stand-in ends in a few bits of a hash,
// which keep the replicas behind one gateway apart.
func Path(path string) (public string, secrets []string) {
	parts := strings.Split(path, "/")
	for i, part := range parts {
		if !plainPart.MatchString(part) && !hiddenPart.MatchString(part) {
			plain, _ := url.PathUnescape(part) // the path is one that url has escaped
			secrets = append(secrets, part, plain)
			parts[i] = fmt.Sprintf("hidden-%.3x", sha256.Sum256([]byte(plain)))
		}
	}
	return strings.Join(parts, "/"), secrets
}

func withScheme(address string) string {
	address = strings.TrimSpace(address)
	if !strings.Contains(address, "://") {
		return "http://" + address
	}
	return address
}

// splitsPassword reports whether a password with a bare slash was read as a port and a path.
func splitsPassword(u *url.URL) bool {
	return strings.Contains(u.Path+u.RawQuery+u.Fragment, "@") && u.User == nil && u.Port() != ""
}

// Parse never quotes raw, as a malformed URL can hold a password anywhere.
func Parse(raw string) (*url.URL, error) {
	const example = "write it like http://127.0.0.1:8000"
	if strings.TrimSpace(raw) == "" {
		return nil, fault.Inputf("the server's URL is empty; %s", example)
	}
	u, err := url.Parse(withScheme(raw))
	if err != nil || u.Hostname() == "" || splitsPassword(u) {
		return nil, fault.Inputf("the server's URL is malformed; %s, and percent-encode any password", example)
	}
	if u.Scheme != "http" && u.Scheme != "https" {
		return nil, fault.Inputf("the server's URL must start with http:// or https://; %s", example)
	}
	if port, err := strconv.ParseUint(cmp.Or(u.Port(), "1"), 10, 16); err != nil || port == 0 {
		return nil, fault.Inputf("the server's URL has a port outside 1 to 65535; %s", example)
	}
	u.Host = strings.ToLower(u.Host) // net/http keeps only "localhost" away from a proxy
	return u, nil
}
