package trace

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"os"
	"path/filepath"
	"slices"
	"sort"
	"strconv"
	"strings"

	"github.com/memroll/memroll/env"
	"github.com/memroll/memroll/internal/config"
	"github.com/memroll/memroll/internal/inference/tokenizer"
	"github.com/memroll/memroll/internal/platform/fault"
	"github.com/memroll/memroll/internal/platform/progress"
	"github.com/memroll/memroll/internal/runfolder"
)

// ErrNoGroup is in the chain of an error that says a folder lacks a group.
var ErrNoGroup = errors.New("no such group")

// Run reads the groups of a run folder.
type Run struct {
	*runfolder.Folder
	Config config.Config
	// Numbers are those of the batches that were there when it was opened.
	Numbers []int
	// Both are nil if the run's tokenizer is not at hand.
	tokenizer *tokenizer.Tokenizer
	chunker   *env.Env
}

// OpenRun opens a run folder. It takes the given tokenizer if that has the run's
// vocabulary, and else looks on this machine where the run's settings point.
func OpenRun(ctx context.Context, dir string, given *tokenizer.Tokenizer) (*Run, error) {
	folder, err := runfolder.Inspect(dir)
	if err != nil {
		return nil, err
	}
	manifest, err := folder.Manifest()
	if err != nil {
		return nil, fault.Input(err)
	}
	r := &Run{Folder: folder, tokenizer: given}
	r.Config, err = config.Parse(filepath.Join(dir, runfolder.ConfigFile), manifest.Config)
	if err != nil {
		return nil, err
	}
	r.Numbers, err = folder.Batches()
	if err != nil {
		return nil, fault.Input(err)
	}
	if given == nil || given.Hash() != folder.Metadata().TokenizerHash {
		r.tokenizer = r.findTokenizer(ctx)
	}
	if r.tokenizer != nil {
		r.chunker, err = chunker(r.Config.Env.Config, manifest.Files["templates/document.tmpl"], r.tokenizer)
		if err != nil {
			return nil, fault.Inputf("%s: %w", dir, err)
		}
	}
	return r, nil
}

func (r *Run) findTokenizer(ctx context.Context) *tokenizer.Tokenizer {
	places := []string{r.Config.Policy.Tokenizer, r.Config.Trainer.Model, r.Config.Policy.Model, r.Metadata().Model}
	if versions, _ := runfolder.Checkpoints(r.Dir()); len(versions) > 0 {
		places = slices.Insert(places, 0, filepath.Join(r.Dir(), runfolder.CheckpointName(versions[len(versions)-1])))
	}
	for _, id := range slices.Clone(places) {
		if dir, ok := tokenizer.CachedFolder(id); ok {
			places = append(places, dir)
		}
	}
	for _, place := range places {
		// An absolute path is never taken for a name on the hub.
		path, _ := filepath.Abs(place)
		if _, err := os.Stat(place); err != nil {
			continue
		}
		if t, err := tokenizer.Load(ctx, path); err == nil && t.Hash() == r.Metadata().TokenizerHash {
			return t
		}
	}
	return nil
}

// Find returns the group with an id, such as g000012, or at a place, such as 12.
// It reads one group of each batch on the way of a binary search.
func (r *Run) Find(ctx context.Context, id string) (Group, error) {
	place, err := strconv.Atoi(strings.TrimPrefix(id, "g"))
	if err != nil || place < 0 {
		return Group{}, fault.Inputf("%w in %s: %q is neither an id such as g000012 nor a place such as 12", ErrNoGroup, r.Dir(), id)
	}
	var damage error
	after := sort.Search(len(r.Numbers), func(i int) bool {
		// An unreadable batch sorts with the next one that can be read.
		for _, n := range r.Numbers[i:] {
			for item, err := range r.Items(n) {
				if item.Group.Members != nil {
					return item.Group.Place > place
				}
				damage = err
			}
		}
		return true
	})
	if after > 0 {
		n := r.Numbers[after-1]
		for item, err := range r.Items(n) {
			if err != nil {
				damage = err
			} else if item.Group.Place == place {
				return r.group(ctx, n, item)
			}
		}
	}
	return Group{}, r.whyMissing(place, damage)
}

func (r *Run) whyMissing(place int, damage error) error {
	why := "is in none of its " + progress.Count(len(r.Numbers), "batch", "batches")
	if damage != nil {
		why = fmt.Sprintf("may be in a damaged file (%v)", damage)
	}
	if pending, _ := r.PendingPlaces(); slices.Contains(pending, place) {
		why = "is finished but in no batch yet"
	}
	for a, err := range r.Asides() {
		if err == nil && a.Place == place {
			why = "was set aside: " + a.Reason
		}
	}
	return fault.Inputf("%w in %s: place %d %s", ErrNoGroup, r.Dir(), place, why)
}

// Sample yields up to most groups of batches that are spread over the run, in
// an order of which every start is spread too. An error concerns one batch.
func (r *Run) Sample(ctx context.Context, most int) iter.Seq2[Group, error] {
	return func(yield func(Group, error) bool) {
		chosen := spread(len(r.Numbers), most)
		for _, i := range chosen {
			items, err := r.pick(r.Numbers[i], most/len(chosen))
			if err != nil && !yield(Group{}, err) {
				return
			}
			for _, item := range items {
				if !yield(r.group(ctx, r.Numbers[i], item)) {
					return
				}
			}
		}
	}
}

// pick returns a batch's first groups, preferring those whose rewards differ.
func (r *Run) pick(batch, most int) (items []runfolder.Item, damage error) {
	var alike []runfolder.Item
	for item, err := range r.Items(batch) {
		switch {
		case err != nil:
			damage = err
		case item.Group.HasSignal():
			items = append(items, item)
			if len(items) == most {
				return items, damage
			}
		case len(items)+len(alike) < most:
			alike = append(alike, item)
		}
	}
	return append(items, alike[:min(len(alike), most-len(items))]...), damage
}

// spread returns up to most of the numbers below n: the last, the first, and
// then the middle of each gap in turn.
func spread(n, most int) (chosen []int) {
	if n > 0 {
		chosen = slices.Compact([]int{n - 1, 0})
	}
	for gaps := [][2]int{{0, n - 1}}; len(gaps) > 0 && len(chosen) < most; gaps = gaps[1:] {
		if low, high := gaps[0][0], gaps[0][1]; high-low > 1 {
			middle := (low + high) / 2
			chosen, gaps = append(chosen, middle), append(gaps, [2]int{low, middle}, [2]int{middle, high})
		}
	}
	return chosen[:min(len(chosen), most)]
}
