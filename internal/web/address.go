package web

import (
	"net/netip"
	"net/url"
	"regexp"
	"strings"
)

const longestURL = 4096

var (
	// A last label that is a number makes a host an address in another notation.
	publicName  = regexp.MustCompile(`^.+\.\pL[^.]*$`)
	privateName = regexp.MustCompile(`\.(localhost|local|internal)$`)
)

// normalURL returns the one spelling of a URL that may be passed on. A host
// that is plainly private is refused, in case the reader runs inside the user's
// network. Names are not resolved: that is the reader's to check.
func normalURL(raw string) (string, bool) {
	u, err := url.Parse(strings.TrimSpace(raw))
	if err != nil || len(raw) > longestURL || u.Scheme != "http" && u.Scheme != "https" || u.User != nil {
		return "", false
	}
	u.Host = strings.ToLower(u.Host)
	host := strings.TrimSuffix(u.Hostname(), ".")
	if ip, err := netip.ParseAddr(host); err == nil {
		if !ip.IsGlobalUnicast() || ip.IsPrivate() {
			return "", false
		}
	} else if !publicName.MatchString(host) || privateName.MatchString(host) {
		return "", false
	}
	// A fragment is a place on the page, unless a script routes by it.
	if !strings.HasPrefix(u.Fragment, "/") && !strings.HasPrefix(u.Fragment, "!") {
		u.Fragment = ""
	}
	if u.Path == "" {
		u.Path = "/"
	}
	return u.String(), true
}
