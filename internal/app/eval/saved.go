package eval

import (
	"context"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/memroll/memroll/internal/memory/memsys"
)

// builds is a folder of saved memories, one for each attempt, that were built
// with the same weights and settings. Any number of rows may share it.
//
// Its invariant: one job at a time opens and builds an attempt's memory, and
// those that follow find it built. Answering only reads.
type builds struct {
	dir string
	// times has how long each building took, which its memory cannot know.
	times *journal
	turns sync.Map // attempt's key → *semaphore.Weighted
}

type buildTime struct {
	WallSeconds float64 `json:"wall_seconds"`
}

// openBuilds gives the row its saved memories, if its system saves any.
func (e *evaluation) openBuilds(r *row, weights string) error {
	if r.system.Builds == nil {
		return nil
	}
	settings := maps.Clone(r.system.Builds)
	settings["weights"] = weights
	origins := maps.Clone(r.system.Origins)
	maps.DeleteFunc(origins, func(role, _ string) bool { return role != "embedder" }) // the others only answer
	r.memories = e.folder.stem(memoriesDir, "/settings.json", settings, origins)
	r.builds = e.builds[r.memories]
	if r.builds != nil {
		return nil
	}
	times, err := e.folder.journal(r.memories+"/times.jsonl", e.log)
	if err != nil {
		return err
	}
	r.builds = &builds{dir: e.folder.path(r.memories), times: times}
	e.builds[r.memories] = r.builds
	return e.folder.writeSettings(r.memories+"/settings.json", settings)
}

// build returns a memory that has ingested the documents, and what that took
// when it was done. It must be closed if it is not nil, whatever the error.
func (j *job) build(ctx context.Context, a memsys.Attempt, documents []memsys.Document) (m memsys.Memory, built Memory, err error) {
	saved, known := j.row.builds, (*buildTime)(nil)
	if saved != nil {
		entry, _ := saved.turns.LoadOrStore(j.key(), semaphore.NewWeighted(1))
		turn := entry.(*semaphore.Weighted)
		if turn.Acquire(ctx, 1) != nil {
			return nil, built, context.Cause(ctx)
		}
		defer turn.Release(1)
		a.Saved = filepath.Join(saved.dir, strings.ReplaceAll(j.key(), "/", "-")+".db")
		if _, err := os.Stat(a.Saved); err == nil {
			known, err = get[buildTime](saved.times, j.key())
			if err != nil {
				return nil, built, err
			}
		}
	}
	began := time.Now()
	m, err = j.row.system.Open(ctx, a)
	if err != nil {
		return nil, built, err
	}
	built.Usage, err = m.Ingest(ctx, documents)
	if err != nil {
		return m, built, err
	}
	built.WallSeconds = time.Since(began).Seconds()
	if known != nil {
		built.WallSeconds = max(built.WallSeconds, known.WallSeconds)
	} else if saved != nil {
		err = saved.times.put(j.key(), buildTime{built.WallSeconds})
	}
	return m, built, err
}
