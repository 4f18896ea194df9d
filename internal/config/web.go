package config

import (
	"net/url"
	"time"

	"github.com/memroll/memroll/internal/platform/fault"
)

// The values of web.backend.
const (
	WebNone   = "none"
	WebLocal  = "local"
	WebLive   = "live"
	WebReplay = "replay"
)

// Web is the settings of the tools of web tasks.
type Web struct {
	Backend string `yaml:"backend" in:"none local live replay"`
	Results int    `yaml:"results" min:"1" max:"10"`
	// PageKB is bounded so that a page fits in one of a fleet's messages.
	PageKB int    `yaml:"page_kb" min:"1" max:"960"`
	Corpus string `yaml:"corpus" place:"path"`

	Cache        string        `yaml:"cache" place:"path"`
	MaxPaidCalls int           `yaml:"max_paid_calls" min:"0"`
	Search       WebService    `yaml:"search"`
	Reader       WebService    `yaml:"reader"`
	Timeout      time.Duration `yaml:"timeout"`
	Attempts     int           `yaml:"attempts" min:"1"`
}

// WebService is a paid service.
type WebService struct {
	URL       string `yaml:"url" place:"address"`
	PerMinute int    `yaml:"per_minute" min:"1"`
}

// On reports whether web tasks can be played.
func (w Web) On() bool { return w.Backend != WebNone }

// Serves refuses web tasks if there is no back end for them.
func (w Web) Serves(webTasks bool) error {
	if webTasks && !w.On() {
		return fault.Inputf("web tasks need somewhere to search: set web.backend to local, with web.corpus, or to live or replay")
	}
	return nil
}

func (w Web) check() error {
	switch {
	case w.Backend == WebLocal && w.Corpus == "":
		return fault.Inputf("web.backend is local, so name its passages in web.corpus")
	case w.Backend != WebLocal && w.Corpus != "":
		return fault.Inputf("web.corpus is given and web.backend is %s; set that to local", w.Backend)
	case (w.Backend == WebLive || w.Backend == WebReplay) && w.Cache == "":
		return fault.Inputf("web.backend is %s, so name a folder in web.cache", w.Backend)
	}
	// An address is not quoted, as it may hold a key.
	for _, s := range [][2]string{{"search", w.Search.URL}, {"reader", w.Reader.URL}} {
		u, err := url.Parse(s[1])
		if err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Host == "" || u.User != nil || u.RawQuery+u.Fragment != "" {
			return fault.Inputf("web.%s.url must be an http or https URL with no password or query; keys come from SERPER_API_KEY and JINA_API_KEY", s[0])
		}
	}
	return nil
}
