// Package memfile keeps one memory in one SQLite file. It knows no system: each
// gives its own tables.
//
// Invariant: whenever the process dies, the file holds exactly the transactions
// that committed. Between transactions there is no side file, so the file can
// be copied, and others can read it.
package memfile

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"
	"sync"

	"modernc.org/sqlite"
	sqlite3 "modernc.org/sqlite/lib"

	"github.com/memroll/memroll/internal/platform/fault"
)

// Format is what a file holds.
type Format struct {
	// Kind names it in the file and in errors, such as "memforest".
	Kind string
	// Version counts from 1.
	Version int
	// Schema is the SQL that makes a new file's tables. Foreign keys are enforced.
	Schema string
}

// File is an open memory file. It is safe for concurrent use, and runs one
// transaction at a time, so a transaction must not start another. A nil File is
// that of a memory that is not saved, and its methods do nothing.
type File struct {
	path string

	mu sync.Mutex
	db *sql.DB
	// revision counts the file's changes, as far as we have seen them.
	revision int64
}

// applicationID marks our files in SQLite's header. It spells "mroL".
const applicationID = 0x6d726f4c

// A rollback journal is gone after each commit, where a write-ahead log would
// keep deleted text. Temporary tables stay off the disk for the same reason.
const pragmas = "_pragma=busy_timeout(30000)&_pragma=secure_delete(on)&_pragma=temp_store(memory)&_pragma=synchronous(extra)&_pragma=foreign_keys(on)&_txlock=immediate"

// Open opens the file at path, and runs load on one consistent state of it. With
// create it makes a missing file, with mode 0600, and its folder. A file of another
// kind or version, or one that is no memory file, is an input error and is left untouched.
func Open(ctx context.Context, path string, format Format, create bool, load func(*Tx)) (*File, error) {
	info, err := os.Stat(path)
	switch {
	case errors.Is(err, fs.ErrNotExist) && create:
		if err := createPrivate(path); err != nil {
			return nil, err
		}
	case err != nil:
		return nil, fault.Inputf("%w", err)
	case !info.Mode().IsRegular() || info.Size() == 1: // SQLite takes one byte for none
		return nil, foreign(path, format)
	}
	absolute, err := filepath.Abs(path)
	if err != nil {
		return nil, err
	}
	db, err := sql.Open("sqlite", (&url.URL{Scheme: "file", Path: filepath.ToSlash(absolute), RawQuery: pragmas}).String())
	if err != nil {
		return nil, err
	}
	f := &File{path: path, db: db}
	err = f.prepare(ctx, format, create)
	if err == nil {
		err = f.transact(ctx, true, load)
	}
	if err == nil {
		return f, nil
	}
	_ = f.Close() // the first error says more
	if code(err) == sqlite3.SQLITE_NOTADB {
		return nil, foreign(path, format)
	}
	return nil, err
}

// createPrivate makes an empty file that only its owner can read, unless
// another process just has. SQLite gives a journal the mode of its file.
func createPrivate(path string) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o777); err != nil {
		return err
	}
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if errors.Is(err, fs.ErrExist) {
		return nil
	} else if err != nil {
		return err
	}
	return file.Close()
}

// keepPrivate closes a file that everyone can read. One that is shared with a
// group alone stays so, as that is its owner's choice.
func (f *File) keepPrivate() {
	info, err := os.Stat(f.path)
	if err == nil && info.Mode().Perm()&0o004 != 0 {
		_ = os.Chmod(f.path, info.Mode().Perm()&0o700) // it may be another user's
	}
}

func foreign(path string, format Format) error {
	return fault.Inputf("%s is not a %s file; give the path of one, or a new path", path, format.Kind)
}

// prepare checks the file, or makes its tables. It writes only if it must, so
// that a read-only file opens.
func (f *File) prepare(ctx context.Context, format Format, create bool) error {
	var blank, vacuumDue bool
	inspect := func(tx *Tx) {
		var id, version, tables int
		tx.scan(`SELECT application_id, user_version, (SELECT count(*) FROM sqlite_schema) FROM pragma_application_id, pragma_user_version`, &id, &version, &tables)
		blank = id == 0 && tables == 0
		var kind string
		if id == applicationID {
			tx.scan(`SELECT kind, revision, unswept FROM memfile`, &kind, &f.revision, &vacuumDue)
		}
		switch {
		case tx.Err != nil || blank && create:
		case id != applicationID:
			tx.Err = foreign(f.path, format)
		case kind != format.Kind:
			tx.Err = fault.Inputf("%s is a %q file, not a %s file", f.path, kind, format.Kind)
		case version > format.Version:
			tx.Err = fault.Inputf("%s has %s format %d, and this memroll reads format %d; use a newer memroll", f.path, kind, version, format.Version)
		case version < format.Version:
			tx.Err = fault.Inputf("%s has %s format %d, and this memroll reads format %d; build it again", f.path, kind, version, format.Version)
		}
	}
	if err := f.transact(ctx, true, inspect); err != nil || !blank && !vacuumDue {
		return err
	}
	if vacuumDue {
		return f.vacuum(ctx)
	}
	return f.transact(ctx, false, func(tx *Tx) {
		inspect(tx) // another process may have made the tables since
		if blank {
			tx.Exec(fmt.Sprintf(`PRAGMA application_id = %d; PRAGMA user_version = %d;
			CREATE TABLE memfile (kind TEXT NOT NULL, revision INTEGER NOT NULL, unswept INTEGER NOT NULL); %s`, applicationID, format.Version, format.Schema))
			tx.Exec(`INSERT INTO memfile VALUES (?, 0, 0)`, format.Kind)
		}
	})
}

// Update makes all of a change durable, or none of it. It fails if another
// writer has changed the file since it was opened, as the change would then
// rest on a state that is gone.
func (f *File) Update(ctx context.Context, change func(*Tx)) error {
	return f.update(ctx, change, false)
}

// Erase is [File.Update] for a change that forgets. It then writes the whole
// file anew, so that no byte remains of any row ever deleted or overwritten:
// secure_delete misses the copies that SQLite leaves when it moves rows between
// pages. If the process dies in between, the next Open finishes the job.
func (f *File) Erase(ctx context.Context, change func(*Tx)) error {
	return f.update(ctx, change, true)
}

func (f *File) update(ctx context.Context, change func(*Tx), erase bool) error {
	if f == nil {
		return nil
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	err := f.transact(ctx, false, func(tx *Tx) {
		var revision int64
		tx.scan(fmt.Sprintf(`UPDATE memfile SET revision = revision + 1, unswept = unswept OR %t RETURNING revision`, erase), &revision)
		if tx.Err == nil && revision != f.revision+1 {
			tx.Err = fmt.Errorf("%s was changed by another writer while it was open; run one at a time", f.path)
		}
		change(tx)
	})
	if err != nil {
		return err
	}
	f.revision++
	if erase {
		return f.vacuum(ctx)
	}
	return nil
}

func (f *File) vacuum(ctx context.Context) error {
	_, err := f.db.ExecContext(context.WithoutCancel(ctx), `VACUUM; UPDATE memfile SET unswept = 0`)
	return f.named(err)
}

func (f *File) transact(ctx context.Context, readOnly bool, work func(*Tx)) error {
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	if !readOnly {
		f.keepPrivate()
	}
	// database/sql rolls a cancelled transaction back in the background, which could outlast this call.
	tx, err := f.db.BeginTx(context.WithoutCancel(ctx), &sql.TxOptions{ReadOnly: readOnly})
	if err != nil {
		return f.named(err)
	}
	defer tx.Rollback() //nolint:errcheck // it fails only after a commit
	t := &Tx{file: f, tx: tx}
	work(t)
	if t.Err != nil || readOnly {
		return f.named(t.Err)
	}
	return f.named(tx.Commit())
}

// named adds the path to SQLite's own errors.
func (f *File) named(err error) error {
	switch code(err) {
	case 0:
		return err
	case sqlite3.SQLITE_CORRUPT:
		return f.damaged(err)
	}
	return fmt.Errorf("%s: %w", f.path, err)
}

func (f *File) damaged(err error) error {
	return fault.Inputf("%s is damaged (%w); delete it and build it again", f.path, err)
}

// code returns SQLite's primary result code in err, or 0.
func code(err error) int {
	if e, ok := errors.AsType[*sqlite.Error](err); ok {
		return e.Code() & 0xff
	}
	return 0
}

// Close frees the file. It may be called again.
func (f *File) Close() error {
	if f == nil {
		return nil
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.named(f.db.Close())
}
