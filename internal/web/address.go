package web

import (
	"net/netip"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"golang.org/x/text/unicode/norm"
)

const longestURL = 4096

var (
	// A last label that is a number makes a host an address in another notation.
	publicName  = regexp.MustCompile(`^.+\.\pL[^.]*$`)
	privateName = regexp.MustCompile(`\.(localhost|localdomain|local|internal|intranet|lan|home|corp|svc|arpa)$`)

	// Every public IPv6 address is in globalIPv6. reserved has the ranges of IANA's
	// special-purpose registries that are not globally reachable or that carry
	// an IPv4 address, beyond those that netip knows.
	globalIPv6 = netip.MustParsePrefix("2000::/3")
	reserved   = strings.Fields(`0.0.0.0/8 100.64.0.0/10 192.0.0.0/24 192.0.2.0/24 192.88.99.0/24 198.18.0.0/15
		198.51.100.0/24 203.0.113.0/24 240.0.0.0/4 2001::/23 2001:db8::/32 2002::/16 3fff::/20`)
)

// isPublic reports whether a host, in lower case, may be one on the internet.
func isPublic(host string) bool {
	// A browser reads wide letters and stops as plain ones.
	host = strings.TrimRight(strings.ReplaceAll(norm.NFKC.String(host), "。", "."), ".")
	ip, err := netip.ParseAddr(host)
	if err != nil {
		return publicName.MatchString(host) && !privateName.MatchString(host)
	}
	ip = ip.Unmap()
	holdsIt := func(prefix string) bool { return netip.MustParsePrefix(prefix).Contains(ip) }
	return ip.IsGlobalUnicast() && !ip.IsPrivate() && (ip.Is4() || globalIPv6.Contains(ip)) && !slices.ContainsFunc(reserved, holdsIt)
}

// normalURL returns the one spelling of a URL that may be passed on. A host
// that is plainly private is refused, in case the reader runs inside the user's
// network. Names are not resolved: that is the reader's to check.
func normalURL(raw string) (string, bool) {
	u, err := url.Parse(strings.TrimSpace(raw))
	if err != nil || len(raw) > longestURL || u.Scheme != "http" && u.Scheme != "https" || u.User != nil {
		return "", false
	}
	u.Host = strings.ToLower(u.Host)
	if !isPublic(u.Hostname()) {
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
