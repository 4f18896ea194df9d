package download

import (
	"archive/zip"
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"os"
	"path"
	"path/filepath"
	"slices"
	"syscall"

	"github.com/memroll/memroll/internal/platform/atomicfile"
	"github.com/memroll/memroll/internal/platform/fault"
	"github.com/memroll/memroll/internal/platform/filelock"
	"github.com/memroll/memroll/internal/platform/progress"
)

// Get shows the set's licence, puts its files in dir (by default data/NAME) and returns
// their paths. A file has its name only when it is whole, and one that is there is left alone.
func (s Set) Get(ctx context.Context, dir string, display *progress.Display) (paths []string, err error) {
	dir = cmp.Or(dir, filepath.Join("data", s.Name))
	display.Logger().Info(fmt.Sprintf("%s: %s. Licence: %s.", s.Credit, s.Home, s.Licence))
	if err := os.MkdirAll(dir, 0o777); err != nil {
		return nil, fault.Input(err)
	}
	lock := filelock.New(filepath.Join(dir, ".download.lock"))
	if free, err := lock.TryLock(); err != nil {
		return nil, err
	} else if !free {
		return nil, fault.Inputf("another download into %s is under way", dir)
	}
	defer lock.Close()
	for _, f := range s.Files {
		names := f.Members
		if names == nil {
			names = []string{f.Name}
		}
		var missing []string
		for _, name := range names {
			paths = append(paths, filepath.Join(dir, name))
			if !exists(filepath.Join(dir, name)) {
				missing = append(missing, name)
			}
		}
		if missing == nil {
			continue
		}
		if err := f.get(ctx, dir, missing, display); err != nil {
			return nil, fmt.Errorf("%s: %w", f.Name, err)
		}
	}
	display.Logger().Info("next: rollout data stats " + filepath.Join(dir, s.Use))
	return paths, nil
}

func (f File) get(ctx context.Context, dir string, missing []string, display *progress.Display) error {
	target := filepath.Join(dir, f.Name)
	// An archive may have been fetched by hand, and is then the user's to keep.
	fetched := !exists(target)
	if fetched {
		t := transfer{url: f.URL, path: filepath.Join(dir, "."+f.Name+".partial"), hashed: f.SHA256 != ""}
		if err := t.run(ctx, f.Name, display); err != nil {
			return err
		}
		if err := f.check(t.path); err != nil {
			return errors.Join(err, t.discard())
		}
		if err := errors.Join(os.Rename(t.path, target), t.discard(), atomicfile.SyncDir(dir)); err != nil {
			return err
		}
	}
	if f.Members == nil {
		return nil
	}
	if err := extract(target, missing, dir); err != nil || !fetched {
		return err
	}
	return os.Remove(target)
}

func (f File) check(path string) error {
	if f.SHA256 == "" {
		return nil
	}
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	hash := sha256.New()
	if _, err := io.Copy(hash, file); err != nil {
		return err
	}
	if got := fmt.Sprintf("%x", hash.Sum(nil)); got != f.SHA256 {
		return fmt.Errorf("its SHA-256 is %.12s… and not the release's %.12s…; try again, or save the file in the folder by hand", got, f.SHA256)
	}
	return nil
}

// extract takes members by their last name, so no path in the archive is followed.
func extract(archive string, names []string, dir string) error {
	z, err := zip.OpenReader(archive)
	if err != nil {
		return fmt.Errorf("%w; delete %s and try again", err, archive)
	}
	defer z.Close()
	for _, name := range names {
		i := slices.IndexFunc(z.File, func(f *zip.File) bool { return path.Base(f.Name) == name })
		if i < 0 {
			return fmt.Errorf("%s does not hold %s", archive, name)
		}
		err := atomicfile.Write(filepath.Join(dir, name), func(w io.Writer) error {
			r, err := z.File[i].Open()
			if err != nil {
				return err
			}
			defer r.Close()
			_, err = io.Copy(w, r)
			return err
		})
		if _, disk := errors.AsType[syscall.Errno](err); disk {
			return err
		} else if err != nil {
			return fmt.Errorf("%s: %w; delete %s and try again", name, err, archive)
		}
	}
	return nil
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}
