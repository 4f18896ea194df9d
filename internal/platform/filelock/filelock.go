// Package filelock gives the locks that keep a second process out of a folder.
package filelock

import (
	"os"

	"github.com/gofrs/flock"
)

// New returns the lock on path, not yet taken. Taking it creates the file.
func New(path string) *flock.Flock {
	// NFS grants an exclusive lock only on a file that is open for writing.
	return flock.New(path, flock.SetFlag(os.O_CREATE|os.O_RDWR), flock.SetPermissions(0o666))
}

// Held reports whether the lock on path is taken. It creates no file.
func Held(path string) bool {
	lock := flock.New(path, flock.SetFlag(os.O_RDWR))
	defer lock.Close()
	free, err := lock.TryLock()
	return err == nil && !free
}
