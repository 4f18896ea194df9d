package web

import (
	"cmp"
	"context"
	"net/http"
	"os"
	"strings"

	"golang.org/x/sync/errgroup"
	"golang.org/x/time/rate"

	"github.com/memroll/memroll/internal/platform/fault"
	"github.com/memroll/memroll/internal/platform/outage"
	"github.com/memroll/memroll/internal/platform/safeurl"
)

// live is the two paid services.
type live struct {
	serper, jina *service
	bill         *bill
}

func openLive(ctx, life context.Context, o Options) (*live, error) {
	transport := http.DefaultTransport.(*http.Transport).Clone()
	transport.MaxIdleConns, transport.MaxIdleConnsPerHost = 0, 256
	context.AfterFunc(life, transport.CloseIdleConnections)
	// Following a redirect would take us, and the key, to a host that nobody configured.
	connections := &http.Client{Transport: transport, CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }}

	l := &live{bill: newBill(o.Cache, o.MaxPaidCalls)}
	var bad error
	dial := func(name, keyVariable string, c SearchSettings) *service {
		s := &service{
			o: o, name: name, url: strings.TrimRight(c.URL, "/"), key: strings.TrimSpace(os.Getenv(keyVariable)), keyVariable: keyVariable,
			header: http.Header{}, http: connections, limiter: rate.NewLimiter(rate.Limit(c.PerMinute)/60, 1), bill: l.bill,
		}
		if strings.ContainsFunc(s.key, func(r rune) bool { return r <= ' ' || r > '~' }) {
			bad = cmp.Or(bad, fault.Inputf("%s holds a space, a control or a non-ASCII character; set it again", keyVariable))
		}
		if safeurl.Incomplete(c.URL) {
			bad = cmp.Or(bad, fault.Inputf("%s was stored without a part of its path, which may be a key; give the whole URL again", c.URL))
		}
		probe := func(ctx context.Context) error {
			s.limiter.Reserve() // a later call waits in its place
			return s.check(ctx)
		}
		s.guard = &outage.Guard{Service: name, Probe: probe, Limit: o.OutageTimeout, Log: o.Log, Life: life}
		return s
	}
	l.serper = asSerper(dial("the search service", "SERPER_API_KEY", o.Search))
	l.jina = asJina(dial("the page reader", "JINA_API_KEY", SearchSettings(o.Reader)))
	switch {
	case bad != nil:
		return nil, bad
	case l.serper.key == "":
		return nil, fault.Inputf("web.backend is live, so set SERPER_API_KEY")
	case l.bill.spent():
		o.Log.Warn("web.max_paid_calls is used up, so the first call that is not cached ends the run")
		return l, nil
	case l.jina.key == "":
		o.Log.Warn("JINA_API_KEY is not set; without a key Jina allows 20 pages a minute, which web.reader.per_minute should match")
	}
	// A wrong key must show now, and not when the first trajectory searches.
	probes, ctx := errgroup.WithContext(ctx)
	probes.Go(func() error { return l.serper.check(ctx) })
	probes.Go(func() error { return l.jina.check(ctx) })
	return l, probes.Wait()
}
