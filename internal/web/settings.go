package web

import (
	"cmp"
	"net/url"
	"time"

	"github.com/memroll/memroll/internal/platform/fault"
)

// The values of web.backend.
const (
	BackendNone   = "none"
	BackendLocal  = "local"
	BackendLive   = "live"
	BackendReplay = "replay"
)

// Settings is the section web.
type Settings struct {
	Backend string `yaml:"backend" default:"none" in:"none local live replay" help:"a corpus, Serper and Jina Reader, or only what those have cached"`
	Results int    `yaml:"results" default:"10" min:"1" max:"10" fixed:"run checkpoint" help:"of one search" v1:""`
	// PageKB is bounded so that a page fits in one of a fleet's messages.
	PageKB int    `yaml:"page_kb" default:"512" min:"1" max:"960" fixed:"run checkpoint" help:"a longer page is cut" v1:""`
	Corpus string `yaml:"corpus" kind:"path" help:"for local: a file, folder or glob of passages, or a benchmark or task file"`

	Cache        string         `yaml:"cache" default:"web-cache" kind:"path" help:"for live and replay: a folder, which runs may share"`
	MaxPaidCalls int            `yaml:"max_paid_calls" default:"10000" min:"0" help:"by all runs on that folder, which then stop resumably; 0 is no cap"`
	Search       SearchSettings `yaml:"search" help:"Its key is SERPER_API_KEY."`
	Reader       ReaderSettings `yaml:"reader" help:"Its key is JINA_API_KEY."`
	Timeout      time.Duration  `yaml:"timeout" default:"1m" help:"for one attempt"`
	Attempts     int            `yaml:"attempts" default:"3" min:"1" help:"at one request"`
}

// SearchSettings is the paid search service.
type SearchSettings struct {
	URL       string `yaml:"url" default:"https://google.serper.dev" kind:"address" help:"speaks Serper's protocol"`
	PerMinute int    `yaml:"per_minute" default:"3000" min:"1" help:"Serper's smallest package allows 50 a second"`
}

// ReaderSettings is the paid service that fetches pages.
type ReaderSettings struct {
	URL       string `yaml:"url" default:"https://r.jina.ai" kind:"address" help:"speaks Jina Reader's protocol"`
	PerMinute int    `yaml:"per_minute" default:"500" min:"1" help:"Jina allows 500 with a key, and 20 without"`
}

// On reports whether web tasks can be played.
func (s Settings) On() bool { return s.Backend != BackendNone }

// Serves refuses web tasks if there is no back end for them.
func (s Settings) Serves(webTasks bool) error {
	if webTasks && !s.On() {
		return fault.Inputf("web tasks need somewhere to search: set web.backend to local, with web.corpus, or to live or replay; if a class of your own plays these tasks, set env.module instead")
	}
	return nil
}

// Check finds settings that are wrong together.
func (s Settings) Check() error {
	switch {
	case s.Backend == BackendLocal && s.Corpus == "":
		return fault.Inputf("web.backend is local, so name its passages in web.corpus")
	case s.Backend != BackendLocal && s.Corpus != "":
		return fault.Inputf("web.corpus is given and web.backend is %s; set that to local", s.Backend)
	case (s.Backend == BackendLive || s.Backend == BackendReplay) && s.Cache == "":
		return fault.Inputf("web.backend is %s, so name a folder in web.cache", s.Backend)
	}
	return cmp.Or(checkServiceURL("web.search.url", s.Search.URL), checkServiceURL("web.reader.url", s.Reader.URL))
}

// checkServiceURL does not quote the address, as it may hold a key.
func checkServiceURL(key, address string) error {
	u, err := url.Parse(address)
	if err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Host == "" || u.User != nil || u.RawQuery+u.Fragment != "" {
		return fault.Inputf("%s must be an http or https URL with no password or query; keys come from SERPER_API_KEY and JINA_API_KEY", key)
	}
	return nil
}
