package web

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/memroll/memroll/internal/platform/atomicfile"
	"github.com/memroll/memroll/internal/platform/fault"
)

const (
	cacheFormat = 1
	// passingLife lets a group's members see one failure of a site, and pay
	// for it once. A replay takes it at any age, as it is what the run saw.
	passingLife = 10 * time.Minute
)

// cache keeps each result in a file of its own, so processes can share it.
type cache struct {
	dir    string
	pageKB int
	// The services are nil in a replay.
	serper, jina *service
}

// entry is a file of the cache.
type entry struct {
	Format int       `json:"format"`
	Asked  string    `json:"asked"`
	Time   time.Time `json:"time"`
	result
}

// get returns what is stored for a request, or fetches and stores it.
func (c *cache) get(ctx context.Context, q request) (result, error) {
	asked, service := "search "+q.Query, c.serper
	if q.URL != "" {
		asked, service = fmt.Sprintf("open %s (%d KB)", q.URL, c.pageKB), c.jina
	}
	name := fmt.Sprintf("%.16x", sha256.Sum256([]byte(asked)))
	path := filepath.Join(c.dir, name[:2], name+".json")
	if r, ok, err := c.load(path, asked); ok || err != nil {
		return r, err
	}
	r, err := service.ask(ctx, q)
	if err != nil {
		return result{}, err
	}
	// Another process may have stored a result meanwhile, and shown it. It stands, unless it is a failure.
	if first, ok, err := c.load(path, asked); err != nil || ok && !first.Passing {
		return first, err
	}
	text, err := json.Marshal(entry{cacheFormat, asked, time.Now().UTC().Truncate(time.Second), r})
	if err == nil {
		err = os.MkdirAll(filepath.Dir(path), 0o777)
	}
	if err == nil {
		err = atomicfile.WriteBytes(path, append(text, '\n'))
	}
	if err != nil { // going on would pay for each result again and again
		return result{}, fault.Errorf(fault.Fatal, "web.cache: %v", err)
	}
	return r, nil
}

// load returns the result in a file, if that may still be used. In a replay a miss is an error.
func (c *cache) load(path, asked string) (_ result, ok bool, _ error) {
	text, err := os.ReadFile(path)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return result{}, false, fault.Errorf(fault.Fatal, "web.cache: %v", err)
	}
	var e entry
	replay := c.serper == nil
	whole := json.Unmarshal(text, &e) == nil && e.Format == cacheFormat && e.Asked == asked
	switch {
	case e.Format > cacheFormat:
		return result{}, false, fault.Errorf(fault.Fatal, "%s has format %d, and this memroll reads web caches up to format %d; upgrade memroll", path, e.Format, cacheFormat)
	case whole && (replay || !e.Passing || time.Since(e.Time) < passingLife):
		return e.result, true, nil
	case replay && err == nil:
		return result{}, false, fault.Errorf(fault.Isolated, "%s is damaged; a run with web.backend=live replaces it", path)
	case replay:
		return result{}, false, fault.Errorf(fault.Isolated, "web.backend is replay, and %s does not hold %.200q", c.dir, asked)
	}
	return result{}, false, nil
}
